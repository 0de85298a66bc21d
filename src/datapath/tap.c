#include "datapath/tap.h"

static_assert(ARENA_MAPPING_BYTES % TAP_BYTES == 0, "no ring crosses a mapping");

static bool has_room(const struct tap *tap, uint64_t end)
{
	return end - atomic_load_explicit(&tap->tail, memory_order_acquire) <= TAP_BYTES;
}

/* The ring beyond its head is the executor's own, so these stores need no fence. */
struct tap_record *tap_reserve(struct executor *executor, uint32_t bytes)
{
	struct view *view = executor->view;
	struct journal *journal = executor->journal;
	struct tap *tap = &journal->tap;
	uint8_t *ring = arena_ring(&view->arena, tap_offset(journal_slot(view, journal)));
	const uint64_t head = atomic_load_explicit(&tap->head, memory_order_relaxed);

	bytes = (uint32_t)align_up(bytes, TAP_ALIGNMENT);

	const uint64_t start =
		head % TAP_BYTES + bytes > TAP_BYTES ? align_up(head, TAP_BYTES) : head;

	if (!ring || (!has_room(tap, start + bytes) &&
		      !(SERVICE_STEP(view, drain_taps, view) && has_room(tap, start + bytes))))
		return NULL;
	atomic_store_explicit(&tap->takes_memory, true, memory_order_relaxed);
	/* The service then looks by its timer, for as long as it finds any traffic. */
	if (unlikely(!(atomic_load(&view->root->tap_flags.bits) & SERVICE_NOTIFIED)))
		service_request_post(view, &view->root->tap_flags);

	struct tap_record *record = tap_record_at(ring, start);

	/* Whoever reads an earlier step's record here can tell by the count of steps. */
	atomic_thread_fence(memory_order_release);
	tap_record_at(ring, head)->bytes = 0;
	record->time_ns = clock_read_ns(CLOCK_REALTIME);
	record->bytes = bytes;
	journal->exchange.is_tapped = true;
	journal->exchange.tap_head = start + bytes;
	return record;
}
