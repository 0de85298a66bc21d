#include "core/ucontext.h"

#include "core/address.h"
#include "core/cq.h"
#include "core/device_memory.h"
#include "core/gathering.h"
#include "core/mcast.h"
#include "core/qp.h"
#include "core/qpn_block.h"
#include "core/region.h"
#include "core/registry.h"
#include "core/srq.h"
#include "core/xrc.h"
#include "datapath/explain.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* Like "2 qp (first: number 0x11), 1 mr (first: key 0x201)". */
struct census {
	char text[320];
	size_t used;
	stack_id first; /* where the first of them was created */
};

static bool uses(const struct resource *user, const struct resource *used)
{
	if (user->kind == RESOURCE_SRQ && used->kind == RESOURCE_CQ)
		return (const void *)((const struct srq_record *)user)->cq == used;
	if (user->kind != RESOURCE_QP || used->kind == RESOURCE_PD)
		return user->pd == used;

	const struct qp_record *record = (const struct qp_record *)user;

	return (const void *)record->send_cq == used || (const void *)record->recv_cq == used ||
	       (const void *)record->srq == used;
}

static void census_add(struct census *census, const struct resource *first, uint32_t count)
{
	const char *label = "handle";
	uint32_t number = first->number;

	if (first->kind == RESOURCE_QP) {
		label = "number";
		number = ((const struct qp_record *)first)->qp->number;
	} else if (first->kind == RESOURCE_MR || first->kind == RESOURCE_MW) {
		label = "key";
		number = ((const struct key_record *)first)->entry->key;
	}
	if (!census->used)
		census->first = first->created;
	if (census->used < sizeof(census->text))
		census->used += (size_t)snprintf(census->text + census->used,
						 sizeof(census->text) - census->used,
						 "%s%u %s (%s%s %#x)", census->used ? ", " : "",
						 count, resource_kind_name(first->kind),
						 count > 1 ? "the first has " : "", label, number);
}

/* Of the users of `used`; of everything if that is NULL. */
static struct census take_census(const struct ucontext *context, const struct resource *used)
{
	struct census census = { .used = 0 };

	for (int kind = 0; kind < RESOURCE_KINDS; kind++) {
		const struct resource *first = NULL;
		uint32_t count = 0;

		list_for_each(resource, &context->resources[kind], struct resource, link)
			if ((!used || uses(resource, used)) && !count++)
				first = resource;
		if (first)
			census_add(&census, first, count);
	}
	return census;
}

/* Names the users of a resource that has some. Returns -EBUSY. */
static int decline_busy(const struct resource *resource)
{
	const struct device *device = resource->context->device;

	if (resource->kind == RESOURCE_QP)
		return decline(device, EBUSY,
			       "it is still attached to %u multicast group(s); call "
			       "ibv_detach_mcast first",
			       resource->users);
	return decline(device, EBUSY, "the %s is still used by %s; destroy those first",
		       resource_kind_name(resource->kind),
		       take_census(resource->context, resource).text);
}

/* A process that a signal has ended had no chance to clean up. */
static bool was_cut_short(const struct root *root, int32_t pid)
{
	for (const struct export_entry *entry = root->exports;
	     entry < root->exports + root->export_end; entry++)
		if (entry->pid == pid &&
		    (entry->has_exited || (entry->id && process_is_running(entry))))
			return false;
	return true;
}

void warn_of_leftovers(const struct ucontext *context)
{
	bool any = false;

	/* Stock code leaves these by themselves: librdmacm a protection domain, perftest a CQ, and
	 * some providers a region of their own. */
	const int end = device_adapter(context->device)->leaves_regions ? RESOURCE_MR : RESOURCE_CQ;

	for (int kind = 0; kind < end; kind++)
		any |= !list_empty(&context->resources[kind]);
	if (!any || was_cut_short(context->device->registry->view.root, context->pid))
		return;

	const struct census census = take_census(context, NULL);

	explain_with_stacks(
		&context->device->registry->view, FINDING_RESOURCES_LEFT,
		&(struct stacks){ .of[STACK_CREATED] = census.first },
		(struct explain_subject){ context->device->hca, context->pid, 0 },
		"resources were left at exit or ibv_close_device: %s; destroy them first",
		census.text);
}

