#include "providers/usnic/rings.h"

#include <endian.h>
#include <unistd.h>

#define USNIC_LENGTH_MASK 0x3fff
#define USNIC_GOOD_UDP 0xab /* IPv4 and UDP, with both checksums and the FCS right */

static_assert(sizeof(struct usnic_ring_state) <= 4096, "it lies in one page");

/* One side of a queue pair, while an executor works on it. */
struct ring {
	struct executor *executor;
	struct qp *qp;
	enum queue_role role;
	struct usnic_ring_state *state;
	const struct usnic_ring_registers *registers;
	uint32_t kept_keys; /* that the executor held before */
	bool is_busy;
	/* A walk over the posted descriptors. `next` and `end` are PSNs. */
	uint32_t mask, next, end;
	struct usnic_descriptor descriptor; /* the one before `next` */
};

static uint32_t *psn_of(struct qp *qp, enum queue_role role)
{
	return role == QUEUE_SEND ? &qp->sender.psn : &qp->receiver.psn;
}

static struct pending_completion *pending_of(struct qp *qp, enum queue_role role)
{
	return role == QUEUE_SEND ? &qp->sender.pending : &qp->receiver.pending;
}

static void *registers_at(struct view *view, uint64_t offset)
{
	return offset ? arena_ring(&view->arena, offset) : NULL;
}

/* False if the ring cannot be used. */
static bool ring_open(struct ring *ring, struct executor *executor, struct qp *qp,
		      enum queue_role role)
{
	*ring = (struct ring){
		.executor = executor,
		.qp = qp,
		.role = role,
		.state = usnic_state(executor, qp, role),
		.registers = registers_at(executor->view, usnic_queue(qp, role)->place.doorbell),
		.kept_keys = executor->key_count,
	};
	ring->is_busy = !ring->state || !ring->registers;
	return !ring->is_busy && !ring->state->is_halted;
}

static enum usnic_outcome ring_close(const struct ring *ring, bool is_done)
{
	executor_drop_keys(ring->executor, ring->kept_keys);
	if (ring->is_busy || executor_is_fenced(ring->executor))
		return USNIC_BUSY;
	return is_done ? USNIC_DONE : USNIC_EMPTY;
}

/* Returns false. A poster leaves the fault for the service to find. */
static RARE bool halt(struct ring *ring, const char *cause, uint64_t value)
{
	struct view *view = ring->executor->view;

	if (!view->steps) {
		ring->is_busy = true;
		return false;
	}
	ring->state->is_halted = true;
	ring->qp->errors++;
	explain_finding(
		view, FINDING_BAD_REQUEST, qp_subject(view, ring->qp),
		"the %s queue has stopped at descriptor %u: %s 0x%jx; correct that, and open a new "
		"endpoint",
		ring->role == QUEUE_SEND ? "send" : "receive",
		*psn_of(ring->qp, ring->role) & (ring->registers->size - 1), cause,
		(uintmax_t)value);
	return false;
}

static bool halt_at_buffer(struct ring *ring, uint64_t address)
{
	return halt(ring, "no registered region (fi_mr_reg) holds all of the buffer at", address);
}

static bool check_size(struct ring *ring, uint32_t size, uint32_t most)
{
	return (size >= 2 && size <= most && !(size & (size - 1))) ||
	       halt(ring, "a ring's size must be a power of two within the limit, but is", size);
}

/* Descriptors have addresses and no keys. As behind an IOMMU, they reach any page that a region of
 * the protection domain touches. */

/* Returns how many bytes the region has from `address` on. It is held unless that is 0. */
static uint64_t hold_region(struct ring *ring, const struct key_user *user, uint64_t address,
			    const struct key_entry **region)
{
	struct view *view = ring->executor->view;
	struct usnic_ring_state *state = ring->state;

	for (size_t i = 0; i < ARRAY_SIZE(state->keys) && state->keys[i]; i++) {
		*region = key_find(view, user->hca, state->keys[i]);
		if (*region && key_reach_by_page(*region, user, address)) {
			executor_hold_key(ring->executor, arena_ref(&view->arena, *region));
			return key_reach_by_page(*region, user, address);
		}
	}
	*region = view->steps ? view->steps->find_region(view, ring->qp, user, address) : NULL;
	if (!*region)
		return 0;
	state->keys[state->next_key++ % ARRAY_SIZE(state->keys)] = (*region)->key;
	return key_reach_by_page(*region, user, address);
}

