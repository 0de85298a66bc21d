#include "check/inspection.h"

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

/* Whether a warning is due. Only the service gives one, so a poster stops there. */
static bool is_new(const struct qp *qp, enum mistake mistake)
{
	return !(qp->watch.warned & 1U << mistake);
}

#define WARN(view, qp, mistake, ...)                                                               \
	((view)->is_service && (explain(view, EXPLAIN_WARNING, qp_subject(view, qp), __VA_ARGS__), \
				(qp)->watch.warned |= 1U << (mistake)))

static bool uses_local_keys(const struct qp *qp, struct send_request *request)
{
	return requester_check(qp, request) == IBV_WC_SUCCESS && !request->is_inline &&
	       !operation_rules[request->remote.operation].local;
}

/* Of chunks spread over a long message. False if the data cannot be read. */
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

static bool consider_holding(struct executor *executor, struct qp *qp, void *ring)
{
	struct send_watch *watch = &qp->watch;
	struct send_request *request = &journal_scratch(executor->journal)->request;
	const uint32_t candidates = watch->candidates + 1;
	const bool is_chosen = candidates <= HOLD_FIRST || candidates % HOLD_ONE_IN == 0;

	if (qp->sender.owner != OWNER_POSTERS || sender_has_begun(qp) || watch->held_until_ns)
		return true;
	sender_read(executor->view, qp, ring, queue_cursor(&qp->sender.queue), request);
	if (!uses_local_keys(qp, request) || !request->length ||
	    operation_rules[request->remote.operation].rd_atomic)
		return true;
	if (is_chosen && !executor->view->is_service)
		return false;
	executor_set(executor, watch->candidates, candidates);
	if (is_chosen && digest_data(executor, qp, request, &watch->digest))
		watch->held_until_ns = clock_now_ns() + HOLD_NS;
	return true;
}

void inspect_held(struct view *view, struct qp *qp, void *ring)
{
	struct send_request request;
	uint64_t digest;

	qp->watch.held_until_ns = 0;
	sender_read(view, qp, ring, queue_cursor(&qp->sender.queue), &request);
	if (is_new(qp, BUFFER_CHANGED) && uses_local_keys(qp, &request) &&
	    digest_data(&view->executor, qp, &request, &digest) && digest != qp->watch.digest)
		(void)WARN(view, qp, BUFFER_CHANGED,
			   "the send buffer of wr_id %ju (%ju bytes at %#jx) changed before its "
			   "completion, so the peer may get the new bytes; wait for the completion "
			   "before reusing it, or use IBV_SEND_INLINE",
			   (uintmax_t)request.wr_id, (uintmax_t)request.length,
			   (uintmax_t)request.sges[0].addr);
}

static bool check_mapped(struct view *view, struct qp *qp, struct hca *hca,
			 const struct ibv_sge *use)
{
	const struct key_entry *entry = key_find(view, hca, use->lkey);

	if (!entry || !use->length || entry->valid_key != use->lkey || entry->kind != KEY_REGION)
		return true;

	const uint64_t start = use->addr - entry->range.iova + entry->range.address;

	return start >= entry->unmapped_end || start + use->length <= entry->unmapped_start ||
	       !is_new(qp, MEMORY_UNMAPPED) ||
	       WARN(view, qp, MEMORY_UNMAPPED,
		    "key %#x is used for %u bytes at %#jx after pid %d unmapped that memory, "
		    "so it reaches the old pages, not what is mapped there now; "
		    "deregister before munmap, and register the new memory",
		    use->lkey, use->length, (uintmax_t)start,
		    view->root->exports[export_index(entry->range.umem.process)].pid);
}

