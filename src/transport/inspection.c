#include "transport/inspection.h"

#include "base/clock.h"
#include "base/hash.h"
#include "hca/explain.h"
#include "transport/operation.h"
#include "transport/requester.h"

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

static bool is_new(struct qp *qp, enum mistake mistake)
{
	const uint8_t before = qp->watch.warned;

	qp->watch.warned |= (uint8_t)(1U << mistake);
	return qp->watch.warned != before;
}

#define WARN_ONCE(view, qp, mistake, ...)                                                          \
	do {                                                                                       \
		if (is_new(qp, mistake))                                                           \
			explain(view, EXPLAIN_WARNING, qp_subject(view, qp), __VA_ARGS__);         \
	} while (0)

static bool uses_local_keys(const struct qp *qp, struct send_request *request)
{
	return requester_check(qp, request) == IBV_WC_SUCCESS && !request->is_inline &&
	       !operation_rules[request->remote.operation].local;
}

/* Of chunks spread over a long message. False if the data cannot be read. */
static bool digest_data(struct worker *worker, const struct qp *qp,
			const struct send_request *request, uint64_t *digest)
{
	const uint64_t stride = MAX(request->length / DIGEST_MAX_CHUNKS, DIGEST_CHUNK_BYTES);

	*digest = 0;
	for (uint64_t offset = 0; offset < request->length; offset += stride) {
		const uint32_t bytes = (uint32_t)MIN(request->length - offset, DIGEST_CHUNK_BYTES);
		uint64_t words[DIGEST_CHUNK_BYTES / sizeof(uint64_t)] = { 0 };
		struct spans from = { 0 };
		struct spans to;

		spans_set_own(&to, words, bytes);

		const bool copied =
			requester_gather(worker, qp, request, (uint32_t)offset, bytes, &from) ==
				IBV_WC_SUCCESS &&
			memory_copy(worker->view, &to, &from, bytes, COPY_ANY_ORDER) == COPY_DONE;

		worker_drop_keys(worker, 0);
		if (!copied)
			return false;
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			*digest = hash_add(*digest, words[i]);
	}
	return true;
}

static void consider_holding(struct worker *worker, struct qp *qp, void *ring)
{
	struct send_watch *watch = &qp->watch;
	struct attempt *attempt = &qp->sender.attempt;
	struct send_request request;

	if (qp->sender.owner != OWNER_POSTERS || attempt->started || attempt->not_before_ns)
		return;
	sender_read(worker->view, qp, ring, queue_cursor(&qp->sender.queue), &request);
	if (!uses_local_keys(qp, &request) || !request.length ||
	    operation_rules[request.remote.operation].fetches)
		return;
	if ((++watch->candidates > HOLD_FIRST && watch->candidates % HOLD_ONE_IN) ||
	    !digest_data(worker, qp, &request, &watch->digest))
		return;
	watch->holding = true;
	attempt->not_before_ns = clock_now_ns() + HOLD_NS;
	attention_request(worker->view, &qp->attention);
}

void inspect_held(struct worker *worker, struct qp *qp, void *ring)
{
	struct send_request request;
	uint64_t digest;

	qp->watch.holding = false;
	sender_read(worker->view, qp, ring, queue_cursor(&qp->sender.queue), &request);
	if (uses_local_keys(qp, &request) && digest_data(worker, qp, &request, &digest) &&
	    digest != qp->watch.digest)
		WARN_ONCE(worker->view, qp, BUFFER_CHANGED,
			  "the send buffer of wr_id %ju (%ju bytes at %#jx) changed before its "
			  "completion, so the peer may get the new bytes; wait for the completion "
			  "before reusing it, or use IBV_SEND_INLINE",
			  (uintmax_t)request.wr_id, (uintmax_t)request.length,
			  (uintmax_t)request.sges[0].addr);
}

static void check_mapped(struct view *view, struct qp *qp, struct hca *hca,
			 const struct ibv_sge *use)
{
	const struct key_entry *entry = key_find(view, hca, use->lkey);

	if (!entry || !use->length || entry->valid_key != use->lkey || entry->kind != KEY_REGION)
		return;

	const uint64_t start = use->addr - entry->range.iova + entry->range.address;

	if (start < entry->unmapped_end && start + use->length > entry->unmapped_start)
		WARN_ONCE(view, qp, MEMORY_UNMAPPED,
			  "key %#x is used for %u bytes at %#jx after pid %d unmapped that memory, "
			  "and hardware would reach the old pages, not what is mapped there now; "
			  "deregister before munmap, and register the new memory",
			  use->lkey, use->length, (uintmax_t)start,
			  view->root->exports[export_index(entry->range.umem.process)].pid);
}

