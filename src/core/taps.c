#include "core/taps.h"

#include "core/registry.h"

#include <fcntl.h>

/* Each look displaces a program that spins, and a ring lasts for several of these. */
#define FIRST_PERIOD_NS NS_PER_MS
#define LAST_PERIOD_NS (64 * NS_PER_MS)
#define TRIM_RETRY_NS NS_PER_S
#define BUSY_BYTES (TAP_BYTES / 4)
/* A step that began longer ago is that of a poster who has been stopped. */
#define STEP_NS (5 * NS_PER_MS)

/* A tap that has records. */
struct reader {
	struct tap *tap;
	uint8_t *ring;
	uint64_t position, head;
};

static struct tap_record *next_record(struct reader *reader)
{
	if (!tap_record_at(reader->ring, reader->position)->bytes)
		reader->position = align_up(reader->position + 1, TAP_BYTES);
	return tap_record_at(reader->ring, reader->position);
}

static void capture(struct registry *registry, struct tap_record *record, uint64_t time_ns)
{
	const struct packet *next = tap_record_packets(record);
	const uint8_t *payload = (const uint8_t *)(next + outline_packets(&record->outline));

	for (enum use side = 0; side < OUTLINE_SIDES; side++) {
		for (uint32_t i = 0; i < record->outline.sides[side].count; i++) {
			struct packet packet = *next++;

			packet.payload = payload;
			payload += packet.payload_bytes;
			registry->hooks.capture_carried(registry->devices[record->devices[side]],
							record->ports[side], &packet, time_ns);
		}
	}
}

static bool any_has_records(const struct root *root)
{
	/* The flags count, so they are never 0 again once a tap has been used. */
	const uint32_t end = atomic_load(&root->tap_flags.bits) ? root->journal_end : 0;

	for (uint32_t slot = 0; slot < end; slot++)
		if (root->journals[slot].tap.head != root->journals[slot].tap.tail)
			return true;
	return false;
}

/* A program may answer a write before the writer has added its record. So what follows the start of
 * a step that is still under way should wait. */
static uint64_t find_horizon_ns(const struct root *root, uint64_t now_ns)
{
	uint64_t horizon_ns = now_ns;

	for (uint32_t slot = SERVICE_SLOT + 1; slot < root->journal_end; slot++) {
		const struct journal *journal = &root->journals[slot];
		const uint64_t began_ns = journal->tap.began_ns;

		if (journal->process && now_ns - began_ns < STEP_NS)
			horizon_ns = MIN(horizon_ns, began_ns);
	}
	return horizon_ns;
}

static uint32_t open_readers(struct view *view, struct reader *readers)
{
	uint32_t count = 0;

	for (uint32_t slot = 0; slot < view->root->journal_end; slot++) {
		struct tap *tap = &view->root->journals[slot].tap;
		struct reader reader = { tap, NULL, tap->tail, tap->head };

		if (reader.position != reader.head &&
		    (reader.ring = arena_ring(&view->arena, tap_offset(slot))))
			readers[count++] = reader;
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

/* Passes records on in the order of their times, and returns their size. One that is added while
 * we look is left, since we may have missed the one before it. A time from beyond that is from a
 * program whose clock is faked. */
static uint64_t pass_on(struct registry *registry, bool waits_for_steps)
{
	const struct root *root = registry->view.root;
	const uint64_t began_ns = clock_read_ns(CLOCK_REALTIME);
	const uint64_t horizon_ns = waits_for_steps ? find_horizon_ns(root, began_ns) : began_ns;
	struct reader readers[JOURNAL_SLOTS];
	uint32_t count = open_readers(&registry->view, readers);
	const uint64_t looked_ns = clock_read_ns(CLOCK_REALTIME);
	uint64_t bytes = 0;

	while (count) {
		struct reader *reader = find_earliest(readers, count);
		struct tap_record *record = next_record(reader);
		const bool is_due = record->time_ns <= horizon_ns || record->time_ns > looked_ns;

		if (is_due) {
			if (record->is_captured)
				capture(registry, record, MIN(record->time_ns, looked_ns));
			if (record->clearance && registry->taps.hooks)
				registry->taps.hooks->count(registry, record);
			reader->position += record->bytes;
			bytes += record->bytes;
		}
		if (!is_due || reader->position >= reader->head) {
			atomic_store(&reader->tap->tail, reader->position);
			*reader = readers[--count];
		}
	}
	return bytes;
}

static uint64_t drain(struct registry *registry, bool waits_for_steps)
{
	struct taps *taps = &registry->taps;

	if (taps->is_draining || !any_has_records(registry->view.root))
		return 0;
	taps->is_draining = true;

	const uint64_t bytes = pass_on(registry, waits_for_steps);

	if (taps->hooks)
		taps->hooks->extend(registry);
	taps->is_draining = false;
	taps_watch(registry);
	return bytes;
}

void taps_drain(struct registry *registry)
{
	registry->taps.drained_ns = registry_now_ns(registry);
	drain(registry, false);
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

void taps_forget_qp(struct registry *registry, struct qp *qp)
{
	if (qp->sender.clearances && registry->taps.hooks) {
		taps_drain(registry);
		registry->taps.hooks->withdraw(registry, qp);
	}
	qp->sender.clearances = 0;
}

/* Gives an empty ring's memory back. We claim its journal meanwhile, as a poster would. Behind a
 * raised fence, a record may be committed and yet to be added. False if the ring still has some. */
static bool trim(struct view *view, uint32_t slot)
{
	struct journal *journal = &view->root->journals[slot];
	uint32_t nobody = 0;

	if (!journal->tap.began_ns ||
	    !atomic_compare_exchange_strong(&journal->process, &nobody, view->self))
		return !journal->tap.began_ns;
	if (!fence_is_raised(&journal->fence) && journal->tap.head == journal->tap.tail &&
	    !fallocate(view->arena.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		       (off_t)tap_offset(slot), TAP_BYTES))
		journal->tap.began_ns = 0;
	atomic_store(&journal->process, 0);
	return !journal->tap.began_ns;
}

/* The flags are cleared one look before the last, for a poster who has just found them set. */
static void look(struct timer *timer)
{
	struct registry *registry = container_of(timer, struct registry, taps.timer);
	struct taps *taps = &registry->taps;
	struct root *root = registry->view.root;
	const uint64_t bytes = drain(registry, root->is_captured);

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
