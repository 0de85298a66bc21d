/* harness/wait.h: the suite's clock, and bounded waiting that leaves the CPU to the device. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	NS_PER_MS = 1000000,
	/* How long something that must happen may take; generous, for busy machines. */
	PATIENCE_MS = 10000,
	/* The same in a case that is expected to fail, which would wait all that time. */
	SHORT_PATIENCE_MS = 1000,
	/* How long to watch for something that must not happen. */
	QUIET_MS = 15,
};

/* The patience of the case that is running. */
extern int patience_ms;

struct wait {
	int64_t start_ns, limit_ns;
};

int64_t now_ns(void);
void sleep_ms(int duration_ms);
bool readable_within(int fd, int limit_ms);

struct wait wait_start(int limit_ms);
/* Pauses briefly, and says whether there is time for another try. */
bool wait_again(const struct wait *wait);
