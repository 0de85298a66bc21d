/* core/one_device.h: a device with one open context and a PD, and no queue formats. */
#pragma once

#include "core/ucontext.h"
#include "providers/adapters.h"
#include "seeded.h"

#include <unistd.h>

static struct {
	struct loop loop;
	struct registry *registry;
	struct device *device;
	struct ucontext *context;
	struct resource *pd;
	int events_fd;
} f;

static inline int set_up(void **state)
{
	(void)state;
	assert_int_equal(loop_init(&f.loop), 0);
	f.registry = registry_create(&f.loop, &(struct registry_hooks){ .adapters = adapters });
	assert_non_null(f.registry);
	f.device = device_create(f.registry, &(struct device_identity){ .port_count = 1 });
	assert_non_null(f.device);
	f.events_fd = ucontext_open(f.device, 1, getpid(), &f.context);
	assert_true(f.events_fd >= 0);
	f.pd = resource_create(f.context, RESOURCE_PD, sizeof(*f.pd), NULL);
	assert_non_null(f.pd);
	return 0;
}

static inline int tear_down(void **state)
{
	(void)state;
	assert_int_equal(ucontext_close(f.context), 0);
	close(f.events_fd);
	device_destroy(f.device);
	registry_destroy(f.registry);
	loop_destroy(&f.loop);
	return 0;
}
