/* fault/flow.h: the packets that one queue pair sends to another, as rules see them.
 * Requests and responses are two flows, because how they interleave depends on scheduling. */
#pragma once

#include "net/fabric.h"
#include "proto/ib/packet.h"

struct flow_end {
	const struct node *node; /* NULL for a group, or beyond the wire */
	uint32_t qpn;		 /* 0 if it is not known */
};

/* It has no padding, so memcmp compares it. */
struct flow_key {
	union ibv_gid sgid, dgid;
	uint32_t source_qpn, dest_qpn;
	uint64_t is_response;
};

struct fault_flow {
	struct flow_key key;
	struct flow_end from, to;
	const struct device *sender, *receiver; /* NULL like the nodes */
};

struct qp;

/* The other end of a connection. */
struct flow_end flow_peer_of(const struct device *device, struct qp *qp);
struct fault_flow flow_of_packet(struct fabric *fabric, const struct packet *packet);
/* The same in every run of the same programs: it comes from the nodes' names and from the order in
 * which each program made its queue pairs, not from their numbers or addresses. */
uint64_t flow_identity(const struct fault_flow *flow);
/* For tsearch, on objects that begin with a struct flow_key. */
int flow_key_compare(const void *a, const void *b);
/* NULL if the tree has no such object. */
void *flow_tree_find(void *const *tree, const struct flow_key *key);
/* Adds one that is zeroed but for its key, to be ended with free. NULL when memory runs out. */
void *flow_tree_add(void **tree, const struct flow_key *key, size_t bytes);
