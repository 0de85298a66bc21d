/* base/clock.h: the host's monotonic time, and how to back off while waiting. Protocol code takes
 * its time from the fabric's timers. */
#pragma once

#include "base/util.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define PS_PER_NS UINT64_C(1000)
#define PS_PER_US UINT64_C(1000000)
#define PS_PER_MS UINT64_C(1000000000)
#define US_PER_S 1000000
#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define TIME_NEVER UINT64_MAX

static inline uint64_t timespec_to_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

/* Set on a timed fabric, where libc's clocks show simulated time or may trap. */
extern bool clock_is_interposed;

/* Reads by a system call, which no interposer and no trap can reach. */
uint64_t clock_trap_ns(clockid_t clock);

static inline uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now;

	if (unlikely(clock_is_interposed))
		return clock_trap_ns(clock);
	clock_gettime(clock, &now);
	return timespec_to_ns(now);
}

static inline uint64_t clock_now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

/* The time of the kernel's last tick, which is far cheaper to read. */
static inline uint64_t clock_tick_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC_COARSE);
}

/* A delay of TIME_NEVER never ends. */
static inline uint64_t time_after(uint64_t now_ns, uint64_t delay_ns)
{
	return delay_ns == TIME_NEVER ? TIME_NEVER : now_ns + delay_ns;
}

static inline struct timespec timespec_from_ns(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}

static inline struct timeval timeval_from_ns(uint64_t ns)
{
	return (struct timeval){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S / NS_PER_US) };
}

/* How long to wait before looking, or trying, again. */

#define BACKOFF_SPIN_NS (100 * NS_PER_US)
#define BACKOFF_SHORTEST_NS (10 * NS_PER_US)
#define BACKOFF_HELPED_NS NS_PER_MS /* the shortest while hooks ring the doorbells */
#define BACKOFF_LONGEST_NS (16 * NS_PER_MS)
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

/* Learns whether a brief spin pays. After each in vain, ever more waits sleep at once. */

#define SPIN_MOST_RESTS 64

struct spin_record {
	uint8_t rests, rests_left;
};

/* Ask once for each wait. */
static inline bool spin_is_worthwhile(struct spin_record *record)
{
	if (!record->rests_left)
		return true;
	record->rests_left--;
	return false;
}

static inline void spin_note_outcome(struct spin_record *record, bool has_paid)
{
	record->rests_left = has_paid ? 0 : record->rests;
	record->rests = (uint8_t)(has_paid ? record->rests / 2U
					   : backoff_double(record->rests, 1, SPIN_MOST_RESTS));
}
