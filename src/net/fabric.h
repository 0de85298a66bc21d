/* net/fabric.h: a fabric's nodes, what they are fitted with, and the hooks by which the layers
 * above attach to it. The link layer (net/link_layer.h) carries packets between the nodes. */
#pragma once

#include "base/loop.h"
#include "base/netdev.h"
#include "core/device.h"
#include "datapath/adapter.h"
#include "net/options.h"
#include "net/subnet/subnet.h"
#include "net/wire/host.h"
#include "proto/ib/opcode.h"

#include <limits.h>
#include <net/if.h>

#define MACHINE_MAX_PORTS HOST_MAX_PORTS /* over all devices */
#define MACHINE_NAME_MAX 32

struct gid_layout {
	bool pairs;	 /* a RoCE v1 entry before each v2 entry */
	bool ipv6_first; /* a routable IPv6 address before the IPv4 one */
	bool holes;
	uint16_t vlan; /* 0 for none */
};

/* What a node is fitted with. All zero is the default. */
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
static inline struct function machine_function(const struct machine *machine,
					       const struct adapter *adapter, uint32_t index)
{
	const uint8_t count = adapter->pci_virtual_device ? machine->functions : 0;

	return (struct function){ (uint8_t)(index % (count + 1U)), count };
}

static inline uint32_t machine_devices(const struct machine *machine, const struct adapter *adapter)
{
	return machine_adapters(machine) *
	       (machine_function(machine, adapter, 0).virtual_count + 1U);
}

static inline uint8_t machine_ports(const struct machine *machine)
{
	return machine->ports ?: 1;
}

static inline enum ibv_mtu machine_mtu(const struct machine *machine)
{
	return machine->mtu ?: IBV_MTU_4096;
}

static inline const char *machine_first_name(const struct machine *machine,
					     const struct adapter *adapter)
{
	return machine->device_name[0] ? machine->device_name : adapter->device_name;
}

static inline struct gid_layout machine_gids(const struct machine *machine,
					     const struct adapter *adapter)
{
	struct gid_layout layout = machine->gids;

	layout.pairs |= adapter->card != NULL;
	return layout;
}

/* What each of its devices has on any link layer. The GUIDs are left to the caller. */
struct device_identity machine_identity(const struct machine *machine,
					const struct adapter *adapter);

/* The same for a host's `index`th device on Ethernet, whose GUIDs follow from its MAC address. */
struct device_identity machine_function_identity(const struct machine *machine,
						 const struct adapter *adapter,
						 uint32_t host_number, uint32_t index);

/* Counts up the number that ends the first device's name. */
void machine_name_device(const struct machine *machine, const struct adapter *adapter,
			 uint32_t index, char name[IBV_SYSFS_NAME_MAX]);

#define NODE_NAME_MAX 64
#define NODE_MAX_DEVICES 16
#define NODE_DEFAULT_NAME "default"
#define NODES_PER_NETWORK 254
#define NODE_ADDRESSES (256 * NODES_PER_NETWORK)
#define NODE_NETWORK UINT32_C(0x7f010000) /* 127.1.0.0 */
#define NODE_NETWORK_MASK UINT32_C(0xffff0000)
/* From 127.128.0.0: a network for each further port, and then one for each port's VLAN. */
#define RAIL_NETWORKS UINT32_C(0x7f800000)
#define RAIL_NETWORKS_MASK UINT32_C(0xffe00000)

enum data_path {
	PATH_DIRECT, /* unless something needs packets */
	PATH_PACKET,
	PATH_SERVICE, /* as packets, none of which a poster carries */
};

enum manager {
	MANAGER_DEFAULT, /* the built-in one on InfiniBand */
	MANAGER_BUILTIN,
	MANAGER_NONE,
};

#define MANAGER_OPTIONS 7

struct fabric_options {
	bool share_memory;
	bool charges_computation; /* a timed fabric counts threads' processor time */
	enum data_path path;
	bool has_timed_programs; /* by --timed; the network of `simulate` is timed without it */
	bool has_seed;
	uint64_t seed;
	struct wire_address wires[MACHINE_MAX_PORTS]; /* as given, for the default node's rails */
	struct machine machine;
	const struct link_layer *link_layer; /* NULL lets the topology choose */
	struct opa_options opa;
	struct network_options network;
	enum manager manager;
	enum forwarding forwarding;
	const char *engine; /* the manager's; NULL lets the topology choose */
	char manager_texts[MANAGER_OPTIONS][PATH_MAX]; /* mgmt/sm/sm.h; empty if not given */
	char topology[PATH_MAX]; /* a shape or an absolute path; empty without one */
	bool has_ethernet_topology;
};

