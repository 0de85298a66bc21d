/* check/inspection.c: looks at posted requests, under --check, for silent mistakes. */
#include "check/inspection.h"

#include "base/util.h"
#include "datapath/explain.h"
#include "datapath/qp.h"
#include "datapath/request.h"

/* Each sees every posted request once, and returns what WARN does, or true. */
static bool (*const request_checks[])(const struct inspection *look,
				      struct send_request *request) = {
	check_signalling,
	check_destination,
	check_fence,
	watch_buffer,
};

static bool inspect_ring(const struct inspection *look)
{
	struct executor *executor = look->executor;
	struct check_state *state = look->state;
	struct queue *queue = &look->qp->sender.queue;
	struct send_request *request = &journal_scratch(executor->journal)->request;
	const uint32_t waiting = queue_count(executor, queue, look->ring);

	if ((unlikely(state->missed) && atomic_exchange(&state->missed, false)) ||
	    qp_state(look->qp) != IBV_QPS_RTS) {
		executor_set(executor, state->unsignalled, 0);
		return executor_set(executor, state->inspected, queue->seen);
	}
	while (state->inspected != queue->seen) {
		sender_read(executor->view, look->qp, look->ring, state->inspected, request);
		UNROLLED
		for (size_t i = 0; i < ARRAY_SIZE(request_checks); i++)
			if (!request_checks[i](look, request))
				return false;
		if (!executor_set(executor, state->inspected,
				  queue_after(queue, state->inspected,
					      MIN(request->slots,
						  (queue->seen - state->inspected) & queue->mask))))
			return false;
		count_request(look, request);
	}
	return !waiting || check_room(look);
}

static bool inspect(struct inspection look)
{
	struct qp_sender *sender = &look.qp->sender;

	look.state = check_state_of(look.executor->view, look.qp);
	look.ring = queue_ring(look.executor, &sender->queue);
	if (!look.ring || !lock_take(look.executor, &sender->lock)) {
		/* Each request of a hold is worth the wait for the service. */
		if (!look.may_act && sender->held_until_ns)
			return false;
		look.state->missed = true;
		return true;
	}

	const bool is_done = inspect_ring(&look);

	lock_release(look.executor, &sender->lock);
	return is_done;
}

__attribute__((flatten)) bool inspect_quietly(struct view *view, struct qp *qp)
{
	struct executor executor;

	if (!executor_begin_on(&executor, view, arena_ref(&view->arena, qp)))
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
	struct check_state *state = check_state_of(view, qp);

	state->inspected = qp->sender.queue.seen;
	state->unsignalled = 0;
	state->history.start = queue_cursor(&qp->sender.queue);
	state->history.executed = 0;
}
