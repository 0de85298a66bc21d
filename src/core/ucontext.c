#include "core/ucontext.h"

#include "core/address.h"
#include "core/cq.h"
#include "core/group.h"
#include "core/qp.h"
#include "core/region.h"
#include "core/srq.h"
#include "core/users.h"
#include "core/xrc.h"

#include <errno.h>
#include <stdlib.h>

int ucontext_open(struct device *device, uint32_t id, int32_t pid, struct ucontext **opened)
{
	struct ucontext *context = calloc(1, sizeof(*context));
	const int fd =
		context ? event_pipe_open(&context->events, device->registry->loop) : -ENOMEM;

	if (fd < 0) {
		free(context);
		return fd;
	}
	context->device = device;
	context->id = id;
	context->pid = pid;
	for (int kind = 0; kind < RESOURCE_KINDS; kind++)
		list_init(&context->resources[kind]);
	list_init(&context->channels);
	list_init(&context->xrc_handles);
	list_init(&context->doorbell_pages);
	list_append(&device->contexts, &context->link);
	device_note_use(device);
	*opened = context;
	return fd;
}

/* Each leaves only the record itself to be freed. */
static int release(struct resource *resource, struct events_read *events)
{
	switch (resource->kind) {
	case RESOURCE_AH:
		ah_release(resource);
		return 0;
	case RESOURCE_QP:
		return qp_release((struct qp_record *)resource);
	case RESOURCE_MW:
		return window_release((struct key_record *)resource);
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
			groups_detach_all((struct qp_record *)resource);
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
	list_for_each(channel, &context->channels, struct channel, link)
		channel_close(channel);
	event_queue_consume(context);
	if (context->extension)
		context->extension->destroy(context->extension);
	event_pipe_close(&context->events);
	list_remove(&context->link);
	free(context);
	return 0;
}
