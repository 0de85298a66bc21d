/* proto/service/letterbox.h: a connection's shortcut through shared memory. A message takes it only
 * while its reader is awake and looking, and otherwise goes by the socket. So neither side ever
 * waits for the other here, and the socket still tells of a death. */
#pragma once

#include "base/util.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/uio.h>

#define LETTERBOXES 256U /* further connections have only their sockets */
#define LETTERBOX_BYTES 1008U

/* One direction. Its reader opens and closes it, and its writer fills it while it is open. */
enum letterbox_slot {
	LETTERBOX_CLOSED,
	LETTERBOX_OPEN,
	LETTERBOX_FILLED,
};

/* A connection has one call at a time, so its request and its reply share the bytes. */
struct letterbox {
	alignas(CACHE_LINE) _Atomic uint32_t request_slot;
	_Atomic uint32_t reply_slot;
	/* The service writes it: a generation above the letterbox's index, or 0 while it is free.
	 */
	_Atomic uint32_t ticket;
	_Atomic uint32_t length;
	uint8_t bytes[LETTERBOX_BYTES];
};

static inline void letterbox_open(_Atomic uint32_t *slot)
{
	atomic_store(slot, LETTERBOX_OPEN);
}

static inline bool letterbox_is_filled(const _Atomic uint32_t *slot)
{
	return atomic_load(slot) == LETTERBOX_FILLED;
}

/* True if a message has come, which letterbox_take then gives. */
static inline bool letterbox_close(_Atomic uint32_t *slot)
{
	return atomic_exchange(slot, LETTERBOX_CLOSED) == LETTERBOX_FILLED;
}

/* False if the message has to go by the socket. */
bool letterbox_put(struct letterbox *letterbox, _Atomic uint32_t *slot, const struct iovec *parts,
		   size_t part_count);
/* Returns the length, or -EMSGSIZE as the socket would. */
ssize_t letterbox_take(const struct letterbox *letterbox, const struct iovec *parts,
		       size_t part_count);
