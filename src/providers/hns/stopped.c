#include "providers/hns/stopped.h"

#include "base/scheduling.h"

#include <errno.h>
#include <stdlib.h>

/* Only a parent is told of a stop, so we have to ask. */
#define INTERVAL_NS (30 * NS_PER_MS)
#define INTERVAL_PER_WATCH_NS NS_PER_MS /* so that asking costs little however many there are */
#define INTERVAL_PER_QP_NS (200 * NS_PER_US)

struct stop_watch {
	struct context_extension extension;
	struct ucontext *context;
	struct timer timer;
};

static uint32_t watch_count;

static bool is_stopped(int32_t pid)
{
	struct thread_status status;

	return scheduling_read_status(pid, pid, &status) &&
	       (status.state == 'T' || status.state == 't');
}

static void look(struct timer *timer)
{
	const struct ucontext *context = container_of(timer, struct stop_watch, timer)->context;
	const struct list *qps = &context->resources[RESOURCE_QP];
	uint64_t interval_ns = MAX(INTERVAL_NS, watch_count * INTERVAL_PER_WATCH_NS);

	if (!list_empty(qps) && is_stopped(context->pid)) {
		list_for_each(qp, qps, struct resource, link) {
			resource_schedule(qp);
			interval_ns += INTERVAL_PER_QP_NS;
		}
	}
	timer_arm_after(&context->device->registry->loop->timers, timer, interval_ns);
}

static void destroy(struct context_extension *extension)
{
	struct stop_watch *watch = container_of(extension, struct stop_watch, extension);

	timer_cancel(&watch->context->device->registry->loop->timers, &watch->timer);
	watch_count--;
	free(watch);
}

int hns_watch_for_stops(struct ucontext *context)
{
	struct stop_watch *watch = malloc(sizeof(*watch));

	if (!watch)
		return -ENOMEM;
	*watch = (struct stop_watch){ .extension.destroy = destroy, .context = context };
	timer_init(&watch->timer, look);
	timer_arm_after(&context->device->registry->loop->timers, &watch->timer, INTERVAL_NS);
	watch_count++;
	context->extension = &watch->extension;
	return 0;
}
