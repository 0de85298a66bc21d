/* topology/topology.h: a fabric's nodes and cables, as a file, a shape or a sweep gives them. */
#pragma once

#include "base/error.h"

#define TOPOLOGY_MAX_PORTS 254
#define TOPOLOGY_MAX_LID 0xbfff
#define TOPOLOGY_MAX_LMC 7
#define TOPOLOGY_MAX_NODES TOPOLOGY_MAX_LID	   /* each needs a unicast LID */
#define TOPOLOGY_MAX_ALL_PORTS (UINT32_C(1) << 21) /* with each node's port 0 */
#define DESCRIPTION_BYTES 64
#define NO_NODE UINT32_MAX
#define DEFAULT_LANES 4

/* NodeInfo's codes. */
enum node_kind {
	NODE_ADAPTER = 1,
	NODE_SWITCH = 2,
	NODE_ROUTER = 3,
};

enum link_speed {
	SPEED_SDR,
	SPEED_DDR,
	SPEED_QDR,
	SPEED_FDR10,
	SPEED_FDR,
	SPEED_EDR,
	SPEED_HDR,
	SPEED_NDR,
	SPEED_XDR,
	LINK_SPEEDS,
};

struct topology_port {
	uint64_t guid;	    /* all of a switch's ports have that of port 0 */
	uint32_t lid;	    /* 0 if it has none; on a switch, only port 0 has one */
	uint32_t peer_node; /* NO_NODE without a cable */
	uint8_t peer_port;
	uint8_t lmc;
	uint8_t lanes; /* 1, 2, 4, 8 or 12 */
	uint8_t speed; /* enum link_speed */
};

struct topology_node {
	uint64_t guid, system_guid;
	uint32_t vendor_id;
	uint16_t device_id;
	uint8_t kind;	    /* enum node_kind */
	uint8_t port_count; /* without port 0 */
	bool enhanced_port0;
	uint32_t first_port; /* where its ports 0 to port_count lie in `ports` */
	char *name;	     /* the file's identifier, such as "H-0002c90300001234"; or NULL */
	char description[DESCRIPTION_BYTES + 1];
};

struct port_ref {
	uint32_t node;
	uint8_t port;
};

struct topology {
	uint32_t node_count, port_count;
	struct topology_node *nodes;
	struct topology_port *ports; /* only a switch uses its port 0 */
	uint32_t node_capacity, port_capacity;
	uint32_t *by_guid, *by_name; /* hash tables of twice the node capacity */
};

static inline struct topology_port *topology_port(const struct topology *topology, uint32_t node,
						  uint32_t number)
{
	return &topology->ports[topology->nodes[node].first_port + number];
}

/* A zeroed topology is empty. */
void topology_destroy(struct topology *topology);

/* Appends a copy of `node`, name included, with uncabled 4x SDR ports. Their GUIDs follow the
 * node's, and a switch's equal it. Pointers into the topology go stale. Returns the new node's
 * index, or -errno. */
int topology_add_node(struct topology *topology, const struct topology_node *node,
		      struct error *err);

/* Both ports must exist and be free. */
void topology_connect(struct topology *topology, struct port_ref a, struct port_ref b,
		      uint8_t lanes, enum link_speed speed);

/* These take constant time, and return NO_NODE if there is none. */
uint32_t topology_find_guid(const struct topology *topology, uint64_t node_guid);
uint32_t topology_find_name(const struct topology *topology, const char *name);