#define NODE_KNOWN_CHAOTIC 8

/* A machine: what a program runs on. */
struct node {
	struct fabric *fabric;
	uint32_t index;
	char name[NODE_NAME_MAX + 1];
	char interface[IF_NAMESIZE]; /* of its first rail */
	uint8_t mac[6];
	uint8_t link_count;
	uint16_t links[NETDEV_MAX_LINKS]; /* its interfaces, as base/netdev.h numbers them */
	struct in_addr address;		  /* on the loopback network */
	uint32_t device_count;		  /* uverbsN is devices[N] */
	struct device *devices[NODE_MAX_DEVICES];
	uint32_t program_count;			  /* processes that have opened a device */
	uint32_t chaotic_count;			  /* those of them that run under --chaos */
	uint32_t chaotic_ids[NODE_KNOWN_CHAOTIC]; /* the exports of some, which may have gone */
	struct machine machine;
	bool is_settled; /* a program has joined it, so `machine` stays as it is */
	uint8_t rail_count;
	struct endpoint rails[NETDEV_MAX_RAILS]; /* the ports that have an interface */
};

/* One end of the packets between two queue pairs. */
struct flow_end {
	const struct node *node;     /* NULL for a group, or beyond the wire */
	uint32_t qpn;		     /* 0 if it is not known */
	const struct device *device; /* NULL if it is not known */
	uint8_t port;		     /* 0 if it is not known */
};

static inline struct flow_end flow_end_at(const struct device *device, uint8_t port, uint32_t qpn)
{
	return (struct flow_end){ device ? device->node : NULL, qpn, device, port };
}

/* Lets a layer above decide the fate of packets. It passes each on, now or later, with the link
 * layer's `forward` or `discard`. */
struct packet_filter {
	void *owner;
	uint32_t work; /* while this is 0, packets pass the filter by */
	void (*apply)(void *owner, const struct packet *packet);
	/* In a subnet, the packet has just crossed the cable of `out`. Returns whether it takes it.
	 */
	bool (*apply_on_cable)(void *owner, const struct packet *packet, struct subnet_port *out);
	/* Returns the time in ns at which the sender has to offer this packet again, or 0 if it may
	 * go now. */
	uint64_t (*held_until_ns)(void *owner, const struct packet *packet);
	/* Whether it could touch any packet of that transport between these ends. */
	bool (*could_touch)(void *owner, struct flow_end a, struct flow_end b,
			    enum opcode_transport transport);
	/* What may have lost such packets, in words; or NULL. These two may be NULL. */
	const char *(*blame)(void *owner, struct flow_end a, struct flow_end b,
			     enum opcode_transport transport);
	void (*node_added)(void *owner);
};

/* Takes the packets for QP0 and QP1, once their port has counted them. In a subnet, `in` is the
 * port by which they came into the node, and elsewhere `at` is. Without it they are lost. */
struct mad_receiver {
	void *owner;
	void (*receive)(struct subnet_port *in, struct endpoint at, const struct packet *packet);
};

struct fabric {
	struct fabric_options options;
	const struct link_layer *link_layer;
	struct registry *registry;
	struct capture *capture;
	struct timeline *timeline;
	struct subnet *subnet; /* if the link layer has_subnet */
	void *network;	       /* the link layer's own */
	struct wire *wire;     /* NULL without --wire */
	struct packet_filter filter;
	struct mad_receiver mad_receiver;
	/* The service sets these, to hear that a port became active or stopped being so. */
	void (*carrier_changed)(void *owner, const struct node *node);
	void *owner;
	uint64_t link_log_until_ns; /* cable.c paces its entries in the log by this */
	uint32_t node_count;
	struct node **nodes; /* the default node first; of a topology, only those in use */
};

/* Whether the options ask for what only a network of switches has. */
bool fabric_options_need_switches(const struct fabric_options *options);
const struct link_layer *fabric_options_link_layer(const struct fabric_options *options);

/* The fabric has no node yet, so that the layers above can attach first. Returns 0 or -errno. */
int fabric_init(struct fabric *fabric, struct loop *loop, const struct fabric_options *options,
		const struct adapter *const *adapters, struct error *err);

void fabric_destroy(struct fabric *fabric);

/* Returns 0 for a GUID or a valid name, whether or not a node has it, and else -EINVAL. */
int node_check_name(const char *name, struct error *err);
/* Whether it is the node's own name, or the GUID of one of its devices. */
bool node_has_name(const struct node *node, const char *name_or_guid);
/* The node in use that has the name, or NULL. */
struct node *fabric_find_node(const struct fabric *fabric, const char *name_or_guid);
/* The node that NODE[/DEVICE][:PORT] means: one of the topology's, or else found, or added with
 * that machine. NULL on failure. */