static bool check_keys(struct view *view, struct qp *qp, struct send_request *request)
{
	const struct route route = atomic_load(&qp->path.route);
	const bool has_local_keys = uses_local_keys(qp, request);
	uint64_t covered = 0;

	for (size_t i = 0; has_local_keys && i < HCA_MAX_SGE && covered < request->length; i++) {
		if (!check_mapped(view, qp, qp_hca(view, qp), &request->sges[i]))
			return false;
		covered += request->sges[i].length;
	}
	return !operation_rules[request->remote.operation].remote_access ||
	       route.verdict != VERDICT_DIRECT ||
	       check_mapped(view, qp, view_hca(view, route.device),
			    &(struct ibv_sge){ request->remote.iova, (uint32_t)request->length,
					       request->remote.rkey });
}

/* Hardware frees a slot only when a later completion is polled. */
static bool check_signalling(struct view *view, struct qp *qp, uint32_t unsignalled)
{
	return unsignalled < qp->sender.queue.capacity || !is_new(qp, NOTHING_SIGNALLED) ||
	       WARN(view, qp, NOTHING_SIGNALLED,
		    "the send queue of %u is filled with no signalled request, so on hardware "
		    "it stays full; set IBV_SEND_SIGNALED at least once in that many, and poll",
		    qp->sender.queue.capacity);
}

static bool check_cq_room(struct executor *executor, struct qp *qp, void *ring, uint32_t waiting)
{
	struct view *view = executor->view;
	const struct cq *cq = arena_at(&view->arena, qp->send_cq);
	const struct queue *queue = &cq->guarded.queue;
	void *completions = queue_ring(executor, queue);

	if (!completions || !is_new(qp, CQ_TOO_SMALL))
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
	for (uint32_t i = 0; i < waiting; i++) {
		sender_read(view, qp, ring, queue_cursor(&qp->sender.queue) + i, request);
		outstanding += request->signaled || qp->signal_all;
	}
	return outstanding <= room ||
	       WARN(view, qp, CQ_TOO_SMALL,
		    "%u signalled requests and completions are outstanding, but their CQ holds "
		    "%u and may overrun; poll before posting more, or make the CQ larger",
		    outstanding, room);
}

static bool inspect_ring(struct executor *executor, struct qp *qp, void *ring)
{
	struct view *view = executor->view;
	struct queue *queue = &qp->sender.queue;
	struct send_watch *watch = &qp->watch;
	struct send_request *request = &journal_scratch(executor->journal)->request;
	const uint32_t waiting = queue_count(executor, queue, ring);

	if (atomic_exchange(&watch->missed, false) || qp_state(qp) != IBV_QPS_RTS) {
		executor_set(executor, watch->unsignalled, 0);
		return executor_set(executor, watch->inspected, queue->seen);
	}
	while (watch->inspected != queue->seen) {
		sender_read(view, qp, ring, watch->inspected, request);

		const uint32_t unsignalled =
			request->signaled || qp->signal_all ? 0 : watch->unsignalled + 1;

		if (!check_signalling(view, qp, unsignalled) || !check_keys(view, qp, request) ||
		    !executor_set(executor, watch->inspected, queue_after(queue, watch->inspected)))
			return false;
		executor_set(executor, watch->unsignalled, unsignalled);
	}
	return !waiting ||
	       (check_cq_room(executor, qp, ring, waiting) && consider_holding(executor, qp, ring));
}

static bool inspect(struct executor *executor, struct qp *qp)
{
	void *ring = queue_ring(executor, &qp->sender.queue);

	if (!ring || !lock_take(executor, &qp->sender.lock)) {
		qp->watch.missed = true;
		return true;
	}

	const bool is_done = inspect_ring(executor, qp, ring);

	lock_release(executor, &qp->sender.lock);
	return is_done;
}

bool inspect_quietly(struct view *view, struct qp *qp)
{
	struct executor executor;

	if (!executor_begin(&executor, view))
		return false;

	const bool is_done = inspect(&executor, qp);

	executor_end(&executor);
	return is_done;
}

void inspect_posted(struct view *view, struct qp *qp)
{
	inspect(&view->executor, qp);
}
