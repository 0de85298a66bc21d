/* datapath/tap.h: the ring in which an executor tells the service of the packets that it has
 * carried, for captures and fault rules. Each journal has its own. The step that ends a request
 * also adds its record, so a poster that is stopped or killed loses none, and holds nobody up. */
#pragma once

#include "datapath/clearance.h"

#define TAP_BYTES (UINT32_C(2) << 20)
#define TAP_ALIGNMENT 32
/* They lie below all other rings, and take memory only while they are in use. */
#define TAPS_START ARENA_CONTEXT_BYTES
#define TAPS_END (TAPS_START + (uint64_t)JOURNAL_SLOTS * TAP_BYTES)

/* One message. Its packets follow if it is captured, requests first, and then their payloads. */
struct tap_record {
	alignas(TAP_ALIGNMENT) uint64_t time_ns; /* of day, from before any byte of it arrived */
	uint32_t bytes;	    /* with all that follows; 0 if the next record is at the ring's start */
	uint32_t clearance; /* its number, or 0 */
	uint64_t used[USES]; /* of that clearance, with this message */
	struct outline outline;
	/* These two say who has sent each side. */
	uint16_t devices[OUTLINE_SIDES];
	uint8_t ports[OUTLINE_SIDES];
	bool is_captured;
};

static inline uint64_t tap_offset(uint32_t slot)
{
	return TAPS_START + (uint64_t)slot * TAP_BYTES;
}

static inline struct tap_record *tap_record_at(uint8_t *ring, uint64_t position)
{
	return (struct tap_record *)(ring + position % TAP_BYTES);
}

static inline uint32_t outline_packets(const struct outline *outline)
{
	return outline->sides[USE_REQUESTS].count + outline->sides[USE_RESPONSES].count;
}

static inline struct packet *tap_record_packets(struct tap_record *record)
{
	return (struct packet *)(record + 1);
}

/* Makes room for a record of that size, which the step's exchange_commit will add. NULL if the ring
 * is full. It sets `time_ns` and `bytes`. */
struct tap_record *tap_reserve(struct executor *executor, uint32_t bytes);

/* The reserved record has its request packets, with their payloads. A program can answer a write or
 * an atomic before the step has ended, so the service may capture those as soon as that lands. */
static inline void tap_show_requests(struct executor *executor)
{
	struct journal *journal = executor->journal;

	atomic_store_explicit(&journal->tap.ready_step,
			      atomic_load_explicit(&journal->steps, memory_order_relaxed),
			      memory_order_release);
}