/* The guardian cannot look for a region. It touches only the rings, by their addresses. */
static RARE bool translate_as_guardian(const struct ring *ring, uint64_t address, uint32_t length,
				       struct spans *spans)
{
	const struct root *root = ring->executor->view->root;

	for (const struct export_entry *entry = root->exports + root->export_end;
	     entry-- > root->exports;) {
		if (entry->id && entry->guard && entry->pid == ring->qp->pid) {
			spans->at[spans->count++] =
				(struct span){ NULL, address, length, entry->id };
			return true;
		}
	}
	return false;
}

/* Appends a buffer to `spans`. */
static bool translate(struct ring *ring, uint64_t address, uint32_t length, uint32_t access,
		      struct spans *spans)
{
	struct view *view = ring->executor->view;
	const struct key_user user = qp_key_user(view, ring->qp, access);

	if (unlikely(view->steps && view->root->is_abandoned))
		return translate_as_guardian(ring, address, length, spans);
	for (uint64_t at = address; length;) {
		if (spans->count == SPANS_MAX)
			return halt(ring, "a frame lies in too many pieces, from the buffer at",
				    at);

		const struct key_entry *region;
		const uint64_t reach = hold_region(ring, &user, at, &region);
		const uint32_t part = (uint32_t)MIN(length, reach);

		if (!part)
			return halt_at_buffer(ring, address);
		spans->at[spans->count++] = key_span(
			region, access, region->range.iova + (at - region->range.address), part);
		at += part;
		length -= part;
	}
	return true;
}

/* Copies between `ours` and the program's spans: to those if there is an `access`. */
static bool transfer(struct ring *ring, const struct spans *theirs, struct span ours,
		     uint32_t access, enum copy_order order)
{
	const enum copy_result result =
		access ? memory_copy(ring->executor, theirs->at, &ours, ours.length, order)
		       : memory_copy(ring->executor, &ours, theirs->at, ours.length, order);

	if (unlikely(result == COPY_SOURCE_FAULT || result == COPY_TARGET_FAULT))
		return halt_at_buffer(ring, theirs->at->address);
	ring->is_busy |= result == COPY_BUSY;
	return result == COPY_DONE;
}

/* The same for entries of a ring, which its owner touches directly, as its provider does. */
static bool transfer_entries(struct ring *ring, uint64_t address, struct span ours, uint32_t access)
{
	struct executor *executor = ring->executor;
	struct spans *theirs = &journal_scratch(executor->journal)->target;
	const uint32_t kept_keys = executor->key_count;

	theirs->count = 0;
	if (!translate(ring, address, ours.length, access, theirs))
		return false;
	for (struct span *span = theirs->at; span < theirs->at + theirs->count; span++)
		if (span->process == executor->view->self)
			span->process = 0;

	/* A completion's color is its last byte. */
	const bool is_done =
		transfer(ring, theirs, ours, access, access ? COPY_TAIL_LAST : COPY_ANY_ORDER);

	executor_drop_keys(executor, kept_keys);
	return is_done;
}

static bool walk_begin(struct ring *ring)
{
	const uint32_t size = ring->registers->size;

	if (!check_size(ring, size, USNIC_RING_MAX))
		return false;
	ring->mask = size - 1;
	ring->next = *psn_of(ring->qp, ring->role);
	ring->end = ring->next + ((ring->registers->posted_index - ring->next) & ring->mask);
	return ring->next != ring->end;
}

