/* mgmt/sm/model.h: what the manager knows of its subnet.
 * Nodes are never removed, so indexes hold between sweeps. What is out of reach loses its cables
 * and its PRESENT flag, and keeps its LID for its return. Arrays move when discovery adds a node.
 */
#pragma once

#include "proto/mad/directed.h"
#include "proto/mad/smp.h"
#include "routing/routing.h"

#include <infiniband/verbs.h>

enum model_flag {
	MODEL_PRESENT = 1 << 0, /* within reach, and its `info` has been read */
	/* New, back, or reset, so that nothing written to it earlier can be relied on. It lasts
	 * until a sweep ends without a failure at its node. */
	MODEL_FRESH = 1 << 1,
	MODEL_KNOWN = 1 << 2,	/* a port's `info` has been read at some time */
	MODEL_TO_SET = 1 << 3,	/* a port's settings have not been checked since it was read */
	MODEL_TO_FILL = 1 << 4, /* what a switch's forwarding table holds is unknown */
	/* The next two flags belong to nodes, and last for one sweep. */
	MODEL_FAILED = 1 << 5,
	MODEL_MUTE = 1 << 6, /* it has timed out, so nothing more is sent to it or through it */
	/* The remaining flags say what discovery is to ask for. */
	MODEL_TO_READ = 1 << 7,	    /* PortInfo, or of a node SwitchInfo */
	MODEL_TO_PROBE = 1 << 8,    /* the NodeInfo of whatever is behind a port */
	MODEL_TO_IDENTIFY = 1 << 9, /* a port's own NodeInfo */
	MODEL_TO_DESCRIBE = 1 << 10,
	MODEL_TO_ACKNOWLEDGE = 1 << 11, /* a switch's PortStateChange */
	MODEL_TO_RETRY = 1 << 12,	/* a port is to be read in the next sweep */
	MODEL_FOLLOWED = 1 << 13,	/* a port's cable has been confirmed in this sweep */
	MODEL_QUEUED = 1 << 14,
};

struct model_port {
	uint8_t info[SMP_DATA_SIZE]; /* the last PortInfo that it gave */
	uint16_t flags;		     /* enum model_flag */
};

struct model_node {
	uint8_t info[40];	 /* NodeInfo, as one of its ports gave it */
	uint8_t switch_info[28]; /* the last that it gave, and then the dialect's own */
	uint16_t flags;		 /* enum model_flag */
	uint8_t entry_port;	 /* a switch's port towards the manager */
	uint8_t hops;		 /* from the manager to a switch */
	uint32_t next_queued;	 /* discovery's own */
};

struct model {
	struct topology topology; /* with the LIDs that the manager assigned */
	struct model_node *nodes; /* beside topology.nodes */
	struct model_port *ports; /* beside topology.ports */
	uint32_t node_capacity, port_capacity;
	struct port_ref home; /* the manager's own port; port 0 on a switch */

	struct port_ref *by_lid; /* from lid_base to below lid_limit, with NO_NODE for a free LID */
	uint32_t *by_port_guid;	 /* a hash table of base LIDs */
	uint32_t lid_base;	 /* at or below every LID in use */
	uint32_t lid_limit;	 /* above every LID in use */

	struct routes routes; /* those of sm->routing; empty before the first routing */
	uint8_t *unwritten;   /* for each block of routes.ports: the switch does not have it yet */
	uint64_t generation;  /* rises whenever a node, a cable or a LID changes */
};

/* Fills `err`, and returns -ENOMEM. */
int sm_out_of_memory(struct error *err);
/* Extends an array with zeros, so that it has `index`. NULL without memory. */
void *sm_reach(void *array, uint32_t *count, uint32_t index, size_t size);

/* Makes an empty model. Returns 0 or -ENOMEM. */
int model_init(struct model *model, uint32_t first_lid);
void model_destroy(struct model *model);
/* Adds a node to the topology and the model. Returns its index, or -errno. */
int model_add_node(struct model *model, const struct topology_node *node, struct error *err);

/* Returns a port's index in `ports`, and in any other array beside the topology's. */
static inline uint32_t model_port_index(const struct model *model, struct port_ref port)
{
	return model->topology.nodes[port.node].first_port + port.port;
}

static inline struct model_port *model_port(const struct model *model, struct port_ref port)
{
	return &model->ports[model_port_index(model, port)];
}

