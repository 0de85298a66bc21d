/* net/eth/internal.h: the state of an Ethernet fabric. Its ports find each other by GID, and each
 * packet waits in one queue. */
#pragma once

#include "net/eth/eth.h"
#include "net/transit.h"

/* Finds the port that has a GID in constant time. It starts zeroed, and follows the ports' tables
 * whenever registry_reroute has been called. */
struct gid_index {
	struct gid_slot *slots;
	uint32_t mask;
	uint32_t generation;
};

/* It has two queues, so that a full socket holds up nothing between local ports. */
struct ethernet {
	struct fabric *fabric;
	struct gid_index gids;
	struct timer turn;
	struct packet_queue local, outbound;
};

static inline struct ethernet *ethernet_of(const struct fabric *fabric)
{
	return fabric->network;
}

void gid_index_destroy(struct gid_index *index);
/* The port may be in any state. */
struct endpoint gid_index_find(struct gid_index *index, const struct registry *registry,
			       const union ibv_gid *gid);
/* Gives a new port's table the entries that its node's layout asks for. */
void gid_table_fill(struct node *node, struct port *port);

/* queues.c has these for struct link_operations and struct registry_hooks. */
int ethernet_start(struct fabric *fabric, struct error *err);
void ethernet_stop(struct fabric *fabric);
uint32_t ethernet_transmit(void *owner, struct device *from, uint8_t port,
			   const struct packet *packets, uint32_t count);
void ethernet_transmit_one(struct fabric *fabric, struct endpoint from,
			   const struct packet *packet);
void ethernet_forward(struct fabric *fabric, const struct packet *packet);
void ethernet_discard(struct fabric *fabric, const struct packet *packet);
void ethernet_drain(struct fabric *fabric);
bool frames_transmit(void *owner, struct device *from, uint8_t *frame, uint32_t length);
int frames_claim_port(void *owner, const struct device *device, uint16_t port, bool claimed);

static inline bool endpoint_takes(struct endpoint at, const union ibv_gid *gid, uint16_t plane)
{
	return port_gid_find_in(hca_port(at.device->hca, at.port), gid, plane) >= 0;
}

/* The active port that has this GID. */
static inline struct endpoint ethernet_locate(struct fabric *fabric, const union ibv_gid *gid)
{
	const struct endpoint found =
		gid_index_find(&ethernet_of(fabric)->gids, fabric->registry, gid);

	return found.device && hca_port(found.device->hca, found.port)->state == IBV_PORT_ACTIVE
		       ? found
		       : (struct endpoint){ 0 };
}