/* It stays within one page, so that it faults only if the walk's next descriptor would. */
static bool fetch(struct ring *ring)
{
	struct usnic_ring_state *state = ring->state;
	const uint32_t index = ring->next & ring->mask, page = (uint32_t)getpagesize();
	const uint64_t address = ring->registers->base + (uint64_t)index * USNIC_DESCRIPTOR_BYTES;
	const uint32_t in_page = (page - (uint32_t)(address % page)) / USNIC_DESCRIPTOR_BYTES;
	const uint32_t posted = MIN(ring->end - ring->next, ring->mask + 1 - index);
	const uint32_t count =
		MAX(MIN(MIN(posted, in_page), (uint32_t)ARRAY_SIZE(state->fetched)), 1U);

	executor_set(ring->executor, state->fetched_count, 0);
	if (!transfer_entries(ring, address,
			      span_of_own(state->fetched, count * USNIC_DESCRIPTOR_BYTES), 0))
		return false;
	executor_set(ring->executor, state->fetched_psn, ring->next);
	return executor_publish(ring->executor, state->fetched_count, count);
}

static bool walk_step(struct ring *ring)
{
	const struct usnic_ring_state *state = ring->state;

	if (ring->next == ring->end ||
	    (ring->next - state->fetched_psn >= state->fetched_count && !fetch(ring)))
		return false;
	ring->descriptor =
		state->fetched[(ring->next++ - state->fetched_psn) % ARRAY_SIZE(state->fetched)];
	return true;
}

/* A completion names the last descriptor that it returns. */
static void walk_end(const struct ring *ring, struct usnic_step *step, uint32_t length,
		     enum ibv_wc_status status)
{
	const struct ibv_wc wc = { .wr_id = (ring->next - 1) & ring->mask,
				   .status = status,
				   .opcode = ring->role == QUEUE_SEND ? IBV_WC_SEND : IBV_WC_RECV,
				   .byte_len = length,
				   .qp_num = ring->qp->number };

	*step = (struct usnic_step){ ring->next, length,
				     ring->role == QUEUE_RECV || le16toh(ring->descriptor.flags) &
									 USNIC_SEND_SIGNALLED };
	if (step->completes)
		executor_copy(ring->executor, &pending_of(ring->qp, ring->role)->wc, &wc,
			      sizeof(wc));
}

bool usnic_has_sends(struct view *view, const struct qp *qp)
{
	const struct usnic_ring_registers *registers =
		registers_at(view, qp->sender.queue.place.doorbell);

	return registers && registers->enable &&
	       (registers->posted_index - qp->sender.psn) & (registers->size - 1) &
		       (USNIC_RING_MAX - 1);
}

static bool gather(struct ring *ring, uint8_t *frame, uint32_t room, struct usnic_step *step)
{
	struct spans *pieces = &journal_scratch(ring->executor->journal)->data;
	uint32_t length = 0;

	pieces->count = 0;
	do {
		if (!walk_step(ring))
			return false;

		const uint32_t part = le16toh(ring->descriptor.length) & USNIC_LENGTH_MASK;

		length += part;
		if (part && length <= room &&
		    !translate(ring, le64toh(ring->descriptor.address), part, 0, pieces))
			return false;
	} while (!(le16toh(ring->descriptor.flags) & USNIC_SEND_ENDS_PACKET));
	if (length <= room &&
	    !transfer(ring, pieces, span_of_own(frame, length), 0, COPY_ANY_ORDER))
		return false;
	walk_end(ring, step, length, IBV_WC_SUCCESS);
	return true;
}

enum usnic_outcome usnic_read_frame(struct executor *executor, struct qp *qp, uint8_t *frame,
				    uint32_t room, struct usnic_step *step)
{
	struct ring ring;
	const bool is_done = ring_open(&ring, executor, qp, QUEUE_SEND) && walk_begin(&ring) &&
			     gather(&ring, frame, room, step);

	return ring_close(&ring, is_done);
}

/* A frame takes all the buffers of one packet, also those that it does not fill. */
static bool scatter(struct ring *ring, const uint8_t *frame, uint32_t length,
		    struct usnic_step *step)
{
	struct spans *pieces = &journal_scratch(ring->executor->journal)->data;
	uint32_t placed = 0;