static void check_keys(struct view *view, struct qp *qp, struct send_request *request)
{
	const struct route route = atomic_load(&qp->path.route);
	const bool has_local_keys = uses_local_keys(qp, request);
	uint64_t covered = 0;

	for (size_t i = 0; has_local_keys && i < HCA_MAX_SGE && covered < request->length; i++) {
		check_mapped(view, qp, qp_hca(view, qp), &request->sges[i]);
		covered += request->sges[i].length;
	}
	if (operation_rules[request->remote.operation].remote_access &&
	    route.verdict == VERDICT_DIRECT)
		check_mapped(view, qp, view_hca(view, route.device),
			     &(struct ibv_sge){ request->remote.iova, (uint32_t)request->length,
						request->remote.rkey });
}

/* Hardware frees a slot only when a later completion is polled. */
static void check_signalling(struct view *view, struct qp *qp, const struct send_request *request)
{
	qp->watch.unsignalled = request->signaled || qp->signal_all ? 0 : qp->watch.unsignalled + 1;
	if (qp->watch.unsignalled >= qp->sender.queue.capacity)
		WARN_ONCE(
			view, qp, NOTHING_SIGNALLED,
			"the send queue of %u is filled with no signalled request, so on hardware "
			"it stays full; set IBV_SEND_SIGNALED at least once in that many, and poll",
			qp->sender.queue.capacity);
}

static void check_cq_room(struct view *view, struct qp *qp, void *ring, uint32_t waiting)
{
	const struct cq *cq = arena_at(&view->arena, qp->send_cq);
	const struct queue *queue = &cq->guarded.queue;
	void *completions = queue_ring(view, queue);

	if (!completions)
		return;

	/* Without the CQ's lock: the cursor comes first, so a race can only lower the count, or
	 * wrap it, which the second look at the cursor shows. */
	const uint32_t room = queue->capacity;
	const uint32_t cursor = queue_cursor(queue);
	uint32_t outstanding =
		(cursor - queue_format(view, queue)->program_index(queue, completions)) &
		queue->mask;
	struct send_request request;

	if (cursor != queue_cursor(queue))
		return;
	if (outstanding + waiting <= room)
		return;
	for (uint32_t i = 0; i < waiting; i++) {
		sender_read(view, qp, ring, queue_cursor(&qp->sender.queue) + i, &request);
		outstanding += request.signaled || qp->signal_all;
	}
	if (outstanding > room)
		WARN_ONCE(
			view, qp, CQ_TOO_SMALL,
			"%u signalled requests and completions are outstanding, but their CQ holds "
			"%u and may overrun; poll before posting more, or make the CQ larger",
			outstanding, room);
}

static void inspect_ring(struct worker *worker, struct qp *qp, void *ring)
{
	struct view *view = worker->view;
	struct queue *queue = &qp->sender.queue;
	struct send_watch *watch = &qp->watch;
	const uint32_t waiting = queue_count(view, queue, ring);
	struct send_request request;

	/* The packet path takes a held request over without a look at it. */
	watch->holding &= qp->sender.attempt.not_before_ns != 0;
	if (atomic_exchange(&watch->missed, false) || qp_state(qp) != IBV_QPS_RTS) {
		watch->unsignalled = 0;
		watch->inspected = queue->seen;
		return;
	}
	for (; watch->inspected != queue->seen;
	     watch->inspected = (watch->inspected + 1) & queue->mask) {
		sender_read(view, qp, ring, watch->inspected, &request);
		check_signalling(view, qp, &request);
		check_keys(view, qp, &request);
	}
	if (!waiting)
		return;
	check_cq_room(view, qp, ring, waiting);
	consider_holding(worker, qp, ring);
}

void inspect_posted(struct view *view, struct qp *qp)
{
	void *ring = queue_ring(view, &qp->sender.queue);
	struct worker worker;

	if (!ring || !worker_begin(&worker, view)) {
		qp->watch.missed = true;
		return;
	}

	if (sender_lock(view, qp)) {
		inspect_ring(&worker, qp, ring);
		sender_unlock(view, qp);
	} else {
		qp->watch.missed = true;
	}
	worker_end(&worker);
}
