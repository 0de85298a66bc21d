/* net/link_layer.h: the table that a link layer fills in. Code outside the link layers' folders
 * reads a property or calls an operation, and never asks which link layer it has. */
#pragma once

#include "core/registry.h"
#include "datapath/port.h"

struct fabric;
struct flow_control;
struct forward_header;
struct frame;
struct lane;
struct machine;
struct netdev;
struct node;
struct subnet;
struct subnet_node;
struct subnet_port;

/* A change that InfiniBand reports by a trap alone, since verbs have no event for it. */
#define EVENT_SYSTEM_GUID_CHANGE ((enum ibv_event_type)0x100)

struct endpoint {
	struct device *device; /* NULL for none */
	uint8_t port;
};

/* What NODE[/DEVICE][:PORT] names. A node's ports are numbered through its adapters. */
struct port_name {
	struct fabric *fabric;
	struct subnet_node *place;	/* in a fabric that has a subnet */
	bool is_whole_host;		/* whose first adapter is `place` */
	struct node *node;		/* in any other */
	const struct device *device;	/* of that node, if the name picks one */
	uint8_t first_port, port_count; /* port 0 is a switch's own */
	bool has_number;
	uint8_t number;
};

/* A cable, as seen from one of its ends. */
struct cable {
	struct cable_holds *holds; /* NULL if the port has no cable */
	const char *node_name;
	const struct device *device; /* may be NULL */
	uint8_t port;		     /* as `node_name` numbers it */
};

/* Who sent a packet and who will get it. A device is NULL for a group, or beyond the wire. */
struct packet_ends {
	struct endpoint sender, receiver;
	union ibv_gid source, destination; /* the addresses that the packet is routed by */
};

/* Those that return a node give NULL, and the cause, on failure. */
struct link_operations {
	/* Makes the network, as yet without nodes. `stop` is called even if this fails. */
	int (*start)(struct fabric *fabric, struct error *err);
	void (*stop)(struct fabric *fabric);

	/* These serve the functions of the same names in net/fabric.h. */
	struct node *(*add_node)(struct fabric *fabric, const char *name,
				 const struct machine *machine, struct error *err);
	struct node *(*add_default_node)(struct fabric *fabric, struct error *err);
	/* The node that was found, which is put to use if it is a topology's. */
	struct node *(*node_named)(const struct port_name *name, struct error *err);
	/* For a topology's node that was put to use before its first program came. May be NULL. */
	int (*refit_node)(struct node *node, const struct machine *machine, struct error *err);
	bool (*node_is_called)(const struct node *node, const char *name_or_guid);
	/* Whether the text alone names one device of a node. May be NULL. */
	bool (*device_is_called)(const struct device *device, const char *name_or_guid);
	/* Whether the device has that name within its node. */
	bool (*device_has_name)(const struct device *device, const char *name);
	/* Puts a topology's node to use, if it has one with that address. May be NULL. */
	struct node *(*wake_by_address)(struct fabric *fabric, struct in_addr address);

	/* Fills in the node and its range of ports, or returns -ENOENT or -EINVAL. */
	int (*find_ports)(const char *node, struct port_name *found, struct error *err);
	/* Narrows a node that was found to its device of that name. False if it has none. */
	bool (*find_device)(const char *device, struct port_name *found);
	struct cable (*cable_at)(const struct port_name *name, uint8_t number);
	void (*plug)(const struct port_name *name, uint8_t number, bool plugged);

	/* Serves registry_hooks.transmit, with the fabric as the owner. */
	uint32_t (*transmit)(void *fabric, struct device *from, uint8_t port,
			     const struct packet *packets, uint32_t count);
	/* For a sender that cannot try again: the packet waits even behind a full queue. */
	void (*transmit_one)(struct fabric *fabric, struct endpoint from,
			     const struct packet *packet);
	/* The packet filter ends its work on a packet with one of these two. */
	void (*forward)(struct fabric *fabric, const struct packet *packet);
	void (*discard)(struct fabric *fabric, const struct packet *packet);
	/* Serves fabric_complete_packet. May be NULL. */
	void (*complete)(struct endpoint from, struct packet *packet);
	/* Delivers what waits in the queues now, and not from the loop. */
	void (*drain)(struct fabric *fabric);

	/* The registry's hooks that only some link layers have. The fabric adds the rest. */
	struct registry_hooks hooks;
};

/* What follows from the kind of address that packets are routed by. */
struct link_addressing {
	/* Makes a small change of the kind that the event reports, which raises that event. False
	 * if the port has nothing of that kind to change. */
	bool (*disturb)(struct endpoint at, enum ibv_event_type type);
	struct packet_ends (*ends_of)(struct fabric *fabric, const struct packet *packet);

	/* For an active port: where what it sends along the path arrives, and in what way. */
	struct route (*route)(struct fabric *fabric, const struct device *from,
			      const struct path *path);
	/* For an active port: the port that the queue pair's packets reach. It says in the report
	 * where they are lost, and whether the address is at fault. */
	struct endpoint (*trace)(const struct device *from, const struct qp *qp,
				 struct route_report *report);