	pieces->count = 0;
	for (bool is_first = true; ring->next != ring->end; is_first = false) {
		if (!walk_step(ring))
			return false;

		const uint32_t word = le16toh(ring->descriptor.length);
		const uint32_t part = MIN(length - placed, word & USNIC_LENGTH_MASK);

		if (!is_first && !(word & USNIC_RECV_CONTINUES)) {
			ring->next--;
			break;
		}
		if (part && !translate(ring, le64toh(ring->descriptor.address), part,
				       IBV_ACCESS_LOCAL_WRITE, pieces))
			return false;
		placed += part;
	}
	if (!transfer(ring, pieces, span_of_own(frame, placed), IBV_ACCESS_LOCAL_WRITE,
		      COPY_ANY_ORDER))
		return false;
	walk_end(ring, step, length,
		 frame && placed == length ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR);
	return true;
}

enum usnic_outcome usnic_place_frame(struct executor *executor, struct qp *qp, const uint8_t *frame,
				     uint32_t length, struct usnic_step *step)
{
	struct ring ring;
	const bool is_done = ring_open(&ring, executor, qp, QUEUE_RECV) && ring.registers->enable &&
			     walk_begin(&ring) && scatter(&ring, frame, length, step);

	return ring_close(&ring, is_done);
}

void usnic_take_step(struct view *view, struct qp *qp, enum queue_role role,
		     const struct usnic_step *step)
{
	*psn_of(qp, role) = step->psn;
	if (!step->completes)
		return;
	stage_set(&view->executor, &pending_of(qp, role)->stage, PHASE_COMPLETED);
	(role == QUEUE_SEND ? sender_settle : receiver_settle)(&view->executor, qp);
}

/* The card reports a truncated frame with no length and no good checksum. */
static struct usnic_completion entry_for(const struct ibv_wc *wc)
{
	if (wc->opcode == IBV_WC_SEND)
		return (struct usnic_completion){ .index = htole16((uint16_t)wc->wr_id),
						  .type_and_color = USNIC_COMPLETED_SEND };
	return (struct usnic_completion){
		.index = htole16((uint16_t)wc->wr_id | USNIC_WHOLE_PACKET),
		.bytes = htole16(wc->status ? USNIC_BYTES_TRUNCATED : (uint16_t)wc->byte_len),
		.checks = wc->status ? 0 : USNIC_GOOD_UDP,
		.type_and_color = USNIC_COMPLETED_RECV,
	};
}

/* The registers say where the first entry goes, and `index` counts from there. So the same index
 * gives the same bytes again. */
static bool append(struct ring *ring, uint32_t index, const struct ibv_wc *wc)
{
	const struct ring_place *place = &usnic_queue(ring->qp, ring->role)->place;
	const struct usnic_cq_registers *cq = registers_at(ring->executor->view, place->entries);
	const uint32_t size = cq ? cq->size : 0;

	if (!check_size(ring, size, USNIC_CQ_MAX))
		return false;

	const uint32_t position = (cq->tail & (size - 1)) + index;
	const bool color = (cq->tail_color & 1) != ((position & size) != 0);
	struct usnic_completion entry = entry_for(wc);

	entry.queue = htole16((uint16_t)place->extension);
	entry.type_and_color |= (uint8_t)(color << USNIC_COLOR_SHIFT);
	return transfer_entries(ring, cq->base + (uint64_t)(position & (size - 1)) * sizeof(entry),
				span_of_own(&entry, sizeof(entry)), IBV_ACCESS_LOCAL_WRITE);
}

/* A ring that has halted, or whose program has gone, loses the completion. */
bool usnic_write_completion(struct executor *executor, const struct queue *queue,
			    void *unused UNUSED, uint32_t index, const struct ibv_wc *wc,
			    uint64_t time_ns UNUSED)
{
	struct view *view = executor->view;
	const struct cq *cq = container_of(queue, const struct cq, guarded.queue);
	struct qp *qp =
		qp_find(view, view_hca(view, cq->service_flags.service_request.device), wc->qp_num);
	struct ring ring;

	if (unlikely(!qp))
		return true;

	const bool is_done = ring_open(&ring, executor, qp,
				       wc->opcode == IBV_WC_SEND ? QUEUE_SEND : QUEUE_RECV) &&
			     append(&ring, index, wc);

	return ring_close(&ring, is_done) != USNIC_BUSY;
}
