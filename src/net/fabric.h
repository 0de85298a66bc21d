/* net/fabric.h: the nodes of one fabric, and the way from one to another. */
#pragma once

#include "base/error.h"
#include "base/loop.h"
#include "base/netdev.h"
#include "core/device.h"
#include "core/registry.h"
#include "datapath/adapter.h"
#include "net/subnet/subnet.h"
#include "net/wire/host.h"
#include "providers/adapters.h"

#include <limits.h>
#include <net/if.h>

/* What each node of a fabric is fitted with. All zero is the default. */

#define MACHINE_MAX_PORTS 16 /* over all devices */
#define MACHINE_NAME_MAX 32

struct gid_layout {
	bool pairs;	 /* a RoCE v1 entry before each v2 entry */
	bool ipv6_first; /* a routable IPv6 address before the IPv4 one */
	bool holes;
	uint16_t vlan; /* 0 for none */
};

struct machine {
	uint32_t adapter; /* its index in the table of adapters */
	uint8_t devices, ports;
	uint8_t functions; /* virtual ones, of each adapter that can have them */
	char device_name[MACHINE_NAME_MAX + 1]; /* of the first */
	enum ibv_mtu mtu;
	struct limits limits;
	struct gid_layout gids;
};

static inline uint32_t machine_adapters(const struct machine *machine)
{
	return machine->devices ?: 1;
}

/* Each physical function is followed by its virtual ones. */
static inline struct function machine_function(const struct machine *machine, uint32_t index)
{
	const uint8_t count =
		adapters[machine->adapter]->pci_virtual_device ? machine->functions : 0;

	return (struct function){ (uint8_t)(index % (count + 1U)), count };
}

static inline uint32_t machine_devices(const struct machine *machine)
{
	return machine_adapters(machine) * (machine_function(machine, 0).virtual_count + 1U);
}

static inline uint8_t machine_ports(const struct machine *machine)
{
	return machine->ports ?: 1;
}

static inline enum ibv_mtu machine_mtu(const struct machine *machine)
{
	return machine->mtu ?: IBV_MTU_4096;
}

static inline const char *machine_first_name(const struct machine *machine)
{
	return machine->device_name[0] ? machine->device_name
				       : adapters[machine->adapter]->device_name;
}

/* Those that were given, made to suit the adapter. */
struct limits machine_limits(const struct machine *machine);

/* Counts up the number that ends the first device's name. */
void machine_name_device(const struct machine *machine, uint32_t index,
			 char name[IBV_SYSFS_NAME_MAX]);

/* Finds the port that has a GID, in constant time.
 * It follows the ports' tables whenever registry_reroute has been called. */

struct endpoint {
	struct device *device; /* NULL for none */
	uint8_t port;
};

/* Starts zeroed. */
struct gid_index {
	struct gid_slot *slots;
	uint32_t mask;
	uint32_t generation;
};

void gid_index_destroy(struct gid_index *index);
/* The port may be in any state. */
struct endpoint gid_index_find(struct gid_index *index, const struct registry *registry,
			       const union ibv_gid *gid);

#define NODE_NAME_MAX 64
#define NODE_MAX_DEVICES 16
#define NODE_DEFAULT_NAME "default"
#define NODE_VENDOR_ID (adapters[0]->vendor_id)
#define NODES_PER_NETWORK 254
#define NODE_ADDRESSES (256 * NODES_PER_NETWORK)
#define NODE_PUBLIC_GID_INDEX 1
#define NODE_NETWORK UINT32_C(0x7f010000) /* 127.1.0.0 */
#define NODE_NETWORK_MASK UINT32_C(0xffff0000)
/* From 127.128.0.0: a network for each further port, and then one for each port's VLAN. */
#define RAIL_NETWORKS UINT32_C(0x7f800000)
#define RAIL_NETWORKS_MASK UINT32_C(0xffe00000)

enum data_path {
	PATH_DIRECT, /* unless something needs packets */
	PATH_PACKET,
};

enum link_layer {
	LINK_LAYER_DEFAULT, /* InfiniBand with a topology, else RoCE */
	LINK_LAYER_ROCE,
	LINK_LAYER_INFINIBAND,
	LINK_LAYER_OPA,
};

enum manager {
	MANAGER_DEFAULT, /* the built-in one on InfiniBand */
	MANAGER_BUILTIN,
	MANAGER_NONE,
};

/* What is fixed when a fabric starts. */
#define MANAGER_OPTIONS 7

struct fabric_options {
	bool share_memory;
	enum data_path path;
	bool has_seed;
	uint64_t seed;
	struct wire_address wire;
	struct machine machine;
	enum link_layer link_layer;
	struct opa_options opa;
	enum manager manager;
	enum forwarding forwarding;
	const char *engine; /* the manager's; NULL lets the topology choose */
	char manager_texts[MANAGER_OPTIONS][PATH_MAX]; /* mgmt/sm/sm.h; empty if not given */
	char topology[PATH_MAX]; /* a shape or an absolute path; empty without one */
};

