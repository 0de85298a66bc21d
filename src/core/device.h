/* core/device.h: the service's private side of one adapter: who holds which number. */
#pragma once

#include "base/list.h"
#include "base/pool.h"
#include "core/counters.h"
#include "core/limit.h"

struct registry;

struct device_identity {
	char name[IBV_SYSFS_NAME_MAX];
	enum adapter_kind kind;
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
	struct node *node; /* the fabric sets it */
	struct hca *hca;
	struct device_identity identity;
	struct pool pools[RESOURCE_KINDS]; /* of struct resource */
	struct buddy translations;	   /* in entries */
	struct buddy responder;		   /* in units of HCA_RESPONDER_UNIT entries */
	struct list contexts;		   /* of struct ucontext */
	struct list watchers;		   /* of struct device_watcher */
	struct pool xrc_domains, xrc_handles;
	struct list shared_domains; /* the XRC domains that have a file */
	struct list issm_claims;    /* of open files; the first for each port holds it */
	void *groups;		    /* multicast groups, in a tsearch tree */
	uint32_t group_count;
	bool has_sent_datagrams;	/* that their address handles' trails do not have yet */
	uint64_t last_sent_ns;		/* when a link last took a queue pair's packet */
	struct port_counters *counters; /* one for each port */
};

/* For any but LIMIT_REGION_BYTES. */
static inline uint32_t device_limit(const struct device *device, int which)
{
	const uint32_t whole = (uint32_t)limit_value(&device->identity.limits, which);

	return functions_divide(which) ? function_share(device->identity.function, whole) : whole;
}

/* Each has an event queue of its own. */
static inline uint32_t device_comp_vectors(const struct device *device)
{
	return function_share(device->identity.function,
			      device->identity.event_queues ?: HCA_COMP_VECTORS);
}

/* Its ports start zeroed, but for their numbers. NULL when memory runs out. */
struct device *device_create(struct registry *registry, const struct device_identity *identity);
/* Only as the whole fabric ends. */
void device_destroy(struct device *device);

/* "qp", "cq" and so on. */
const char *resource_kind_name(enum resource_kind kind);

/* Tells every open context and watcher. `port` is 0 for an event of the whole device. */
void device_raise_event(struct device *device, enum ibv_event_type type, uint8_t port);
/* It has been opened, or one of its queue pairs has changed. */
void device_note_use(struct device *device);
