/* check/inspection.c: looks at posted requests, under --check, for silent mistakes. */
#include "check/check.h"

#include "base/clock.h"
#include "base/util.h"
#include "datapath/explain.h"
#include "datapath/qp.h"
#include "datapath/request.h"

#define HOLD_NS NS_PER_MS
/* Holding every send would make programs a thousand times slower. */
#define HOLD_FIRST 64
#define HOLD_ONE_IN 251 /* a prime, so as not to fall in step with a program's loop */
#define DIGEST_CHUNK_BYTES 2048U
#define DIGEST_MAX_CHUNKS 512U

enum mistake {
	BUFFER_CHANGED,
	MEMORY_UNMAPPED,
	NOTHING_SIGNALLED,
	CQ_TOO_SMALL,
};

/* One look at a send queue, under the sender's lock. */
struct inspection {
	struct executor *executor;
	struct qp *qp;
	struct check_state *state;
	bool may_act; /* only the service warns or holds, so a poster stops there */
	uint64_t now_ns;
	void *ring;
};

/* Returns false if the warning is due, and is left to the service. */
#define WARN(look, mistake, ...)                                                                   \
	((look)->state->warned & 1U << (mistake) ||                                                \
	 ((look)->may_act &&                                                                       \
	  (explain((look)->executor->view, EXPLAIN_WARNING,                                        \
		   qp_subject((look)->executor->view, (look)->qp), __VA_ARGS__),                   \
	   (look)->state->warned |= 1U << (mistake))))

static bool uses_local_keys(const struct qp *qp, struct send_request *request)
{
	return requester_check(qp, request) == IBV_WC_SUCCESS && !request->is_inline &&
	       !operation_rules[request->remote.operation].local;
}

/* The digest of a long message covers chunks spread over it. Returns false if the data cannot be
 * read. */
static RARE bool digest_data(struct executor *executor, const struct qp *qp,
			     const struct send_request *request, uint64_t *digest)
{
	const uint64_t stride = MAX(request->length / DIGEST_MAX_CHUNKS, DIGEST_CHUNK_BYTES);

	*digest = 0;
	for (uint64_t offset = 0; offset < request->length; offset += stride) {
		const uint32_t bytes = (uint32_t)MIN(request->length - offset, DIGEST_CHUNK_BYTES);
		uint64_t words[DIGEST_CHUNK_BYTES / sizeof(uint64_t)] = { 0 };
		const struct span to = span_of_own(words, bytes);
		struct spans from = { 0 };
		const bool copied =
			requester_gather(executor, qp, request, (uint32_t)offset, bytes, &from) ==
				IBV_WC_SUCCESS &&
			memory_copy(executor, &to, from.at, bytes, COPY_ANY_ORDER) == COPY_DONE;

		executor_drop_keys(executor, 0);
		if (!copied)
			return false;
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			*digest = hash_add(*digest, words[i]);
	}
	return true;
}

static bool consider_holding(const struct inspection *look)
{
	struct executor *executor = look->executor;
	struct qp *qp = look->qp;
	struct send_request *request = &journal_scratch(executor->journal)->request;
	const uint32_t candidates = look->state->candidates + 1;
	const bool is_chosen = candidates <= HOLD_FIRST || candidates % HOLD_ONE_IN == 0;

	if (qp->sender.owner != OWNER_POSTERS || sender_has_begun(qp) || qp->sender.held_until_ns)
		return true;
	sender_read(executor->view, qp, look->ring, queue_cursor(&qp->sender.queue), request);
	if (!uses_local_keys(qp, request) || !request->length ||
	    operation_rules[request->remote.operation].rd_atomic)
		return true;
	if (is_chosen && !look->may_act)
		return false;
	executor_set(executor, look->state->candidates, candidates);
	if (is_chosen && digest_data(executor, qp, request, &look->state->digest))
		qp->sender.held_until_ns = look->now_ns + HOLD_NS;
	return true;
}

void inspect_held(struct view *view, struct qp *qp, void *ring)
{
	const struct inspection *look =
		&(struct inspection){ &view->executor, qp, check_state_of(view, qp),
				      .may_act = true };
	struct send_request request;
	uint64_t digest;

	qp->sender.held_until_ns = 0;
	sender_read(view, qp, ring, queue_cursor(&qp->sender.queue), &request);
	if (uses_local_keys(qp, &request) && digest_data(&view->executor, qp, &request, &digest) &&
	    digest != look->state->digest)
		(void)WARN(look, BUFFER_CHANGED,
			   "the send buffer of wr_id %ju (%ju bytes at %#jx) changed before its "
			   "completion, so the peer may get the new bytes; wait for the completion "
			   "before reusing it, or use IBV_SEND_INLINE",
			   (uintmax_t)request.wr_id, (uintmax_t)request.length,
			   (uintmax_t)request.sges[0].addr);
}

static bool check_mapped(const struct inspection *look, struct hca *hca, const struct ibv_sge *use)
{
	struct view *view = look->executor->view;
	const struct key_entry *entry = key_find(view, hca, use->lkey);

	if (!entry || !use->length || entry->valid_key != use->lkey || entry->kind != KEY_REGION)
		return true;

	const uint64_t start = use->addr - entry->range.iova + entry->range.address;

	return start >= entry->unmapped_end || start + use->length <= entry->unmapped_start ||
	       WARN(look, MEMORY_UNMAPPED,
		    "key %#x is used for %u bytes at %#jx after pid %d unmapped that memory, "
		    "so it reaches the old pages, not what is mapped there now; "
		    "deregister before munmap, and register the new memory",
		    use->lkey, use->length, (uintmax_t)start,
		    view->root->exports[export_index(entry->range.umem.process)].pid);
}

