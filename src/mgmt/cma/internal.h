/* mgmt/cma/internal.h: what the files of rdma_cm share. Each calls only those after it: connect.c
 * and resolve.c, cma.c, inject.c and bind.c, and then address.c and sa_client.c. */
#pragma once

#include "fault/faults.h"
#include "mgmt/cma/cma.h"
#include "net/interface.h"

/* One port of one port space of one node. */
struct cm_binding {
	const struct node *node;
	uint64_t service_id;
	struct list ids;
	struct cm_listener *listener; /* while any of them listens */
};

bool cm_address_is_wildcard(const union cm_address *address);
/* A wildcard or a loopback address, which Linux treats alike. A node's own address is neither. */
bool cm_address_is_any(const union cm_address *address);
bool cm_address_same_host(const union cm_address *a, const union cm_address *b);
/* The place from which `node` speaks a family. False if it has none. */
bool cm_place_of_node(const struct node *node, sa_family_t family, struct cm_place *place);
/* RoCE: the place from which `node` speaks to `target`: on its VLAN, and on its rail if it can. */
bool cm_place_facing(const struct node *node, const struct cm_place *target,
		     struct cm_place *place);
/* The IP address that a place has in a family, in the form of a GID. */
union ibv_gid cm_place_ip(const struct cm_place *place, sa_family_t family);
/* Where a destination leads: a node's address to that node, and any other of the host's to the
 * default node. False if it is neither. */
bool cm_place_of_address(struct fabric *fabric, const union cm_address *address,
			 struct cm_place *place);
/* Whether a destination lies beyond the wire, reachable or not. Ask this first. */
bool cm_address_is_remote(const struct fabric *fabric, const union cm_address *address);
/* Where a source address puts a program of `node`. False if it is not a local address. */
bool cm_place_of_source(const struct node *node, const union cm_address *address,
			struct cm_place *place);
/* Attaches it there, in the partition that its source address implies. */
void cm_id_set_place(struct cm_id *id, const struct cm_place *place);
/* The Q_Key that it has, or else its port space's. */
uint32_t cm_id_qkey(const struct cm_id *id);
void cm_id_unbind(struct cm_id *id);
/* `on_request` gets the binding as its owner. */
int cm_id_open_port(struct cm_id *id, cm_handler *on_request);
/* Who takes a request for `address` that came to the GID `arrival`. NULL if nobody does. */
struct cm_id *cm_binding_listener(const struct cm_binding *binding, const union cm_address *address,
				  const union ibv_gid *arrival);

/* The IP header holds the addresses that open the private data of a request (IBA A11.4). */
#define IP_HEADER_BYTES 36

/* The destination's port travels in the service ID. */
void ip_header_write(uint8_t header[IP_HEADER_BYTES], const union cm_address *source,
		     const union cm_address *destination);
/* False for an unknown version. The destination gets port 0. */
bool ip_header_read(const uint8_t header[IP_HEADER_BYTES], union cm_address *source,
		    union cm_address *destination);

/* What managers give the broadcast group unless they are told otherwise. */
#define IPOIB_USUAL_QKEY 0x0b1b

/* The MGID for an IP group (RFC 4391), or zeros for a wildcard. Groups of the UDP port space are
 * kept apart from IPoIB's own. */
union ibv_gid ipoib_group_mgid(const union cm_address *group, uint16_t pkey, bool is_udp_space);

/* inject.c */

/* For fault_events.search_cm. */
void cm_fault_search(struct fault *fault);
/* Whether the answer that the identifier waits for must be that error. */
bool cm_fault_replaces(const struct cm_id *id, enum cm_fault type);
/* Whether a rule ends the attempt to connect. Then no request is to be sent, and the event comes.
 */
bool cm_fault_stops_request(struct cm_id *id);
/* Rules that wait for a connection get their turn. */
void cm_fault_note_established(struct cm_id *id);
