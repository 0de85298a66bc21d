/* uapi/counter_names.h: a port's counters under the kernel's names and in its units. */
#pragma once

#include "core/device.h"

struct named_counter {
	const char *name;
	enum {
		READ_COUNTER,
		READ_WORDS, /* a counter of bytes, in fours */
		READ_HW_COUNTER
	} how;
	uint32_t index;
	uint8_t bits; /* it sticks at the most that they hold; 0 for all 64 */
};

struct counter_set {
	const struct named_counter *counters;
	uint32_t count;
};

/* Those of the specification, and those that the kernel leaves to the driver. */
extern const struct counter_set standard_counters, driver_counters;

/* As of the last device_update_counters. */
uint64_t counter_read(const struct named_counter *counter, const struct device *device,
		      uint8_t port);
