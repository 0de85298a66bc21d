/* core/refusal.h: a check says why it refuses a command, for whoever reports the failure. */
#pragma once

#include "core/registry.h"

#include <errno.h>

/* Keeps the cause and remedy in the registry's `refusal`, and returns -code. */
#define decline(device, code, ...) fail(&(device)->registry->refusal, code, __VA_ARGS__)

/* Returns 0, or declines with EINVAL. */
static inline int check_range(const struct device *device, const char *name, uint64_t value,
			      uint64_t least, uint64_t most)
{
	if (value >= least && value <= most)
		return 0;
	return decline(device, EINVAL,
		       "%s is %ju, but the device allows %ju to %ju; choose a value in that range",
		       name, (uintmax_t)value, (uintmax_t)least, (uintmax_t)most);
}

static inline int check_port(const struct device *device, uint64_t port)
{
	return check_range(device, "port_num", port, 1, device->identity.port_count);
}

/* For a limit that programs can learn only by trying, so that passing it is no mistake. */
static inline int decline_probe(const struct device *device, int code)
{
	device->registry->refusal = (struct error){ .code = code };
	return -code;
}
