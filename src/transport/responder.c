#include "transport/responder.h"

#include "transport/diagnosis/diagnosis.h"
#include "transport/operation.h"
#include "transport/screen.h"

bool responder_admits(struct view *view, struct qp *qp, uint8_t port, uint16_t pkey,
		      struct packet_source source)
{
	const enum ibv_qp_state state = qp_state(qp);

	if (state < IBV_QPS_RTR || state > IBV_QPS_SQE || port != qp->attr.port_num)
		return false;
	if (likely(pkeys_match(pkey, qp_pkey(view, qp))))
		return true;
	violation_record(view, qp, PARTITION_KEY, pkey, source);
	return false;
}

static enum answer fail_receive(struct view *view, struct qp *qp, enum ibv_wc_status status,
				uint64_t bytes, enum answer answer)
{
	const struct ibv_wc wc = { .status = status, .opcode = IBV_WC_RECV };

	diagnose_receive(view, qp, status, bytes);
	receiver_complete(view, qp, &wc, false);
	return answer;
}

/* A bad request ends a reliable connection (class C); UC only drops it (class D). */
static enum answer refuse(struct view *view, struct qp *qp, const struct inbound *inbound,
			  enum answer answer, enum ibv_event_type event)
{
	diagnose_refusal(view, qp, inbound);
	if (qp->type == IBV_QPT_RC)
		qp_fail_with_event(view, qp, event);
	return answer;
}

/* `own_fault` is the result that blames the responder's memory. It gives ANSWER_ACCESS_ERROR. */
static enum answer answer_for_copy(enum copy_result result, enum copy_result own_fault)
{
	switch (result) {
	case COPY_DONE:
		return ANSWER_ACK;
	case COPY_BUSY:
		return ANSWER_BUSY;
	case COPY_GONE:
		return ANSWER_NONE;
	default:
		return result == own_fault ? ANSWER_ACCESS_ERROR : ANSWER_DATA_FAULT;
	}
}

enum answer responder_scatter(struct worker *worker, struct qp *qp, const struct spans *data,
			      uint32_t offset, uint32_t length)
{
	struct view *view = worker->view;
	const struct recv_request *request = &qp->receiver.request;
	const struct srq *srq = arena_at(&view->arena, qp->srq);
	struct key_user user = qp_key_user(view, qp, IBV_ACCESS_LOCAL_WRITE);
	/* A receive is announced by its completion, and a tail of its own would double the cost of
	 * a short one. */
	const enum copy_order order =
		offset + length <= CACHE_LINE ? COPY_ANY_ORDER : COPY_TAIL_LAST;
	enum answer answer = ANSWER_ACCESS_ERROR;
	const uint64_t end = (uint64_t)offset + length;
	struct spans buffer;

	if (unlikely(request->malformed))
		return fail_receive(view, qp, IBV_WC_LOC_QP_OP_ERR, end, ANSWER_OPERATION_ERROR);
	if (unlikely(end > request->length))
		return fail_receive(view, qp, IBV_WC_LOC_LEN_ERR, end, ANSWER_INVALID_REQUEST);
	user.pd = srq->pd;
	buffer.count = 0;
	if (likely(key_gather(worker, &user, request->sges, offset, length, &buffer) == KEY_OK))
		answer = answer_for_copy(memory_copy(view, &buffer, data, length, order),
					 COPY_TARGET_FAULT);
	if (unlikely(answer == ANSWER_ACCESS_ERROR))
		return fail_receive(view, qp, IBV_WC_LOC_PROT_ERR, end, ANSWER_OPERATION_ERROR);
	return answer;
}

static enum answer claim_receive(struct view *view, struct qp *qp)
{
	static const enum answer answers[] = {
		[CLAIM_DONE] = ANSWER_ACK,
		[CLAIM_EMPTY] = ANSWER_NOT_READY,
		[CLAIM_BUSY] = ANSWER_BUSY,
	};

	const enum claim_result claim = receiver_claim(view, qp);

	if (unlikely(claim == CLAIM_EMPTY) && qp->type == IBV_QPT_UC)
		diagnose_no_receive(view, qp, NULL);
	return answers[claim];
}

enum answer responder_screen(struct view *view, struct qp *qp)
{
	const struct ibv_wc wc = { .status = screen_receive(view, qp), .opcode = IBV_WC_RECV };

