/* base/loop.h: a single-threaded event loop over descriptors and timers. It sleeps when idle. */
#pragma once

#include "base/timer.h"

#include <sys/epoll.h>

#define LOOP_BATCH 64

/* Embed it, and find the owner with container_of. `events` are EPOLL* bits. */
struct watch {
	int fd;
	void (*ready)(struct watch *watch, uint32_t events);
};

struct loop {
	struct timers timers;
	bool stopping; /* set it to end loop_run */
	int epoll_fd;
	struct watch alarm;
	uint64_t alarm_ns;
	struct epoll_event batch[LOOP_BATCH];
	int batch_count;
};

/* These return 0 or -errno. */
int loop_init(struct loop *loop);
int loop_add(struct loop *loop, struct watch *watch, uint32_t events);
int loop_change(struct loop *loop, struct watch *watch, uint32_t events);

/* Call it before closing the descriptor. Any callback may remove and free any watch. */
void loop_remove(struct loop *loop, struct watch *watch);
void loop_run(struct loop *loop);
void loop_destroy(struct loop *loop);
