/* check/queues.c: finds queues that would overflow on hardware, and completions that hardware would
 * have purged. */
#include "check/inspection.h"

/* After that many counts, a queue that is nearly full is counted only now and then. */
#define EXACT_COUNTS 256
#define STEPS_FOR_EACH_POST 2

#define CQ_TOO_SMALL_TEXT                                                                          \
	"%u signalled requests, receives and completions are outstanding, but their CQ holds %u "  \
	"and may overrun; poll before posting more, or make the CQ as large as all its queues"

static bool is_spent(const struct allowance *allowance)
{
	return atomic_load_explicit(&allowance->posts, memory_order_relaxed) < 0;
}

/* False if the queue holds too much. Otherwise it needs no count until it may. */
static bool renew(struct allowance *allowance, struct occupancy occupancy, uint32_t capacity)
{
	uint32_t posts = capacity - occupancy.entries;

	if (occupancy.entries > capacity)
		return false;
	if (allowance->counts < EXACT_COUNTS)
		allowance->counts++;
	else
		posts = MAX(posts, occupancy.steps / STEPS_FOR_EACH_POST);
	atomic_store_explicit(&allowance->posts, (int32_t)posts, memory_order_relaxed);
	return true;
}

static uint32_t unsignalled_with(const struct inspection *look, const struct send_request *request)
{
	return request->signaled || look->qp->signal_all ? 0 : look->state->unsignalled + 1;
}

bool check_signalling(const struct inspection *look, struct send_request *request)
{
	const struct qp *qp = look->qp;

	return unsignalled_with(look, request) < qp->sender.queue.capacity ||
	       WARN(look, NOTHING_SIGNALLED,
		    "the send queue of %u is filled with no signalled request, so on hardware "
		    "it stays full; set IBV_SEND_SIGNALED at least once in that many, and poll",
		    qp->sender.queue.capacity);
}

static struct cq *send_cq_of(const struct inspection *look)
{
	return arena_at(&look->executor->view->arena, look->qp->send_cq);
}

void count_request(const struct inspection *look, const struct send_request *request)
{
	const uint32_t unsignalled = unsignalled_with(look, request);

	executor_set(look->executor, look->state->unsignalled, unsignalled);
	allowance_spend(&look->state->allowance, 1);
	allowance_spend(&send_cq_of(look)->watch.allowance, !unsignalled);
}

static NOINLINE bool check_send_queue(const struct inspection *look)
{
	struct view *view = look->executor->view;
	const struct queue *queue = &look->qp->sender.queue;
	struct allowance *allowance = &look->state->allowance;

	if (!queue_frees_early(view, queue) || has_warned(look->state, FINDING_NOTHING_SIGNALLED)) {
		allowance->posts = INT32_MAX;
		return true;
	}
	if (renew(allowance, send_queue_occupancy(view, look->qp), queue->capacity))
		return true;
	if (!WARN(look, SEND_QUEUE_OVERFLOW,
		  "more requests are outstanding than the send queue of %u holds: "
		  "hardware frees a slot only once its completion, or a later one, is "
		  "polled, so this post would fail with ENOMEM; poll first, or raise "
		  "max_send_wr",
		  queue->capacity))
		return false;
	allowance->has_warned = true;
	return true;
}

static NOINLINE bool check_send_cq(const struct inspection *look, struct cq *cq)
{
	const struct occupancy occupancy = cq_occupancy(look->executor, cq);
	const uint32_t capacity = cq->guarded.queue.capacity;

	if (renew(&cq->watch.allowance, occupancy, capacity))
		return true;
	if (!WARN(look, CQ_TOO_SMALL, CQ_TOO_SMALL_TEXT, occupancy.entries, capacity))
		return false;
	cq->watch.allowance.has_warned = true;
	return true;
}

static bool needs_count(const struct allowance *allowance)
{
	return is_spent(allowance) &&
	       !atomic_load_explicit(&allowance->has_warned, memory_order_relaxed);
}

bool check_room(const struct inspection *look)
{
	struct cq *cq = send_cq_of(look);

	send_queue_follow(&look->state->history, &look->qp->sender.queue);
	return (!needs_count(&look->state->allowance) || check_send_queue(look)) &&
	       (!needs_count(&cq->watch.allowance) || check_send_cq(look, cq));
}

static NOINLINE void check_receive_queue(struct view *view, struct srq *srq,
					 struct explain_subject subject)
{
	const struct queue *queue = &srq->guarded.queue;

