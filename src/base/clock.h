/* base/clock.h: monotonic time, the same in every process of a fabric. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define TIME_NEVER UINT64_MAX

static inline uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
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
