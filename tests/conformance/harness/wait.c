#include "harness/wait.h"

#include <poll.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

enum {
	YIELD_FOR_NS = 200000,
	NAP_US = 100
};

int patience_ms = PATIENCE_MS;

int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

void sleep_ms(int duration_ms)
{
	poll(NULL, 0, duration_ms);
}

bool readable_within(int fd, int limit_ms)
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };

	return poll(&watch, 1, limit_ms) == 1;
}

struct wait wait_start(int limit_ms)
{
	return (struct wait){ now_ns(), (int64_t)limit_ms * NS_PER_MS };
}

bool wait_again(const struct wait *wait)
{
	int64_t elapsed_ns = now_ns() - wait->start_ns;

	if (elapsed_ns < YIELD_FOR_NS)
		sched_yield();
	else
		usleep(NAP_US);
	return elapsed_ns < wait->limit_ns;
}
