#include "core/resource.h"

#include "core/registry.h"

#include <assert.h>
#include <errno.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

static_assert(sizeof(struct ib_uverbs_async_event_desc) == sizeof(struct event_record),
	      "programs read the pipe as it is");

void *resource_entry(const struct resource *resource)
{
	struct hca *hca = resource->context->device->hca;
	struct table *const tables[RESOURCE_KINDS] = {
		[RESOURCE_AH] = &hca->ahs,  [RESOURCE_QP] = &hca->qps,	 [RESOURCE_MW] = &hca->keys,
		[RESOURCE_MR] = &hca->keys, [RESOURCE_SRQ] = &hca->srqs, [RESOURCE_CQ] = &hca->cqs,
	};
	struct heap *heap = &resource_registry(resource)->heap;

	if (resource->kind == RESOURCE_QP &&
	    !(heap_fill_table(heap, &hca->check_states, resource->number) &&
	      heap_fill_table(heap, &hca->active_qps, resource->number / 64)))
		return NULL;
	return heap_fill_table(heap, tables[resource->kind], resource->number);
}

void *resource_create(struct ucontext *context, enum resource_kind kind, size_t bytes,
		      struct resource *pd)
{
	struct resource *resource = calloc(1, bytes);

	if (!resource || !pool_add(&context->device->pools[kind], resource, &resource->number)) {
		const struct bitmap *numbers = &context->device->pools[kind].numbers;

		if (numbers->used >= numbers->count)
			blame_limit(context->device, (int)kind,
				    decline(context->device, ENOMEM,
					    "this would be %s number %u on the device, whose "
					    "max_%s is %u; destroy some first",
					    resource_kind_name(kind), numbers->used + 1,
					    resource_kind_name(kind), numbers->count));
		free(resource);
		return NULL;
	}
	resource->context = context;
	resource->kind = kind;
	resource->created = stack_of_call(resource_view(resource));
	list_init(&resource->openers);
	resource->pd = pd;
	if (pd)
		pd->users++;
	list_append(&context->resources[kind], &resource->link);
	if (kind == RESOURCE_PD || resource_entry(resource))
		return resource;
	resource_free(resource);
	return NULL;
}

void resource_free(struct resource *resource)
{
	timer_cancel(&resource_registry(resource)->loop->timers, &resource->work);
	memlock_release(resource);
	if (resource->owner)
		resource->owner->end(resource->owner);
	if (resource->pd)
		resource->pd->users--;
	list_remove(&resource->link);
	pool_remove(&resource->context->device->pools[resource->kind], resource->number);
	free(resource);
}

void *resource_find(const struct ucontext *context, enum resource_kind kind, uint32_t handle)
{
	struct resource *resource = pool_find(&context->device->pools[kind], handle);

	return resource && resource->context == context ? resource : NULL;
}

void resource_listen(struct resource *resource, struct service_flags *service_flags,
		     uint64_t user_handle, void (*work)(struct timer *timer))
{
	service_flags->service_request =
		(struct service_request){ .device = resource->context->device->hca->index,
					  .kind = (uint16_t)resource->kind,
					  .number = resource->number };
	service_flags_take(service_flags);
	resource->service_flags = service_flags;
	resource->user_handle = user_handle;
	timer_init(&resource->work, work);
}

void resource_schedule(struct resource *resource)
{
	if (!resource->service_flags)
		return;

	struct timers *timers = &resource_registry(resource)->loop->timers;

	/* Arming it again would put it off by a turn, for as long as packets keep coming. */
	if (!timer_armed(&resource->work) || resource->work.due_ns > timers->now_ns)
		timer_arm_after(timers, &resource->work, 0);
}

void ucontext_schedule_all(struct ucontext *context)
{
	static const enum resource_kind kinds[] = { RESOURCE_CQ, RESOURCE_SRQ, RESOURCE_QP };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		list_for_each(resource, &context->resources[kinds[i]], struct resource, link)
			resource_schedule(resource);
}

bool ucontext_send_event(struct ucontext *context, enum ibv_event_type type, uint64_t element)
{
	const struct ib_uverbs_async_event_desc event = { .element = element, .event_type = type };

	if (!ucontext_has_program(context))
		return false;
	/* An event such as IBV_EVENT_QP_LAST_WQE_REACHED vouches for the completions before it. */
	completions_deliver(context);
	if (!ucontext_queues_events(context))
		return event_pipe_push(&context->events, &event);
	if (context->events.backlog_count + EVENT_QUEUE_DEPTH >= EVENT_BACKLOG_MAX)
		return false;
	event_queue_produce(context,
			    (struct event_entry){ EVENT_ENTRY_ASYNCHRONOUS, type, element });
	return true;
}

static void report_event(struct resource *resource, enum ibv_event_type type)
{
	if (resource->owner) {
		completions_deliver(resource->context);
		resource->owner->notice(resource->owner, type);
		return;
	}
	if (list_empty(&resource->openers))
		resource->events_sent +=
			ucontext_send_event(resource->context, type, resource->user_handle);
	list_for_each(opener, &resource->openers, struct opener, link)
		opener->events_sent +=
			ucontext_send_event(opener->context, type, opener->user_handle);
}

bool resource_report_events(struct resource *resource)
{
	const uint32_t bits = service_flags_take(resource->service_flags);

	for (uint32_t events = bits & (SERVICE_REQUESTED - 1); events; events &= events - 1)
		report_event(resource, (enum ibv_event_type)__builtin_ctz(events));
	return bits & SERVICE_REQUESTED;
}

uint32_t ucontext_withdraw_events(struct ucontext *context, uint64_t user_handle, uint32_t sent)
{
	event_queue_consume(context);
	return sent ? sent - event_pipe_purge(&context->events, user_handle) : 0;
}
