/* topology/topology.h: a fabric's nodes and cables, as a file, a shape or a sweep gives them. */
#pragma once

#include "base/error.h"

#define TOPOLOGY_MAX_PORTS 254
#define DESCRIPTION_BYTES 64
#define NO_NODE UINT32_MAX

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

struct topology {
	uint32_t node_count, port_count;
	struct topology_node *nodes;
	struct topology_port *ports; /* only a switch uses its port 0 */
	uint32_t node_capacity, port_capacity;
};

static inline struct topology_port *topology_port(const struct topology *topology, uint32_t node,
						  uint32_t number)
{
	return &topology->ports[topology->nodes[node].first_port + number];
}
