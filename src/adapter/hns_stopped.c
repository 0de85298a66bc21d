#include "adapter/hns_stopped.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Only a parent is told of a stop, so we have to ask. */
#define INTERVAL_NS (250 * NS_PER_MS)
#define INTERVAL_PER_QP_NS (200 * NS_PER_US)

struct stop_watch {
	struct context_extension extension;
	struct ucontext *context;
	struct timer timer;
};

static bool is_stopped(int32_t pid)
{
	char path[32], text[64] = { 0 };

	(void)snprintf(path, sizeof(path), "/proc/%d/stat", pid);

	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;

	/* It begins like "12 (name) T", and the name may hold anything. */
	const char *name_end = read(fd, text, sizeof(text) - 3) > 0 ? strrchr(text, ')') : NULL;

	close(fd);
	return name_end && (name_end[2] == 'T' || name_end[2] == 't');
}

static void look(struct timer *timer)
{
	const struct ucontext *context = container_of(timer, struct stop_watch, timer)->context;
	const struct list *qps = &context->resources[RESOURCE_QP];
	uint64_t interval_ns = INTERVAL_NS;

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
	context->extension = &watch->extension;
	return 0;
}
