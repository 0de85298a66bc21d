/* base/backoff.h: how long to wait before looking, or trying, again. */
#pragma once

#include "base/clock.h"
#include "base/util.h"

#include <stdbool.h>

#define BACKOFF_SPIN_NS (100 * NS_PER_US)
#define BACKOFF_SHORTEST_NS (10 * NS_PER_US)
#define BACKOFF_LONGEST_NS (6 * NS_PER_MS)
/* A request waits for at most this fraction of the silence before it. */
#define BACKOFF_DIVISOR 8

struct backoff {
	uint64_t last_work_ns;
	/* Only with processors to spare: one that spins loses its turn to a program that does. */
	bool may_spin;
};

/* 0 means to look again at once. */
static inline uint64_t backoff_delay_ns(struct backoff *backoff, bool worked, uint64_t now_ns)
{
	if (worked)
		backoff->last_work_ns = now_ns;

	const uint64_t silence_ns = now_ns - backoff->last_work_ns;

	if (backoff->may_spin && silence_ns < BACKOFF_SPIN_NS)
		return 0;
	return MIN(BACKOFF_SHORTEST_NS + silence_ns / BACKOFF_DIVISOR, BACKOFF_LONGEST_NS);
}

/* The next of a series of waits that starts from 0. */
static inline uint64_t backoff_double(uint64_t last_ns, uint64_t first_ns, uint64_t longest_ns)
{
	return MIN(MAX(2 * last_ns, first_ns), longest_ns);
}