static inline struct bytes model_port_info(const struct model *model, struct port_ref port)
{
	return (struct bytes){ model_port(model, port)->info, SMP_DATA_SIZE };
}

static inline struct bytes model_node_info(const struct model *model, uint32_t node)
{
	return (struct bytes){ model->nodes[node].info, sizeof(model->nodes->info) };
}

static inline struct bytes model_switch_info(const struct model *model, uint32_t node)
{
	return (struct bytes){ model->nodes[node].switch_info, SWITCH_INFO_LAYOUT.size };
}

/* Reads a field of a switch's SwitchInfo, whether InfiniBand's or the dialect's. */
static inline uint32_t model_switch_field(const struct model *model, uint32_t node,
					  struct field field)
{
	return field_get32(
		(struct bytes){ model->nodes[node].switch_info, sizeof(model->nodes->switch_info) },
		field);
}

static inline bool model_is_switch(const struct model *model, uint32_t node)
{
	return model->topology.nodes[node].kind == NODE_SWITCH;
}

/* Whether it is a kind of port that has a LID: a switch's port 0, or any other node's port. */
static inline bool model_is_end_port(const struct model *model, struct port_ref port)
{
	return model_is_switch(model, port.node) == (port.port == 0);
}

static inline bool model_port_present(const struct model *model, struct port_ref port)
{
	return model_port(model, port)->flags & MODEL_PRESENT;
}

/* The port itself, or port 0 of its switch. */
static inline struct port_ref model_end_port(const struct model *model, struct port_ref port)
{
	return (struct port_ref){ port.node, model_is_switch(model, port.node) ? 0 : port.port };
}

static inline struct topology_port *model_port_facts(const struct model *model,
						     struct port_ref port)
{
	return topology_port(&model->topology, port.node, port.port);
}

/* The base LID of an end port, or that of its switch. */
static inline uint32_t model_lid(const struct model *model, struct port_ref port)
{
	return model_port_facts(model, model_end_port(model, port))->lid;
}

/* A switch's port 0 speaks for all its ports. */
static inline bool model_port_can(const struct model *model, struct port_ref port,
				  enum port_capability capability)
{
	return field_get(model_port_info(model, model_end_port(model, port)),
			 PORT_INFO_CAPABILITIES) &
	       capability;
}

/* How many P_Keys the port's table holds. */
static inline uint16_t model_pkey_capacity(const struct model *model, struct port_ref port)
{
	return model_is_end_port(model, port)
		       ? field_get16(model_node_info(model, port.node), NODE_INFO_PARTITION_CAP)
		       : field_get16(model_switch_info(model, port.node),
				     SWITCH_INFO_PARTITION_CAP);
}

/* Returns the port at the far end of the cable. Its node is NO_NODE if there is no cable. */
static inline struct port_ref model_peer(const struct model *model, struct port_ref port)
{
	const struct topology_port *end = model_port_facts(model, port);

	return (struct port_ref){ end->peer_node, end->peer_port };
}

/* Returns the port that holds a LID, present or not. The node is NO_NODE for a free LID. */
struct port_ref model_lid_holder(const struct model *model, uint32_t lid);
/* Gives an end port these LIDs, which must be free. */
void model_give_lids(struct model *model, struct port_ref port, uint32_t lid, uint8_t lmc);
void model_forget_lids(struct model *model);

/* The present end port with that LID, or that port GUID. Its node is NO_NODE if there is none. */
struct port_ref model_find_lid(const struct model *model, uint32_t lid);
struct port_ref model_find_port_guid(const struct model *model, uint64_t guid);

/* Moves `port` to the first present port at or after it. False if none is left:
 * for (struct port_ref port = { 0 }; model_seek_port(model, &port); port.port++) */
bool model_seek_port(const struct model *model, struct port_ref *port);

static inline uint8_t model_port_state(const struct model *model, struct port_ref port)
{
	return field_get8(model_port_info(model, port), PORT_INFO_STATE);
}

static inline bool port_ref_equal(struct port_ref a, struct port_ref b)
{
	return a.node == b.node && a.port == b.port;
}

/* Whether the directed route to `port` leads to or through that switch. */
bool model_route_passes(const struct model *model, struct port_ref port, uint32_t node);
/* Fills `path` from index 1, as a directed SMP has it. Returns the hops, or -EHOSTUNREACH. */
int model_directed_route(const struct model *model, struct port_ref port,
			 uint8_t path[DIRECTED_HOPS_MAX + 1]);