static bool check_keys(const struct inspection *look, struct send_request *request)
{
	struct view *view = look->executor->view;
	struct qp *qp = look->qp;
	const struct route route = atomic_load(&qp->path.route);
	const bool has_local_keys = uses_local_keys(qp, request);
	uint64_t covered = 0;

	for (size_t i = 0; has_local_keys && i < HCA_MAX_SGE && covered < request->length; i++) {
		if (!check_mapped(look, qp_hca(view, qp), &request->sges[i]))
			return false;
		covered += request->sges[i].length;
	}
	return !operation_rules[request->remote.operation].remote_access ||
	       route.verdict != VERDICT_DIRECT ||
	       check_mapped(look, view_hca(view, route.device),
			    &(struct ibv_sge){ request->remote.iova, (uint32_t)request->length,
					       request->remote.rkey });
}

static uint32_t unsignalled_with(const struct inspection *look, const struct send_request *request)
{
	return request->signaled || look->qp->signal_all ? 0 : look->state->unsignalled + 1;
}

/* Hardware frees a slot only when a later completion is polled. */
static bool check_signalling(const struct inspection *look, struct send_request *request)
{
	const struct qp *qp = look->qp;

	return unsignalled_with(look, request) < qp->sender.queue.capacity ||
	       WARN(look, NOTHING_SIGNALLED,
		    "the send queue of %u is filled with no signalled request, so on hardware "
		    "it stays full; set IBV_SEND_SIGNALED at least once in that many, and poll",
		    qp->sender.queue.capacity);
}

static bool check_cq_room(const struct inspection *look, uint32_t waiting)
{
	struct executor *executor = look->executor;
	const struct qp *qp = look->qp;
	struct view *view = executor->view;
	const struct cq *cq = arena_at(&view->arena, qp->send_cq);
	const struct queue *queue = &cq->guarded.queue;
	void *completions = queue_ring(executor, queue);

	if (!completions || look->state->warned & 1U << CQ_TOO_SMALL)
		return true;

	/* Without the CQ's lock: the cursor comes first, so a race can only lower the count, or
	 * wrap it, which the second look at the cursor shows. */
	const uint32_t room = queue->capacity;
	const uint32_t cursor = queue_cursor(queue);
	uint32_t outstanding =
		(cursor - queue_format(view, queue)->program_index(queue, completions)) &
		queue->mask;
	struct send_request *request = &journal_scratch(executor->journal)->request;

	if (cursor != queue_cursor(queue) || outstanding + waiting <= room)
		return true;
	for (uint32_t i = 0; i < waiting; i += request->slots) {
		sender_read(view, qp, look->ring, queue_cursor(&qp->sender.queue) + i, request);
		outstanding += request->signaled || qp->signal_all;
	}
	return outstanding <= room ||
	       WARN(look, CQ_TOO_SMALL,
		    "%u signalled requests and completions are outstanding, but their CQ holds "
		    "%u and may overrun; poll before posting more, or make the CQ larger",
		    outstanding, room);
}

/* Each sees every posted request once, and returns what WARN does, or true. */
static bool (*const request_checks[])(const struct inspection *look,
				      struct send_request *request) = {
	check_signalling,
	check_keys,
};

static bool inspect_ring(const struct inspection *look)
{
	struct executor *executor = look->executor;
	struct check_state *state = look->state;
	struct queue *queue = &look->qp->sender.queue;
	struct send_request *request = &journal_scratch(executor->journal)->request;
	const uint32_t waiting = queue_count(executor, queue, look->ring);

	if (atomic_exchange(&state->missed, false) || qp_state(look->qp) != IBV_QPS_RTS) {
		executor_set(executor, state->unsignalled, 0);
		return executor_set(executor, state->inspected, queue->seen);
	}
	while (state->inspected != queue->seen) {
		sender_read(executor->view, look->qp, look->ring, state->inspected, request);
		for (size_t i = 0; i < ARRAY_SIZE(request_checks); i++)
			if (!request_checks[i](look, request))
				return false;
		if (!executor_set(executor, state->inspected,
				  queue_after(queue, state->inspected,
					      MIN(request->slots,
						  (queue->seen - state->inspected) & queue->mask))))
			return false;
		executor_set(executor, state->unsignalled, unsignalled_with(look, request));
	}
	return !waiting || (check_cq_room(look, waiting) && consider_holding(look));
}

static bool inspect(struct inspection look)
{
	struct qp_sender *sender = &look.qp->sender;

	look.state = check_state_of(look.executor->view, look.qp);
	look.ring = queue_ring(look.executor, &sender->queue);
	if (!look.ring || !lock_take(look.executor, &sender->lock)) {
		look.state->missed = true;
		return true;
	}

	const bool is_done = inspect_ring(&look);

	lock_release(look.executor, &sender->lock);
	return is_done;
}

bool inspect_quietly(struct view *view, struct qp *qp)
{
	struct executor executor;

	if (!executor_begin(&executor, view))
		return false;

	const bool is_done = inspect((struct inspection){ &executor, qp, .may_act = false });

	executor_end(&executor);
	return is_done;
}

void inspect_posted(struct view *view, struct qp *qp, uint64_t now_ns)
{
	inspect((struct inspection){ &view->executor, qp, .may_act = true, .now_ns = now_ns });
}

void inspect_afresh(struct view *view, struct qp *qp)
{
	check_state_of(view, qp)->inspected = qp->sender.queue.seen;
	check_state_of(view, qp)->unsignalled = 0;
}