struct node *fabric_reach_node(struct fabric *fabric, const char *name,
			       const struct machine *machine, struct error *err);
/* Puts a topology's node to use if need be. NULL if no node has the address, on any rail. */
struct node *fabric_node_with_address(struct fabric *fabric, struct in_addr address);
/* For a fabric without a topology. NULL, with the cause, for a bad name or a full fabric. */
struct node *fabric_add_node(struct fabric *fabric, const char *name, struct error *err);
/* The same, but fitted otherwise than the fabric's nodes. */
struct node *fabric_add_node_with(struct fabric *fabric, const char *name,
				  const struct machine *machine, struct error *err);
/* The modified EUI-64 form of a rail's MAC address, as RoCE adapters derive it. */
uint64_t node_rail_guid(const uint8_t node_mac[6], uint8_t rail);
/* For link layers. The node has one device, whose ports are left to the caller. NULL if there is no
 * room. */
struct node *node_create(struct fabric *fabric, const char *name, uint32_t host_number,
			 const struct machine *machine, const struct device_identity *identity);
/* A node that finds no room for a further device keeps those that it has, and this returns NULL. */
struct device *node_add_device(struct node *node, const struct device_identity *identity);
/* Gives each device the name that the node's `machine` asks for. */
void node_name_devices(struct node *node);
/* Gives the port the node's next interface, if there is room. */
void node_add_rail(struct node *node, struct device *device, struct port *port);
void node_add_link(struct node *node, uint16_t link);
/* The node's IPv4 address in one of RAIL_NETWORKS, or its own for network 0. */
union ibv_gid node_gid_in(const struct node *node, uint32_t network);
/* Says that the fabric has no room for the node, and returns NULL. */
struct node *node_no_room(const char *name, struct error *err);
void node_mac_of(uint32_t host_number, uint8_t mac[6]);
struct in_addr node_address_of(uint32_t host_number);

/* The rate that Linux gives for a port's width and speed, which is before the line code. */
uint32_t port_nominal_mbps(const struct port *port);

void node_describe_interface(const struct node *node, struct netdev *netdev);
/* Gives the interface the GID as an IP address, unless it has that one already. */
void interface_add_address(struct netdev *netdev, const union ibv_gid *gid, uint16_t link);

static inline const struct link_operations *fabric_operations(const struct fabric *fabric)
{
	return fabric->link_layer->operations;
}

/* Gives a packet that a poster carries what its port would add to it. */
static inline void fabric_complete_packet(struct endpoint from, struct packet *packet)
{
	const struct link_operations *operations = fabric_operations(from.device->node->fabric);

	if (operations->complete)
		operations->complete(from, packet);
}

static inline bool fabric_has_subnet(const struct fabric *fabric)
{
	return fabric->link_layer->has_subnet;
}

/* Whether it has LIDs, management agents and room for a subnet manager. */
static inline bool fabric_is_managed(const struct fabric *fabric)
{
	return fabric->link_layer->port.has_lids;
}

static inline struct timers *fabric_timers(const struct fabric *fabric)
{
	return &fabric->registry->loop->timers;
}

/* With a topology, the default node is its first adapter. NULL on failure. */
static inline struct node *fabric_add_default_node(struct fabric *fabric, struct error *err)
{
	return fabric_operations(fabric)->add_default_node(fabric, err);
}

/* A topology's node answers to more names than node_has_name knows. */
static inline bool node_is_called(const struct node *node, const char *name_or_guid)
{
	return fabric_operations(node->fabric)->node_is_called(node, name_or_guid);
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

bool rail_has_wire(const struct node *node, uint8_t rail);
/* The address by which others know that rail of the node. */
union ibv_gid node_public_gid(const struct node *node, uint8_t rail);
/* The name of the rail's network interface, which may be one of the host's. */
char *node_interface_name(const struct node *node, uint8_t rail, char name[IF_NAMESIZE]);

/* The number by which the node's programs know one of its devices: its place in `devices`. */
static inline uint32_t node_device_index(const struct node *node, const struct device *device)
{
	uint32_t index = 0;

	while (index < node->device_count && node->devices[index] != device)
		index++;
	return index;
}

static inline const struct adapter *fabric_adapter(const struct fabric *fabric,
						   const struct machine *machine)
{
	return fabric->registry->view.adapters[machine->adapter];
}