	if (!queue_frees_early(view, queue))
		srq->watch.allowance.posts = INT32_MAX;
	else if (!renew(&srq->watch.allowance, receive_queue_occupancy(view, srq),
			queue->capacity) &&
		 allowance_warns_first(&srq->watch.allowance))
		explain_finding(
			view, FINDING_RECEIVE_QUEUE_OVERFLOW, subject,
			"more receives are outstanding than the %sreceive queue of %u holds: "
			"hardware frees a slot only once its completion is polled, so this "
			"post would fail with ENOMEM; poll first, or raise %s",
			subject.qpn ? "" : "shared ", queue->capacity,
			subject.qpn ? "max_recv_wr" : "max_wr");
}

static NOINLINE void check_receive_cq(struct view *view, struct cq *cq,
				      struct explain_subject subject)
{
	const uint32_t capacity = cq->guarded.queue.capacity;
	struct executor executor;

	if (!executor_begin(&executor, view))
		return;

	const struct occupancy occupancy = cq_occupancy(&executor, cq);

	executor_end(&executor);
	if (!renew(&cq->watch.allowance, occupancy, capacity) &&
	    allowance_warns_first(&cq->watch.allowance))
		explain_finding(view, FINDING_CQ_TOO_SMALL, subject, CQ_TOO_SMALL_TEXT,
				occupancy.entries, capacity);
}

void inspect_receives(struct view *view, struct srq *srq, uint32_t count,
		      struct explain_subject subject)
{
	allowance_spend(&srq->watch.allowance, count);
	if (needs_count(&srq->watch.allowance))
		check_receive_queue(view, srq, subject);
	if (!srq->watch.cq)
		return;

	struct cq *cq = arena_at(&view->arena, srq->watch.cq);

	allowance_spend(&cq->watch.allowance, count);
	if (needs_count(&cq->watch.allowance) && cq->watch.first_member)
		check_receive_cq(view, cq, subject);
}

static void mark_outlived(struct view *view, const struct qp *qp, struct cq *cq, bool is_destroyed)
{
	struct outlived *outlived = &cq->watch.outlived;
	struct ibv_wc wc;
	const uint32_t ahead = outlived->qpn ? 0 : cq_find_completion(view, cq, qp->number, &wc);

	if (!ahead)
		return;
	outlived->wr_id = wc.wr_id;
	outlived->was_flushed = wc.status == IBV_WC_WR_FLUSH_ERR;
	outlived->is_destroyed = is_destroyed;
	outlived->ended = stack_of_call(view);
	outlived->ahead = (int32_t)ahead;
	outlived->qpn = qp->number;
}

void inspect_last_completions(struct view *view, const struct qp *qp, bool is_destroyed)
{
	if (!qp->checked || !qp->send_cq || !queue_frees_early(view, &qp->sender.queue))
		return;
	mark_outlived(view, qp, arena_at(&view->arena, qp->send_cq), is_destroyed);
	if (qp->recv_cq != qp->send_cq)
		mark_outlived(view, qp, arena_at(&view->arena, qp->recv_cq), is_destroyed);
}

/* A program that polls until the CQ is empty takes what there is, and would do without it. */
void inspect_outlived_poll(struct view *view, struct cq *cq, uint32_t count)
{
	struct outlived *outlived = &cq->watch.outlived;

	if (!count) {
		outlived->qpn = 0;
		return;
	}
	if (outlived->ahead > 0)
		outlived->ahead -= (int32_t)count;
	if (outlived->ahead <= 0)
		service_request_post(view, &cq->service_flags);
}

void inspect_outlived(struct view *view, struct cq *cq, int32_t pid)
{
	struct outlived *outlived = &cq->watch.outlived;
	const uint32_t qpn = cq_has_given_outlived(cq) ? atomic_exchange(&outlived->qpn, 0) : 0;
	const struct hca *hca = view_hca(view, cq->service_flags.service_request.device);
	struct stacks stacks = { 0 };

	stacks.of[outlived->is_destroyed ? STACK_DESTROYED : STACK_CALLED] = outlived->ended;
	if (qpn)
		explain_with_stacks(
			view, FINDING_STALE_COMPLETION, &stacks,
			(struct explain_subject){ hca, pid, qpn },
			"the %scompletion of wr_id %ju was polled after its queue pair was %s; "
			"hardware's providers purge such completions from the CQ, so there it "
			"never comes; move the queue pair to ERR and poll them all first",
			outlived->was_flushed ? "flushed " : "", (uintmax_t)outlived->wr_id,
			outlived->is_destroyed ? "destroyed" : "reset");
}
