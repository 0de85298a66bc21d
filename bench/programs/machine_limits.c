/* Time a cache line's trip between two cores, and memcpy. */
#include "bench.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum {
	BATCHES = 201,
	TRIPS_PER_BATCH = 500,
	COPIES_PER_BATCH = 10,
	MIB = 1 << 20
};

/* The main thread makes it odd and the echo thread makes it even. */
static alignas(128) _Atomic uint32_t ball;

static void pin_to(uint32_t cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	require(sched_setaffinity(0, sizeof(set), &set) == 0, "sched_setaffinity");
}

static void await_ball(uint32_t value)
{
	while (atomic_load_explicit(&ball, memory_order_acquire) != value)
		;
}

static void *echo(void *cpu)
{
	pin_to(*(const uint32_t *)cpu);
	for (uint32_t trip = 0; trip < BATCHES * TRIPS_PER_BATCH; trip++) {
		await_ball(2 * trip + 1);
		atomic_store_explicit(&ball, 2 * trip + 2, memory_order_release);
	}
	return NULL;
}

static double cache_line_one_way_ns(uint32_t other_cpu)
{
	double batches[BATCHES];
	uint32_t value = 0;
	pthread_t thread;

	errno = pthread_create(&thread, NULL, echo, &other_cpu);
	require(errno == 0, "pthread_create");
	for (size_t batch = 0; batch < BATCHES; batch++) {
		double start = now_ns();

		for (int trip = 0; trip < TRIPS_PER_BATCH; trip++, value += 2) {
			atomic_store_explicit(&ball, value + 1, memory_order_release);
			await_ball(value + 2);
		}
		batches[batch] = (now_ns() - start) / (2 * TRIPS_PER_BATCH);
	}
	pthread_join(thread, NULL);
	return median(batches, BATCHES);
}

static double copy_of_one_mib_ns(void)
{
	static alignas(4096) uint8_t source[MIB], destination[MIB];
	double batches[BATCHES];

	/* Untouched pages would all be the one zero page, which never leaves the cache. */
	memset(source, 1, MIB);
	for (size_t batch = 0; batch < BATCHES; batch++) {
		double start = now_ns();

		for (int copy = 0; copy < COPIES_PER_BATCH; copy++) {
			memcpy(destination, source, MIB);
			/* Keeps the compiler from dropping a copy that nothing reads. */
			__asm__ volatile("" : : "r"(destination), "r"(source) : "memory");
		}
		batches[batch] = (now_ns() - start) / COPIES_PER_BATCH;
	}
	return median(batches, BATCHES);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: machine_limits CPU OTHER_CPU");
	pin_to(parse_number(argv[1], 0));
	printf("cache_line_us %f\n", cache_line_one_way_ns(parse_number(argv[2], 0)) / 1e3);
	printf("memcpy_mib_per_s %f\n", 1e9 / copy_of_one_mib_ns());
	return 0;
}