void explain_failed_probe(const struct ucontext *context)
{
	if (context->refused_inline && !context->qps_made)
		explain_with_stacks(
			&context->device->registry->view, FINDING_FAILED_CALL,
			&(struct stacks){ .of[STACK_CALLED] = context->refused_at },
			(struct explain_subject){ context->device->hca, context->pid, 0 },
			"ibv_create_qp failed with EINVAL, and never succeeded: max_inline_data "
			"is %u, but the device allows %u; no query gives that limit, so try "
			"again with less",
			context->refused_inline,
			(uint32_t)device_limit(context->device, LIMIT_INLINE));
}

struct ucontext *ucontext_create(struct device *device, uint32_t id, int32_t pid)
{
	struct ucontext *context = calloc(1, sizeof(*context));

	if (!context)
		return NULL;
	context->device = device;
	context->id = id;
	context->pid = pid;
	context_chaos_init(&context->chaos, 0);
	for (int kind = 0; kind < RESOURCE_KINDS; kind++)
		list_init(&context->resources[kind]);
	list_init(&context->channels);
	list_init(&context->xrc_handles);
	list_init(&context->device_memories);
	list_init(&context->doorbell_pages);
	list_append(&device->contexts, &context->link);
	device_note_use(device);
	return context;
}

int ucontext_open(struct device *device, uint32_t id, int32_t pid, struct ucontext **opened)
{
	struct ucontext *context = ucontext_create(device, id, pid);
	const int fd =
		context ? event_pipe_open(&context->events, device->registry->loop) : -ENOMEM;

	if (fd >= 0) {
		*opened = context;
	} else if (context) {
		list_remove(&context->link);
		free(context);
	}
	return fd;
}

int ucontext_check_alive(const struct ucontext *context)
{
	if (!context->is_lost)
		return 0;
	return decline(context->device, EIO,
		       "the device has had a fatal error; close it and open it again");
}

/* Each kind's release leaves only the record itself to be freed. */
static int release(struct resource *resource, struct events_read *events)
{
	/* No completion may come once its SRQ or CQ has gone. */
	if ((resource->kind == RESOURCE_SRQ || resource->kind == RESOURCE_CQ) &&
	    !completions_deliver(resource->context))
		return -EINPROGRESS;
	switch (resource->kind) {
	case RESOURCE_AH:
		ah_release(resource);
		return 0;
	case RESOURCE_QP:
		return qp_release((struct qp_record *)resource);
	case RESOURCE_MW:
		return mw_release((struct key_record *)resource);
	case RESOURCE_MR:
		return region_release((struct key_record *)resource);
	case RESOURCE_SRQ:
		return srq_release((struct srq_record *)resource);
	case RESOURCE_CQ:
		events->completion = cq_release((struct cq_record *)resource);
		return 0;
	default:
		return 0;
	}
}

int resource_destroy(struct resource *resource, struct events_read *events)
{
	const int status = resource->users ? decline_busy(resource) : release(resource, events);

	if (status)
		return status;
	events->asynchronous = ucontext_withdraw_events(resource->context, resource->user_handle,
							resource->events_sent);
	resource_free(resource);
	return 0;
}

/* One queue pair that a stopped poster holds does not keep the others alive. */
static int destroy_all(struct list *resources)
{
	list_for_each(resource, resources, struct resource, link) {
		struct events_read events;

		if (resource->kind == RESOURCE_QP && resource->users)
			mcast_detach_all((struct qp_record *)resource);
		resource->events_sent = 0; /* nobody is left to read them */
		resource_destroy(resource, &events);
	}
	return list_empty(resources) ? 0 : -EINPROGRESS;
}

int ucontext_close(struct ucontext *context)
{
	if (xrc_close_targets(context))
		return -EINPROGRESS;
	for (int kind = 0; kind < RESOURCE_KINDS; kind++)
		if (destroy_all(&context->resources[kind]))
			return -EINPROGRESS;
	xrc_close_domains(context);
	device_memory_free_all(context);
	qpn_block_release_all(context);
	list_for_each(channel, &context->channels, struct channel, link)
		channel_close(channel);
	event_queue_consume(context);
	if (context->extension)
		context->extension->destroy(context->extension);
	if (ucontext_has_program(context))
		event_pipe_close(&context->events);
	gathering_end(context);
	list_remove(&context->link);
	free(context);
	return 0;
}
