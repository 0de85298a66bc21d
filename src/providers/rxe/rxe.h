/* providers/rxe/rxe.h: the offsets that the driver offers and the program maps. */
#pragma once

#include <stdint.h>

/* The offset at which the rxe provider maps a ring only names the ring, and the library looks it
 * up. Its low bits are clear for any size of page. */
enum ring_kind {
	RING_CQ = 1,
	RING_SRQ,
	RING_SEND,
	RING_RECV
};

#define RING_KIND_SHIFT 16
#define RING_HANDLE_SHIFT 24

static inline uint64_t ring_name(enum ring_kind kind, uint32_t handle)
{
	return (uint64_t)handle << RING_HANDLE_SHIFT | (uint64_t)kind << RING_KIND_SHIFT;
}
