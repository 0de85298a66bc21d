/* check/refused_posts.c: explains the posts that a provider refuses by itself. */
#include "check/check.h"

#include "proto/service/verbs.h"

#include <errno.h>
#include <string.h>

#define REFUSED(view, subject, call, error, format, ...)                                           \
	explain_finding(view, FINDING_FAILED_CALL, subject, "%s failed with %s: " format, call,    \
			strerrorname_np(error), ##__VA_ARGS__)

static bool has_too_many_sges(const struct queue *queue, int count)
{
	return count < 0 || count > queue->max_sge;
}

static void explain_bad_send(struct view *view, const struct qp *qp, const struct ibv_send_wr *wr,
			     int error)
{
	static const char call[] = "ibv_post_send";
	const struct explain_subject subject = qp_subject(view, qp);
	const struct queue *queue = &qp->sender.queue;
	const uintmax_t wr_id = wr->wr_id;

	if (has_too_many_sges(queue, wr->num_sge)) {
		REFUSED(view, subject, call, error,
			"wr_id %ju has num_sge %d, but the queue pair's max_send_sge is %u; raise "
			"that, or split the request",
			wr_id, wr->num_sge, queue->max_sge);
		return;
	}

	const uintmax_t bytes = sge_list_bytes(wr->sg_list, (size_t)wr->num_sge);

	if (wr->send_flags & IBV_SEND_INLINE && bytes > queue->max_inline)
		REFUSED(view, subject, call, error,
			"wr_id %ju has %ju bytes inline, but the queue pair's max_inline_data is "
			"%u; raise that, or leave out IBV_SEND_INLINE",
			wr_id, bytes, queue->max_inline);
	else if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
		 wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		REFUSED(view, subject, call, error,
			"wr_id %ju is an atomic of %ju bytes at %#jx; give it one entry of 8 "
			"bytes, and a remote address that is a multiple of 8",
			wr_id, bytes, (uintmax_t)wr->wr.atomic.remote_addr);
	else
		REFUSED(view, subject, call, error,
			"the provider does not take wr_id %ju, with opcode %d and flags %#x, on "
			"this type of queue pair; check it against the manual page",
			wr_id, wr->opcode, wr->send_flags);
}

void diagnose_refused_send(struct view *view, struct qp *qp, const struct ibv_send_wr *wr,
			   int error)
{
	const struct explain_subject subject = qp_subject(view, qp);
	const struct queue *queue = &qp->sender.queue;
	const char *call = wr ? "ibv_post_send" : "ibv_wr_complete";

	if (state_precedes_rts(qp_state(qp))) {
		/* The service explains a doorbell that it refuses. */
		if (queue->is_polled)
			REFUSED(view, subject, call, error,
				"the queue pair is in %s, and sends need RTS; move it there with "
				"ibv_modify_qp first",
				qp_state_word(qp_state(qp)));
	} else if (wr && error != ENOMEM && error != ENOSPC) {
		explain_bad_send(view, qp, wr, error);
	} else if (!wr && error != ENOMEM) {
		REFUSED(view, subject, call, error,
			"the batch does not fit the queue pair, whose max_send_wr is %u, "
			"max_send_sge %u and max_inline_data %u; poll first, or raise the limit",
			queue->capacity, queue->max_sge, queue->max_inline);
	} else if (allowance_warns_first(&check_state_of(view, qp)->allowance)) {
		explain_finding(view, FINDING_SEND_QUEUE_OVERFLOW, subject,
				"%s failed with %s: the send queue of %u is full; signal some "
				"requests and poll their completions first, or raise max_send_wr",
				call, strerrorname_np(error), queue->capacity);
	}
}

/* Once messages flow, middleware such as libfabric's rxm posts to a full queue and copes with the
 * refusal. It meets that where a queue has no slack: under --chaos, or if its provider counts as
 * hardware does. */
static bool is_topping_up(const struct view *view, const struct srq *own_queue)
{
	const struct qp *qp = container_of(own_queue, const struct qp, own_queue);

	return qp->receiver.msn &&
	       (qp->is_chaotic || !queue_frees_early(view, &own_queue->guarded.queue));
}

void diagnose_refused_receive(struct view *view, struct explain_subject subject, struct srq *srq,
			      const struct ibv_recv_wr *wr, int error)
{
	const bool is_own = subject.qpn;
	const char *call = is_own ? "ibv_post_recv" : "ibv_post_srq_recv";
	const struct queue *queue = &srq->guarded.queue;

	if (!queue_exists(queue))
		REFUSED(view, subject, call, error,
			"the queue pair has no receive queue of its own; post to its SRQ with "
			"ibv_post_srq_recv");
	else if (is_own && qp_state(container_of(srq, struct qp, own_queue)) == IBV_QPS_RESET)
		REFUSED(view, subject, call, error,
			"the queue pair is in RESET; move it to INIT with ibv_modify_qp first");
	else if (has_too_many_sges(queue, wr->num_sge))
		REFUSED(view, subject, call, error,
			"wr_id %ju has num_sge %d, but the queue's %s is %u; raise that",
			(uintmax_t)wr->wr_id, wr->num_sge, is_own ? "max_recv_sge" : "max_sge",
			queue->max_sge);
	else if (error != ENOMEM)
		REFUSED(view, subject, call, error,
			"the provider does not take wr_id %ju; check it against the manual page",
			(uintmax_t)wr->wr_id);
	else if (allowance_warns_first(&srq->watch.allowance) &&
		 !(subject.qpn && is_topping_up(view, srq)))
		explain_finding(view, FINDING_RECEIVE_QUEUE_OVERFLOW, subject,
				"%s failed with ENOMEM: the receive queue of %u is full; poll some "
				"completions first, or raise %s",
				call, queue->capacity, is_own ? "max_recv_wr" : "max_wr");
}