	if (wc.status == IBV_WC_SUCCESS)
		return ANSWER_ACK;
	receiver_complete(view, qp, &wc, false);
	switch (wc.status) {
	case IBV_WC_LOC_LEN_ERR:
	case IBV_WC_REM_INV_REQ_ERR:
		return ANSWER_INVALID_REQUEST;
	case IBV_WC_LOC_ACCESS_ERR:
		return ANSWER_ACCESS_ERROR;
	case IBV_WC_WR_FLUSH_ERR:
		return ANSWER_NONE;
	default:
		return ANSWER_OPERATION_ERROR;
	}
}

static enum answer finish_receive(struct view *view, struct qp *qp, const struct inbound *inbound)
{
	const struct remote_operation *remote = inbound->remote;
	struct ibv_wc wc = {
		.opcode =
			remote->operation == OP_WRITE_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
		.byte_len = inbound->offset + inbound->length,
		.src_qp = qp->attr.dest_qp_num,
		.pkey_index = qp->attr.pkey_index,
		.slid = port_verbs_lid(qp_port(view, qp), qp->path.dlid),
		.sl = qp->path.address.sl,
	};

	if (unlikely(qp_is_screened(qp))) {
		const enum answer answer = responder_screen(view, qp);

		if (answer != ANSWER_ACK)
			return answer;
	}
	if (remote->operation == OP_SEND_INV) {
		const struct key_user user = qp_key_user(view, qp, 0);

		if (!window_invalidate_remote(view, &user, remote->immediate))
			return fail_receive(view, qp, IBV_WC_LOC_ACCESS_ERR, wc.byte_len,
					    ANSWER_ACCESS_ERROR);
		wc.wc_flags = IBV_WC_WITH_INV;
		wc.invalidated_rkey = remote->immediate;
	} else if (remote->operation != OP_SEND) {
		wc.wc_flags = IBV_WC_WITH_IMM;
		wc.imm_data = remote->immediate;
	}
	receiver_complete(view, qp, &wc, remote->solicited);
	return ANSWER_ACK;
}

static enum answer execute_send(struct worker *worker, struct qp *qp, const struct inbound *inbound)
{
	enum answer answer = claim_receive(worker->view, qp);

	if (answer == ANSWER_ACK)
		answer = responder_scatter(worker, qp, inbound->data, inbound->offset,
					   inbound->length);
	if (answer == ANSWER_ACK && inbound->last)
		answer = finish_receive(worker->view, qp, inbound);
	return answer;
}

/* Checks all that remains of the message, and translates this part. */
static bool find_target(struct worker *worker, struct qp *qp, const struct inbound *inbound,
			struct spans *target)
{
	const struct remote_operation *remote = inbound->remote;
	const struct key_user user =
		qp_key_user(worker->view, qp, operation_rules[remote->operation].remote_access);
	const uint64_t iova = remote->iova + inbound->offset;
	struct key_entry *entry;

	target->count = 0;
	/* C9-88: without data, neither key nor address is looked at. */
	if (!inbound->total)
		return true;
	if (key_check(worker, &user, remote->rkey, iova, inbound->total - inbound->offset,
		      &entry) != KEY_OK)
		return false;
	key_translate(entry, iova, inbound->length, target);
	return true;
}

static enum copy_result modify_word(struct view *view, const struct spans *target,
				    struct inbound *inbound)
{
	const struct remote_operation *remote = inbound->remote;
	uint64_t value = 0;
	struct spans word;

	if (remote->operation == OP_ATOMIC_WRITE)
		return memory_copy(view, target, inbound->data, sizeof(value), COPY_TAIL_LAST);
	spans_set_own(&word, &value, sizeof(value));

	const enum copy_result result =
		memory_copy(view, &word, target, sizeof(value), COPY_TAIL_LAST);

	inbound->original = value;
	if (result != COPY_DONE ||
	    (remote->operation == OP_COMPARE_SWAP && value != remote->compare))
		return result;
	value = remote->operand + (remote->operation == OP_FETCH_ADD ? value : 0);
	return memory_copy(view, target, &word, sizeof(value), COPY_TAIL_LAST);
}

/* The stripe follows the offset in the page, which is the same in every mapping of that page. */
static __attribute__((noinline)) enum answer
execute_atomic(struct view *view, const struct spans *target, struct inbound *inbound)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.*): eight bytes always have a span. */
	const uint64_t word = target->at[0].address / 8;
	struct lock *stripe = &view->root->atomic_stripes[word % ROOT_ATOMIC_STRIPES].lock;

	if (lock_take(view, stripe) == LOCK_BUSY)
		return ANSWER_BUSY;

	const enum copy_result result = modify_word(view, target, inbound);

	lock_release(stripe);
	return answer_for_copy(result == COPY_SOURCE_FAULT ? COPY_TARGET_FAULT : result,
			       COPY_TARGET_FAULT);
}

