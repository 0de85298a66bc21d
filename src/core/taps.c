#include "core/taps.h"

#include "core/qp.h"
#include "core/registry.h"

#include <fcntl.h>
#include <stdlib.h>

/* Each look displaces a program that spins, and a ring lasts for several of these. */
#define FIRST_PERIOD_NS NS_PER_MS
#define LAST_PERIOD_NS (64 * NS_PER_MS)
#define TRIM_RETRY_NS NS_PER_S
#define BUSY_BYTES (TAP_BYTES / 4)

/* A tap that has records, or a copy of the record of a step that is under way. */
struct reader {
	struct tap *tap;
	uint8_t *ring;
	uint64_t position, head;
	bool is_copy;
	uint32_t step; /* of a copy */
};

static struct tap_record *next_record(struct reader *reader)
{
	if (!tap_record_at(reader->ring, reader->position)->bytes)
		reader->position = align_up(reader->position + 1, TAP_BYTES);
	return tap_record_at(reader->ring, reader->position);
}

/* Returns whether the capture has the request packets already. Their sender keeps the note, since
 * another executor may take the step again. */
static bool note_requests(struct registry *registry, struct tap_record *record, bool is_early)
{
	const struct packet *first = tap_record_packets(record);
	struct qp_record *sender =
		qp_record_find(registry->devices[record->devices[USE_REQUESTS]], first->source_qpn);

	if (!sender)
		return false;

	const bool has_them = sender->is_captured_early && sender->captured_psn == first->psn;

	sender->is_captured_early = is_early;
	sender->captured_psn = first->psn;
	return has_them;
}

/* A step that is under way has no responses yet. */
static void capture(struct registry *registry, struct tap_record *record, uint64_t time_ns,
		    bool is_early)
{
	const bool is_due[OUTLINE_SIDES] = { !note_requests(registry, record, is_early),
					     !is_early };
	const struct packet *next = tap_record_packets(record);
	const uint8_t *payload = (const uint8_t *)(next + outline_packets(&record->outline));

	for (enum use side = 0; side < OUTLINE_SIDES; side++) {
		for (uint32_t i = 0; i < record->outline.sides[side].count; i++) {
			struct packet packet = *next++;

			packet.payload = payload;
			if (is_due[side])
				registry->hooks.capture_carried(
					registry->devices[record->devices[side]],
					record->ports[side], &packet, time_ns);
			payload += packet.payload_bytes;
		}
	}
}

/* Whether a program may have seen a write or an atomic that the capture has yet to get. */
static bool is_landing(const struct journal *journal, uint32_t step)
{
	return step != journal->tap.shown_step && step == journal->steps &&
	       journal->landing.kind != LANDING_NONE &&
	       journal->exchange.tap_head != journal->tap.head;
}

static bool has_news(const struct journal *journal)
{
	return is_landing(journal, journal->tap.ready_step) ||
	       journal->tap.head != journal->tap.tail;
}

static bool any_has_news(const struct root *root)
{
	/* The flags count, so they are never 0 again once a tap has been used. */
	const uint32_t end = atomic_load(&root->tap_flags.bits) ? root->journal_end : 0;

	for (uint32_t slot = 0; slot < end; slot++)
		if (has_news(&root->journals[slot]))
			return true;
	return false;
}

/* Copies the record of a step that is landing, and reads the head of `whole`. A step that ends
 * meanwhile gives no copy, since its record is in the ring if it counts. */
static bool copy_landing(const struct journal *journal, struct reader *whole, struct reader *copy)
{
	const uint32_t step = journal->tap.ready_step;
	struct reader beyond = { .ring = whole->ring, .position = journal->tap.head };
	const uint64_t head = beyond.position;

	*copy = (struct reader){ whole->tap, .is_copy = true, .step = step };
	if (is_landing(journal, step)) {
		const struct tap_record *record = next_record(&beyond);

		copy->head = MIN(record->bytes, TAP_BYTES - beyond.position % TAP_BYTES);
		copy->ring = aligned_alloc(TAP_ALIGNMENT, align_up(copy->head, TAP_ALIGNMENT));
		if (copy->ring)
			memcpy(copy->ring, record, copy->head);
		atomic_thread_fence(memory_order_acquire);
	}

	const bool is_whole = copy->ring && step == journal->steps;

	whole->head = journal->tap.head;
	if (is_whole && whole->head == head)
		return true;
	free(copy->ring);
	return false;
}

static uint32_t open_readers(struct view *view, struct reader *readers)
{
	uint32_t count = 0;

	for (uint32_t slot = 0; slot < view->root->journal_end; slot++) {
		struct journal *journal = &view->root->journals[slot];
		uint8_t *ring =
			has_news(journal) ? arena_ring(&view->arena, tap_offset(slot)) : NULL;
		struct reader whole = { &journal->tap, ring, .position = journal->tap.tail };

		if (!ring)
			continue;
		count += copy_landing(journal, &whole, &readers[count]);
		if (whole.position != whole.head)
			readers[count++] = whole;
	}
	return count;
}

static struct reader *find_earliest(struct reader *readers, uint32_t count)
{
	struct reader *earliest = readers;

	for (struct reader *reader = readers + 1; reader < readers + count; reader++)
		if (next_record(reader)->time_ns < next_record(earliest)->time_ns)
			earliest = reader;
	return earliest;
}