	/* These serve the registry's hooks of the same names, and may be NULL. */
	int (*resolve_gid)(const struct device *from, const union ibv_gid *sgid,
			   const union ibv_gid *dgid, uint8_t *hop_limit);
	uint32_t (*find_dlid)(const struct device *from, const struct path *path);
	enum frame_passage (*transmit_frame)(void *fabric, struct device *from, struct bytes frame);
	int (*claim_udp_port)(void *fabric, const struct device *device, uint16_t port,
			      bool claimed);
	int (*join_group)(const struct device *device, const union ibv_gid *gid, bool joined);
};

/* How a link layer that is built on net/subnet differs from the others that are. */
struct subnet_traits {
	uint32_t multicast_first_lid, permissive_lid;
	uint8_t mtu_cap;      /* enum ibv_mtu or LINK_MTU_*, unless --mtu is given */
	uint8_t pkey_count;   /* of an end port, if it is less than an adapter has room for */
	uint8_t switch_ports; /* the most that the link layer's own managers take, or 0 for any */
	uint8_t mad_base_version;   /* of the agents' own MADs */
	bool has_management_pkey;   /* ports start with its limited key too, and SMPs are checked */
	bool has_even_switch_pkeys; /* a switch's port 0 has as many as its others */
	bool has_random_table;	    /* switches may have one in place of the linear table */
	bool has_service_channels;  /* which stand between service levels and lanes */
	bool has_one_speed;	    /* so a link can only lose lanes */
	bool obeys_marks;	   /* its adapters have a congestion control table from the start */
	bool resets_lanes;	   /* a counter's reset clears its lanes' counts too */
	bool loops_permissive_gsi; /* what QP1 sends to the permissive LID is for its own port */
	uint32_t guid_prefix; /* if its own managers refuse an adapter's GUID without a vendor */
	/* Gives the GUID that the link layer's own managers demand of a port. May be NULL. */
	uint64_t (*port_guid)(uint64_t node_guid, uint8_t number);
	/* With this, there is no manager: links come up active, and switches find their own routes
	 * (net/subnet/ecmp.h). The six operations that follow go with it. */
	bool routes_itself;
	bool (*start)(struct subnet *subnet); /* `stop` is called even if this fails */
	void (*stop)(struct subnet *subnet);
	/* Gives the ports of a node's devices their addresses, afresh. */
	void (*start_ports)(struct node *node);
	/* `qp` is NULL for an address handle's path. */
	struct forward_header (*header_of_path)(const struct subnet_port *source,
						const struct path *path, const struct qp *qp);
	/* Whether a switch copies what is sent to that multicast address to its port. */
	bool (*is_on_tree)(const struct subnet_port *out, uint32_t address);
	/* Takes every undamaged packet that has reached an adapter's port. */
	void (*deliver)(struct subnet_port *in, const struct packet *packets, uint32_t count);
	const struct flow_control *flow_control; /* net/subnet/egress.h; NULL for credits */
	uint16_t switch_latency_ns;
	uint8_t framing_bytes; /* that a packet takes on a link, beyond those that a port counts */
	/* A frame that has waited in a switch leaves now, and the lane's `bytes` wait behind it.
	 * Returns whether it has given it a mark that `count_marks` must see. May be NULL. */
	bool (*mark_queued)(struct lane *lane, struct frame *frame);
	/* The port keeps these priorities of its neighbour paused, a bit for each, whatever its
	 * buffers hold. NULL without pause frames. */
	void (*hold_paused)(struct subnet_port *port, uint8_t priorities);
	/* Completes the header of a packet that a port is about to send. May be NULL. */
	void (*frame)(const struct subnet *subnet, struct packet *packet);
	/* A `cap` rule has paced a packet, or one crosses the link of `out` with a mark. Either may
	 * be NULL. */
	void (*mark)(struct packet *packet);
	void (*count_marks)(struct subnet_port *out, uint8_t vl, const struct packet *packet,
			    bool is_first_link);
};

/* A pcap file has one link type. */
enum capture_format {
	CAPTURE_ETHERNET,
	CAPTURE_ERF,
};

struct link_layer {
	const char *name; /* for --link-layer, and as netlink names the protocol */
	struct link_traits port;
	bool has_subnet; /* it has a topology and switches, in `fabric->subnet` */
	struct subnet_traits subnet;
	enum capture_format capture_format;
	/* Adds what the node's ports give to its network interface. */
	void (*describe_interface)(const struct node *node, struct netdev *netdev);
	const struct link_operations *operations;
	const struct link_addressing *addressing;
	/* What it becomes when the options call for switches, if it has none itself. */
	const struct link_layer *switched;
};

/* Each is defined as NAME_link_layer in its folder. A fabric has the first that suits its options,
 * unless they name one. */
#define LINK_LAYERS(X) X(eth) X(ib) X(opa)

#define DECLARE_LINK_LAYER(name) extern const struct link_layer name##_link_layer;
LINK_LAYERS(DECLARE_LINK_LAYER)

#define LIST_LINK_LAYER(name) &name##_link_layer,
static const struct link_layer *const link_layers[] = { LINK_LAYERS(LIST_LINK_LAYER) };
