/* hca/lease.h: a process's bounded cache of the descriptors that the service exports.
 * Any thread may call these. */
#pragma once

#include "base/message.h"
#include "base/util.h"

#include <pthread.h>
#include <stdatomic.h>

#define LEASES_MAX_OPEN 256

struct view;

/* Which descriptor of an export is which. */
enum {
	LEASE_MEMORY = 0,    /* a process's /proc/self/mem */
	LEASE_PAGE_FILE = 1, /* its shared pages, with --share-memory */
	LEASE_PIPE = 0,	     /* a completion channel */
};

struct lease {
	_Atomic uint32_t id; /* 0 while closed */
	_Atomic uint32_t users;
	struct message_fds fds;
	_Atomic bool vm_calls_refused;
	_Atomic(uint8_t *) *windows; /* of the page file, if there is one */
};

struct leases {
	struct lease *by_index;
	pthread_mutex_t mutex; /* covers opening, closing and the fields below */
	uint32_t open_count;
	uint32_t next_victim;
	uint32_t open[LEASES_MAX_OPEN];
};

int leases_init(struct leases *leases);
void leases_destroy(struct view *view);

/* NULL if the export has gone or cannot be had just now. */
struct lease *lease_get(struct view *view, uint32_t id);

static inline void lease_put(struct lease *lease)
{
	atomic_fetch_sub_explicit(&lease->users, 1, memory_order_release);
}

/* Closes the lease that has this descriptor, if any. False while a thread is using it. */
bool leases_give_up(struct view *view, int fd);
/* Closes the leases of exports that have gone. */
void leases_sweep(struct view *view);
/* Closes every lease, used or not: for a forked child, where the users no longer exist. */
void leases_reset(struct view *view);
