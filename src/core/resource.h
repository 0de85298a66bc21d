/* core/resource.h: what every kind of resource has: a number, an owner, users, events and pinned
 * pages. */
#pragma once

#include "base/list.h"
#include "base/observer.h"
#include "core/chaos/completions.h"
#include "core/event_pipe.h"
#include "core/event_queue.h"
#include "core/memlock.h"
#include "core/registry.h"
#include "datapath/queue.h"

/* What a kind of adapter keeps for a context. It ends after the context's resources. */
struct context_extension {
	void (*destroy)(struct context_extension *extension);
};

/* One open device of one program. */
struct ucontext {
	struct device *device;
	uint32_t id; /* never 0 */
	int32_t pid; /* of the process that opened it */
	uint32_t qps_made;
	uint32_t refused_inline; /* the last max_inline_data that was too large; or 0 */
	stack_id refused_at;	 /* the call that asked for it */
	bool is_lost;		 /* after a fatal error of the device, it serves only to clean up */
	struct list link;
	struct list resources[RESOURCE_KINDS];
	struct list channels;
	struct list xrc_handles;
	struct list device_memories;
	struct list doorbell_pages;
	struct event_pipe events;
	struct event_queue event_queue; /* see ucontext_queues_events */
	struct context_chaos chaos;
	struct gathering *gathering;	     /* may be NULL */
	struct context_extension *extension; /* may be NULL */
};

static inline bool ucontext_has_program(const struct ucontext *context)
{
	return context->events.loop != NULL;
}

static inline bool ucontext_queues_events(const struct ucontext *context)
{
	return device_adapter(context->device)->queues_events || context->chaos.salt;
}

/* One of those who share a resource, and each get its events. */
struct opener {
	struct ucontext *context;
	uint64_t user_handle;
	uint32_t events_sent;
	struct list link;
};

/* A driver that has made a resource by a command of its own gets its events, in place of the
 * program. */
struct resource_owner {
	void (*notice)(struct resource_owner *owner, enum ibv_event_type type);
	void (*notice_completion)(struct resource_owner *owner); /* of an armed CQ */
	void (*notice_wrong_key)(struct resource_owner *owner);	 /* at a DC target */
	void (*end)(struct resource_owner *owner);		 /* as the resource is freed */
};

/* The first member of each kind's record. A PD has nothing more. */
struct resource {
	struct ucontext *context;
	enum resource_kind kind;
	uint32_t number; /* also the program's handle */
	uint32_t users;	 /* it cannot be destroyed while others refer to it */
	struct resource *pd;
	struct list link;
	struct charge charge;
	struct observer *observer;
	struct resource_owner *owner; /* may be NULL */
	stack_id created;
	/* Only the kinds that posters work on use these fields. */
	struct service_flags *service_flags;
	struct timer work;
	uint64_t user_handle;
	uint32_t events_sent;
	struct list openers; /* empty unless it is shared */
};

/* How many events of a destroyed resource the program had read, and so must acknowledge. */
struct events_read {
	uint32_t asynchronous, completion;
};

static inline struct registry *resource_registry(const struct resource *resource)
{
	return resource->context->device->registry;
}

static inline struct view *resource_view(const struct resource *resource)
{
	return &resource_registry(resource)->view;
}

/* A zeroed record of `bytes`, numbered and listed; `pd` may be NULL. NULL at the limit, or when
 * memory has run out. */
void *resource_create(struct ucontext *context, enum resource_kind kind, size_t bytes,
		      struct resource *pd);
void resource_free(struct resource *resource);

/* The record with that handle, if it is the context's own. */
void *resource_find(const struct ucontext *context, enum resource_kind kind, uint32_t handle);

/* Its entry in the adapter's table for its kind. A PD has none. */
void *resource_entry(const struct resource *resource);

/* From now on posters can request service, which makes `work` expire. */
void resource_listen(struct resource *resource, struct service_flags *service_flags,
		     uint64_t user_handle, void (*work)(struct timer *timer));
void resource_schedule(struct resource *resource);
void ucontext_schedule_all(struct ucontext *context);

/* Passes waiting events on to the program. True if anyone had requested service. */
bool resource_report_events(struct resource *resource);
/* Takes back those of an object's `sent` events that are unread, and returns how many were read. */
uint32_t ucontext_withdraw_events(struct ucontext *context, uint64_t user_handle, uint32_t sent);
bool ucontext_send_event(struct ucontext *context, enum ibv_event_type type, uint64_t element);