/* A machine: what a program runs on. */
struct node {
	struct fabric *fabric;
	uint32_t index;
	char name[NODE_NAME_MAX + 1];
	char interface[IF_NAMESIZE]; /* that its RoCE ports belong to */
	uint8_t mac[6];
	uint8_t link_count;
	uint16_t links[NETDEV_MAX_LINKS]; /* its interfaces, as base/netdev.h numbers them */
	struct in_addr address;		  /* on the loopback network */
	uint32_t device_count;		  /* uverbsN is devices[N] */
	struct device *devices[NODE_MAX_DEVICES];
	uint32_t program_count;	   /* processes that have opened a device */
	struct subnet_node *place; /* in the subnet; NULL on RoCE */
};

struct fabric {
	struct fabric_options options;
	struct registry *registry;
	struct gid_index gids;
	struct link *link;
	struct faults *faults; /* the link's */
	struct mad_layer *mad;
	struct gsi *gsi;
	struct capture *capture;
	struct subnet *subnet; /* NULL on RoCE */
	struct wire *wire;     /* NULL without --wire */
	struct cm *cm;	       /* the layer above sets it */
	struct builtin *sm;    /* and this, unless the subnet has no manager of the service's */
	struct cma *cma;       /* and this */
	/* The service sets these, to hear that a port became active or stopped being so. */
	void (*carrier_changed)(void *owner, const struct node *node);
	void *owner;
	uint64_t link_log_until_ns; /* cable.c paces its entries in the log by this */
	uint32_t node_count;
	struct node **nodes; /* the default node first; of a topology, only those in use */
};

/* Makes the default node too. NULL on failure. */
struct fabric *fabric_create(struct loop *loop, const struct fabric_options *options,
			     struct error *err);
void fabric_destroy(struct fabric *fabric);

/* Returns 0 for a GUID or a valid name, whether or not a node has it, and else -EINVAL. */
int node_check_name(const char *name, struct error *err);
bool node_is_called(const struct node *node, const char *name_or_guid);
/* By name, or by the GUID of one of its devices. NULL if there is none. */
struct node *fabric_find_node(const struct fabric *fabric, const char *name_or_guid);
/* The node that --node means: one of the topology's, or else found or added. NULL on failure. */
struct node *fabric_reach_node(struct fabric *fabric, const char *name, struct error *err);
/* Puts a topology's node to use if need be. NULL if no node has the address. */
struct node *fabric_node_with_address(struct fabric *fabric, struct in_addr address);
/* For a fabric without a topology. NULL, with the cause, for a bad name or a full fabric. */
struct node *fabric_add_node(struct fabric *fabric, const char *name, struct error *err);
/* The same, fitted otherwise than the fabric's nodes. For RoCE. */
struct node *fabric_add_node_with(struct fabric *fabric, const char *name,
				  const struct machine *machine, struct error *err);
/* With a topology, that is its first adapter. */
struct node *fabric_add_default_node(struct fabric *fabric, struct error *err);
/* With one device, whose ports are left to the caller. NULL if there is no room. */
struct node *node_create(struct fabric *fabric, const char *name, uint32_t host_number,
			 const struct device_identity *identity);
struct in_addr node_address_of(uint32_t host_number);

/* Omni-Path counts too: it has the same subnet. */
static inline bool fabric_options_use_infiniband(const struct fabric_options *options)
{
	return options->link_layer == LINK_LAYER_INFINIBAND ||
	       options->link_layer == LINK_LAYER_OPA ||
	       (options->link_layer == LINK_LAYER_DEFAULT && options->topology[0]);
}

static inline bool gid_is_of_nodes(const union ibv_gid *gid)
{
	const uint64_t address = be64toh(gid->global.interface_id);

	return gid_is_ipv4(gid) && ((address & NODE_NETWORK_MASK) == NODE_NETWORK ||
				    (address & RAIL_NETWORKS_MASK) == RAIL_NETWORKS);
}

static inline void node_note_carrier(const struct node *node)
{
	if (node->fabric->carrier_changed)
		node->fabric->carrier_changed(node->fabric->owner, node);
}

static inline bool node_has_wire(const struct node *node)
{
	return node->fabric->wire && node->index == 0;
}

/* The address by which others know the node. */
static inline union ibv_gid node_public_gid(const struct node *node)
{
	return node_has_wire(node) ? node->fabric->options.wire.gid : gid_from_ipv4(node->address);
}

/* The number by which the node's programs know one of its devices: its place in `devices`. */
static inline uint32_t node_device_index(const struct node *node, const struct device *device)
{
	uint32_t index = 0;

	while (index < node->device_count && node->devices[index] != device)
		index++;
	return index;
}
