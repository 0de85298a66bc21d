#include "providers/driver_private_rings.h"

#include "base/scheduling.h"
#include "core/registry.h"
#include "core/ucontext.h"

#include <errno.h>
#include <stdlib.h>

/* Only a parent is told of a stop, so we have to ask. */
#define INTERVAL_NS (30 * NS_PER_MS)
#define INTERVAL_PER_CONTEXT_NS NS_PER_MS /* so that asking costs little however many there are */
#define INTERVAL_PER_QP_NS (200 * NS_PER_US)

static bool is_stopped(int32_t pid)
{
	struct thread_status status;

	return scheduling_read_status(pid, pid, &status) &&
	       (status.state == 'T' || status.state == 't');
}

static void look(struct timer *timer)
{
	const struct ucontext *context = container_of(timer, struct polled_context, timer)->context;
	const struct list *qps = &context->resources[RESOURCE_QP];
	struct registry *registry = context->device->registry;
	uint64_t interval_ns =
		MAX(INTERVAL_NS, registry->polled_contexts * INTERVAL_PER_CONTEXT_NS);

	hca_show_time(context->device->hca, registry_read_clock_ns(registry));
	if (!list_empty(qps) && is_stopped(context->pid)) {
		list_for_each(qp, qps, struct resource, link) {
			resource_schedule(qp);
			interval_ns += INTERVAL_PER_QP_NS;
		}
	}
	timer_arm_poll(&registry->loop->timers, timer, interval_ns);
}

static void destroy(struct context_extension *extension)
{
	struct polled_context *own = container_of(extension, struct polled_context, extension);
	struct registry *registry = own->context->device->registry;

	timer_cancel(&registry->loop->timers, &own->timer);
	registry->polled_contexts--;
	if (own->end)
		own->end(own);
	free(own);
}

void *polled_context_create(struct ucontext *context, size_t bytes)
{
	struct polled_context *own = calloc(1, bytes);

	if (!own)
		return NULL;
	*own = (struct polled_context){ .extension.destroy = destroy, .context = context };
	timer_init(&own->timer, look);
	timer_arm_after(&context->device->registry->loop->timers, &own->timer, INTERVAL_NS);
	context->device->registry->polled_contexts++;
	context->extension = &own->extension;
	return own;
}

int private_address_check(const struct udata *udata, const char *what, uint64_t address,
			  uint64_t alignment)
{
	const struct device *device = udata->context->device;
	const struct queue queue = { .place.process = udata->call->process };
	uint32_t word;

	if (address % alignment)
		return decline(device, EINVAL,
			       "the provider's %s at %#jx is not aligned to %ju bytes; use the "
			       "stock provider",
			       what, (uintmax_t)address, (uintmax_t)alignment);

	const enum copy_result result = private_ring_read(&queue, &device->registry->view.executor,
							  address, &word, sizeof(word));

	if (result == COPY_DONE || result == COPY_BUSY)
		return 0;
	return decline(device, EFAULT,
		       "the provider's %s at %#jx cannot be read; use the stock provider", what,
		       (uintmax_t)address);
}

int private_ring_check(const struct udata *udata, const struct ring_place *place,
		       uint64_t alignment)
{
	return private_address_check(udata, "ring", place->entries, alignment)
		       ?: private_address_check(udata, "record doorbell", place->doorbell,
						sizeof(uint32_t));
}

static uint64_t ring_pages(const struct queue *queue)
{
	return queue && queue->place.process &&
			       (queue->place.doorbell ||
				(queue->role == QUEUE_RECV && queue->place.extension))
		       ? memlock_pages(queue->place.entries, queue->bytes)
		       : 0;
}

int private_rings_pin(struct udata *udata, const struct resource *made, const struct queue *first,
		      const struct queue *second, uint64_t further_pages)
{
	struct resource *resource = resource_find(udata->context, made->kind, made->number);
	const uint64_t doorbells[2] = { first->place.doorbell,
					second ? second->place.doorbell : 0 };
	const int status = memlock_charge_rings(
		resource, call_pinner(udata->call),
		ring_pages(first) + ring_pages(second) + further_pages, doorbells);

	if (status)
		resource_destroy(resource, &(struct events_read){ 0 });
	return status;
}
