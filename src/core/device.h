/* core/device.h: the service's private side of one adapter: its limits, and who holds which number.
 */
#pragma once

#include "base/list.h"
#include "base/pool.h"
#include "core/congestion/congestion.h"
#include "core/counters.h"
#include "datapath/hca.h"

/* A limit of an adapter that a user can lower. */
struct limit {
	const char *name; /* as ibv_devinfo prints it, or prlimit */
	uint64_t maximum;
};

extern const struct limit limit_table[LIMITS];

struct limits {
	uint64_t lowered[LIMITS]; /* 0 for the maximum. A card's own may be above that */
	uint32_t inherent; /* a bit for each that the adapter has lowered, and not the user */
};

static inline uint64_t limit_value(const struct limits *limits, int which)
{
	return limits->lowered[which] ?: limit_table[which].maximum;
}

static inline bool limit_is_users(const struct limits *limits, int which)
{
	return limits->lowered[which] && !(limits->inherent & 1U << which);
}

/* Which PCI function of its adapter a device is, and what falls to it. */

/* All zero for an adapter that is not divided. */
struct function {
	uint8_t number;	       /* 0 for the physical function */
	uint8_t virtual_count; /* of the adapter */
};

/* Returns a function's share of a table of the adapter. The physical function keeps what does not
 * divide evenly. */
static inline uint32_t function_share(struct function function, uint32_t entries)
{
	const uint32_t functions = function.virtual_count + 1U;

	return entries / functions + (function.number ? 0 : entries % functions);
}

/* Memory windows are divided too, since they lie in the table of regions. */
static inline bool functions_divide(int limit)
{
	return limit == RESOURCE_QP || limit == RESOURCE_CQ || limit == RESOURCE_SRQ ||
	       limit == RESOURCE_MR || limit == RESOURCE_MW;
}

struct registry;

struct device_identity {
	char name[IBV_SYSFS_NAME_MAX];
	uint32_t adapter; /* its index in `view->adapters` */
	uint64_t guid, system_guid;
	uint32_t vendor_id, part_id, hardware_version;
	uint8_t port_count;
	struct function function;
	uint8_t event_queues;	/* of the whole adapter; 0 for HCA_COMP_VECTORS */
	uint8_t service_levels; /* 0 for all that a packet can name */
	struct limits limits;	/* of the whole adapter */
};

/* Hears of a device's events inside the service. */
struct device_watcher {
	struct list link;
	void (*notice)(struct device_watcher *watcher, enum ibv_event_type type, uint8_t port);
};

struct device {
	struct registry *registry;
	struct node *node;	   /* the fabric sets it */
	struct subnet_node *place; /* and this, if it has a subnet */
	struct hca *hca;
	struct device_identity identity;
	struct pool pools[RESOURCE_KINDS]; /* of struct resource */
	struct buddy translations;	   /* in entries */
	struct buddy responder;		   /* in units of HCA_RESPONDER_UNIT entries */
	struct list contexts;		   /* of struct ucontext */
	struct list watchers;		   /* of struct device_watcher */
	struct pool vectors; /* of struct ah_record: the address handles that it made itself */
	struct pool xrc_domains, xrc_handles;
	struct pool qpn_blocks; /* of the contexts that hold them */
	uint32_t qpn_blocks_made;
	struct {
		struct pool allocations; /* of struct device_memory */
		struct buddy pages;
		uint32_t used_bytes;
	} memory;
	struct list shared_domains; /* the XRC domains that have a file */
	struct list issm_claims;    /* of open files; the first for each port holds it */
	void *groups;		    /* multicast groups, in a tsearch tree */
	uint32_t group_count;
	bool has_sent_datagrams;  /* that their address handles' trails do not have yet */
	uint64_t last_sent_ns;	  /* when a link last took a queue pair's packet */
	uint32_t waiting_packets; /* in the outlets of its queue pairs */
	/* The driver of an adapter that takes plain Ethernet frames sets this. It gives a frame,
	 * whose headers have been checked, to the queue pair with that UDP port, and returns false
	 * if there is none. */
	bool (*receive_frame)(struct device *device, uint16_t udp_port, const uint8_t *frame,
			      uint32_t length);
	struct port_counters *counters;	     /* one for each port */
	struct congestion_port congestion[]; /* the same */
};

/* Returns the device's share of a limit. LIMIT_REGION_BYTES does not fit in the result. */
static inline uint32_t device_limit(const struct device *device, int which)
{
	const uint32_t whole = (uint32_t)limit_value(&device->identity.limits, which);

	return functions_divide(which) ? function_share(device->identity.function, whole) : whole;
}

/* Each completion vector has an event queue of its own. */
static inline uint32_t device_comp_vectors(const struct device *device)
{
	return function_share(device->identity.function,
			      device->identity.event_queues ?: HCA_COMP_VECTORS);
}

/* Its ports start zeroed, but for their numbers. NULL when memory runs out. */
struct device *device_create(struct registry *registry, const struct device_identity *identity);
/* For a device that no program has opened yet. The number of its ports must stay. */
void device_set_identity(struct device *device, const struct device_identity *identity);
/* A device is destroyed only as the whole fabric ends. */
void device_destroy(struct device *device);

/* Returns "qp", "cq" and so on. */
const char *resource_kind_name(enum resource_kind kind);

/* Tells every open context and watcher. `port` is 0 for an event of the whole device. */
void device_raise_event(struct device *device, enum ibv_event_type type, uint8_t port);
/* It has been opened, or one of its queue pairs has changed. */
void device_note_use(struct device *device);