static enum answer access_memory(struct view *view, const struct spans *target,
				 struct inbound *inbound)
{
	const struct operation_rules *rules = &operation_rules[inbound->remote->operation];

	if (rules->eight_bytes)
		return execute_atomic(view, target, inbound);
	if (rules->fetches)
		return answer_for_copy(
			memory_copy(view, inbound->data, target, inbound->length, COPY_ANY_ORDER),
			COPY_SOURCE_FAULT);
	return answer_for_copy(memory_copy(view, target, inbound->data, inbound->length,
					   inbound->last ? COPY_TAIL_LAST : COPY_ANY_ORDER),
			       COPY_TARGET_FAULT);
}

static enum answer execute_one_sided(struct worker *worker, struct qp *qp, struct inbound *inbound)
{
	struct view *view = worker->view;
	const struct operation_rules *rules = &operation_rules[inbound->remote->operation];
	const bool takes_receive = rules->takes_receive && inbound->last;
	struct spans target;

	if (unlikely(rules->remote_access & ~qp->attr.qp_access_flags))
		return refuse(view, qp, inbound, ANSWER_INVALID_REQUEST, IBV_EVENT_QP_REQ_ERR);
	if (unlikely((rules->fetches && !qp->attr.max_dest_rd_atomic) ||
		     (rules->eight_bytes && inbound->remote->iova % 8)))
		return refuse(view, qp, inbound, ANSWER_INVALID_REQUEST, IBV_EVENT_QP_ACCESS_ERR);

	enum answer answer = ANSWER_ACCESS_ERROR;

	if (likely(find_target(worker, qp, inbound, &target))) {
		answer = takes_receive ? claim_receive(view, qp) : ANSWER_ACK;
		if (answer == ANSWER_ACK)
			answer = access_memory(view, &target, inbound);
	}
	if (unlikely(answer == ANSWER_ACCESS_ERROR) && !inbound->repeated)
		return refuse(view, qp, inbound, answer, IBV_EVENT_QP_ACCESS_ERR);
	return answer == ANSWER_ACK && takes_receive ? finish_receive(view, qp, inbound) : answer;
}

/* A read that is served again may come in the middle of a send, so only what takes a receive
 * changes the queues. */
__attribute__((noinline)) bool responder_adopt_srq(struct view *view, struct qp *qp,
						   const struct remote_operation *remote)
{
	const struct srq *srq = target_find_srq(view, qp, remote->xrc_srq);
	const bool takes_receive = operation_rules[remote->operation].takes_receive;
	const bool under_way = stage_phase(&qp->receiver.pending.stage) == PHASE_CLAIMED;

	if (!srq || (takes_receive && under_way && qp->srq != arena_ref(&view->arena, srq)))
		return false;
	qp->pd = srq->pd;
	if (takes_receive) {
		qp->srq = arena_ref(&view->arena, srq);
		qp->recv_cq = srq->cq;
	}
	return true;
}

enum answer responder_execute(struct worker *worker, struct qp *qp, struct inbound *inbound)
{
	const uint32_t keys_before = worker->key_count;
	enum answer answer;

	if (unlikely(qp_state(qp) == IBV_QPS_RTR && !qp->receiver.established)) {
		qp->receiver.established = true;
		attention_raise_event(worker->view, &qp->attention, IBV_EVENT_COMM_EST);
	}
	if (unlikely(inbound->malformed))
		return refuse(worker->view, qp, inbound, ANSWER_INVALID_REQUEST,
			      IBV_EVENT_QP_REQ_ERR);
	if (unlikely(qp->xrc) && !responder_adopt_srq(worker->view, qp, inbound->remote))
		return inbound->repeated ? ANSWER_NONE
					 : refuse(worker->view, qp, inbound, ANSWER_INVALID_REQUEST,
						  IBV_EVENT_QP_ACCESS_ERR);
	if (operation_rules[inbound->remote->operation].remote_access)
		answer = execute_one_sided(worker, qp, inbound);
	else
		answer = execute_send(worker, qp, inbound);
	worker_drop_keys(worker, keys_before);
	return answer;
}
