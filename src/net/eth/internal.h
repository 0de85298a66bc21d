/* net/eth/internal.h: the state of an Ethernet fabric, and what the two kinds share. Ports find
 * each other by GID. Without switches, each packet waits in one queue. */
#pragma once

#include "net/eth/eth.h"
#include "net/transit.h"
#include "proto/mad/mad.h"

#define ETHERNET_NAME "roce"
#define ETHERNET_PORT_TRAITS                                                                       \
	.verbs_type = IBV_LINK_LAYER_ETHERNET, .header_bytes = ETHERNET_BYTES,                     \
	.mad_bytes = MAD_SIZE, .has_ip_gids = true, .needs_grh = true

extern const struct link_layer switched_eth_link_layer;

/* Finds the port that has a GID in constant time. It starts zeroed, and takes in new devices by
 * itself. */
struct gid_index {
	struct gid_slot *slots; /* NULL while it is stale */
	uint32_t mask;
	uint32_t gid_count, device_count; /* that it has entered */
};

/* Either kind of Ethernet keeps it at the start of its state. */
static inline struct gid_index *gid_index_of(const struct fabric *fabric)
{
	return fabric->network;
}

/* It has two queues, so that a full socket holds up nothing between local ports. */
struct ethernet {
	struct gid_index gids; /* first, for gid_index_of */
	struct fabric *fabric;
	struct timer turn;
	struct packet_queue local, outbound;
};

static inline struct ethernet *ethernet_of(const struct fabric *fabric)
{
	return fabric->network;
}

void gid_index_destroy(struct gid_index *index);
/* The port may be in any state. */
struct endpoint gid_index_find(const struct fabric *fabric, const union ibv_gid *gid);
/* Gives a new port's table the entries that its node's layout asks for. */
void gid_table_fill(struct node *node, struct port *port);
/* Takes the GIDs and interfaces from a node's ports, if they have any yet. */
void ethernet_forget_ports(struct node *node);

/* eth.c has these for struct link_layer and struct link_addressing. */
void ethernet_start_port(struct device *device, struct port *port);
void ethernet_describe_interface(const struct node *node, struct netdev *netdev);
bool ethernet_disturb(struct endpoint at, enum ibv_event_type type);
struct packet_ends ethernet_ends_of(struct fabric *fabric, const struct packet *packet);
struct route ethernet_route(struct fabric *fabric, const struct device *from,
			    const struct path *path);
struct endpoint ethernet_trace(const struct device *from, const struct qp *qp,
			       struct route_report *report);
int ethernet_resolve_gid(const struct device *from, const union ibv_gid *sgid,
			 const union ibv_gid *dgid, uint8_t *hop_limit);

/* Serves registry_hooks.lend. */
uint8_t *ethernet_lend(void *owner, uint32_t bytes);
/* For undamaged packets that the port has counted. */
void ethernet_hand_over(struct endpoint at, const struct packet *packets, uint32_t count);
/* Whether the port has the GID, or a queue pair that is attached to it. */
bool endpoint_is_addressed(struct endpoint at, const union ibv_gid *gid);

#define GROUP_TREES 16384

/* It starts zeroed. */
struct group_trees {
	void *by_key;	  /* a tsearch tree */
	uint32_t planted; /* ever */
	struct group_tree *by_address[GROUP_TREES];
};

bool group_is_link_local(const union ibv_gid *gid);
/* Returns the address by which switches know what the port sends to the group, or 0. */
uint32_t group_tree_find(struct group_trees *trees, const struct subnet_port *source,
			 const union ibv_gid *group, bool is_routed);
bool group_tree_has(const struct group_trees *trees, const struct subnet_port *out,
		    uint32_t address);
void group_trees_destroy(struct group_trees *trees);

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
enum frame_passage frames_transmit(void *owner, struct device *from, struct bytes frame);
int frames_claim_port(void *owner, const struct device *device, uint16_t port, bool claimed);

static inline bool endpoint_takes(struct endpoint at, const union ibv_gid *gid, uint16_t plane)
{
	return port_gid_find_in(hca_port(at.device->hca, at.port), gid, plane) >= 0;
}

/* The active port that has this GID. */
static inline struct endpoint ethernet_locate(struct fabric *fabric, const union ibv_gid *gid)
{
	const struct endpoint found = gid_index_find(fabric, gid);

	return found.device && hca_port(found.device->hca, found.port)->state == IBV_PORT_ACTIVE
		       ? found
		       : (struct endpoint){ 0 };
}