static void pass_record(struct registry *registry, struct reader *reader, uint64_t latest_ns)
{
	struct tap_record *record = next_record(reader);

	if (record->is_captured)
		capture(registry, record, MIN(record->time_ns, latest_ns), reader->is_copy);
	if (reader->is_copy)
		reader->tap->shown_step = reader->step;
	else if (record->clearance && registry->taps.hooks)
		registry->taps.hooks->count(registry, record);
	reader->position += record->bytes;
}

static void close_reader(const struct reader *reader)
{
	if (reader->is_copy)
		free(reader->ring);
	else
		atomic_store(&reader->tap->tail, reader->position);
}

/* Passes records on in the order of their times, and returns their size. One that is added while
 * we look is left, since we may have missed the one before it. A time from beyond that is from a
 * program whose clock is faked. */
static uint64_t pass_on(struct registry *registry)
{
	const uint64_t began_ns = clock_read_ns(CLOCK_REALTIME);
	struct reader readers[2 * JOURNAL_SLOTS];
	uint32_t count = open_readers(&registry->view, readers);
	const uint64_t looked_ns = clock_read_ns(CLOCK_REALTIME);
	uint64_t bytes = 0;

	while (count) {
		struct reader *reader = find_earliest(readers, count);
		const struct tap_record *record = next_record(reader);
		const bool is_due = record->time_ns <= began_ns || record->time_ns > looked_ns;

		if (is_due) {
			bytes += record->bytes;
			pass_record(registry, reader, looked_ns);
		}
		if (!is_due || reader->position >= reader->head) {
			close_reader(reader);
			*reader = readers[--count];
		}
	}
	return bytes;
}

static uint64_t drain(struct registry *registry)
{
	struct taps *taps = &registry->taps;

	if (taps->is_draining || !any_has_news(registry->view.root))
		return 0;
	taps->is_draining = true;

	const uint64_t bytes = pass_on(registry);

	if (taps->hooks)
		taps->hooks->extend(registry);
	taps->is_draining = false;
	taps_watch(registry);
	return bytes;
}

void taps_drain(struct registry *registry)
{
	registry->taps.drained_ns = registry_now_ns(registry);
	drain(registry);
}

void taps_catch_up(struct registry *registry)
{
	if (!registry->is_timed && registry->taps.drained_ns != registry_now_ns(registry))
		taps_drain(registry);
}

bool taps_drain_view(struct view *view)
{
	taps_drain(registry_of(view));
	return true;
}

struct clearance *taps_renew_clearance(struct view *view, const struct passage *passage,
				       uint32_t slack)
{
	struct registry *registry = registry_of(view);

	taps_drain(registry);
	return registry->taps.hooks->renew(registry, passage, slack);
}

void taps_forget_qp(struct qp_record *record)
{
	struct registry *registry = resource_registry(&record->resource);

	taps_drain(registry);
	if (registry->taps.hooks)
		registry->taps.hooks->withdraw(registry, record->qp);
	record->qp->sender.clearances = 0;
	record->is_captured_early = false;
}

/* Gives an empty ring's memory back. We claim its journal meanwhile, as a poster would. Behind a
 * raised fence, a record may be committed and yet to be added. False if the ring still has some. */
static bool trim(struct view *view, uint32_t slot)
{
	struct journal *journal = &view->root->journals[slot];
	uint32_t nobody = 0;

	if (!journal->tap.takes_memory ||
	    !atomic_compare_exchange_strong(&journal->process, &nobody, view->self))
		return !journal->tap.takes_memory;
	if (!fence_is_raised(&journal->fence) && journal->tap.head == journal->tap.tail &&
	    !fallocate(view->arena.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		       (off_t)tap_offset(slot), TAP_BYTES))
		journal->tap.takes_memory = false;
	atomic_store(&journal->process, 0);
	return !journal->tap.takes_memory;
}

/* The flags are cleared one look before the last, for a poster who has just found them set. */
static void look(struct timer *timer)
{
	struct registry *registry = container_of(timer, struct registry, taps.timer);
	struct taps *taps = &registry->taps;
	struct root *root = registry->view.root;
	const uint64_t bytes = drain(registry);

	if (taps->has_traffic) {
		taps->has_traffic = false;
		timer_arm_after(&registry->loop->timers, timer,
				bytes < BUSY_BYTES ? FIRST_PERIOD_NS : 0);
	} else if (taps->period_ns < LAST_PERIOD_NS) {
		taps->period_ns *= 2;
		if (taps->period_ns == LAST_PERIOD_NS)
			service_flags_take(&root->tap_flags);
		timer_arm_after(&registry->loop->timers, timer, taps->period_ns);
	} else {
		for (uint32_t slot = 0; slot < root->journal_end; slot++)
			if (!trim(&registry->view, slot))
				timer_arm_after(&registry->loop->timers, timer, TRIM_RETRY_NS);
	}
}

void taps_watch(struct registry *registry)
{
	struct taps *taps = &registry->taps;

	if (!timer_armed(&taps->timer) || taps->period_ns != FIRST_PERIOD_NS)
		timer_arm_after(&registry->loop->timers, &taps->timer, FIRST_PERIOD_NS);
	taps->period_ns = FIRST_PERIOD_NS;
	taps->has_traffic = true;
}

void taps_start(struct registry *registry)
{
	timer_init(&registry->taps.timer, look);
	registry->view.root->tap_flags.service_request.kind = REQUEST_OF_TAPS;
}

void taps_stop(struct registry *registry)
{
	timer_cancel(&registry->loop->timers, &registry->taps.timer);
}
