/* net/wire/lease.h: lends a rail's listening socket to threads that spin on their CQs, so that no
 * packet has to wake the service. Meanwhile the service only looks by timer whether they still
 * read it. A lease that ends badly bans the next for a while. */
#pragma once

#include "core/registry.h"
#include "datapath/wire.h"

struct wire_lease {
	struct registry *registry;
	struct inlet *inlet;
	struct watch *socket;
	/* Delivers what pollers have left in the inlet. */
	void (*take_rest)(struct watch *socket, const struct inlet *inlet);
	struct timer look;	    /* armed while the service does not read the socket */
	uint32_t streak;	    /* of batches that a thread was waiting for */
	uint64_t polled_ns;	    /* the inlet's, as of the last batch */
	uint64_t began_ns, busy_ns; /* the lease's start, and the last look that found traffic */
	uint32_t first_messages, messages; /* the inlet's at those times */
	bool is_deserted;
	uint64_t ban_ns, banned_until_ns;
};

/* The caller sets the first four fields, and the rest to zero. */
void wire_lease_init(struct wire_lease *lease);
void wire_lease_destroy(struct wire_lease *lease);

static inline bool wire_lease_is_running(const struct wire_lease *lease)
{
	return timer_armed(&lease->look);
}

/* The service has just read a batch. */
void wire_lease_consider(struct wire_lease *lease, bool had_requests);
/* A poller has left packets, or is going to sleep. */
void wire_lease_end(struct wire_lease *lease);
