#include "datapath/wire.h"

#define ANSWER_NS (120 * NS_PER_US)
#define ANSWERS_TO_HOLD 4
/* A held ACK that nobody has come for costs one answer for each of these that it has waited. */
#define SILENCE_NS (16 * NS_PER_US)
#define MOST_ANSWERS_OWED 256U

bool loan_note_arrival(struct executor *executor, struct qp *qp, uint64_t now_ns)
{
	struct wire_loan *loan = &qp->loan;

	if (loan->arrived_ns)
		executor_set(executor, loan->answers, MIN(loan->answers, 0));
	executor_set(executor, loan->arrived_ns, now_ns);
	return loan->answers >= ANSWERS_TO_HOLD;
}

void loan_note_answer(struct executor *executor, struct qp *qp, uint64_t now_ns)
{
	struct wire_loan *loan = &qp->loan;
	const uint64_t arrived_ns = loan->arrived_ns;

	if (!arrived_ns)
		return;
	executor_set(executor, loan->answers,
		     now_ns < arrived_ns + ANSWER_NS ? MIN(loan->answers + 1, ANSWERS_TO_HOLD)
						     : MIN(loan->answers, 0));
	executor_set(executor, loan->arrived_ns, 0);
}

void loan_note_silence(struct executor *executor, struct qp *qp, uint64_t now_ns)
{
	struct wire_loan *loan = &qp->loan;
	const uint64_t waited_ns = now_ns - MIN(now_ns, loan->arrived_ns ?: now_ns);

	if (loan->answers >= ANSWERS_TO_HOLD)
		executor_set(executor, loan->answers,
			     -(int32_t)MIN(waited_ns / SILENCE_NS, MOST_ANSWERS_OWED));
}

static bool apply_sender(struct executor *executor, const struct wire_record *record, struct qp *qp)
{
	void *ring = queue_ring(executor, &qp->sender.queue);

	if (!ring)
		return false;
	executor_copy(executor, &qp->sender.outbound, &record->outbound, sizeof(record->outbound));
	executor_set(executor, qp->sender.psn, record->outbound.fresh_psn & qp->psn_mask);
	if (record->retires)
		sender_retire(executor, qp, ring, record->cursor);
	if (record->completes)
		stage_set(executor, &qp->sender.pending.stage, PHASE_COMPLETED);
	return true;
}

static void apply_receiver(struct executor *executor, const struct wire_record *record,
			   struct qp *qp)
{
	executor_set(executor, qp->receiver.psn, record->psn);
	executor_set(executor, qp->receiver.msn, record->msn);
	executor_copy(executor, &qp->loan.message, &record->message, sizeof(record->message));
	executor_set(executor, qp->loan.ack_due_ns, record->ack_due_ns);
	if (!record->completes)
		return;
	receiver_prepare(executor, qp, record->wc, record->solicited);
	stage_set(executor, &qp->receiver.pending.stage, PHASE_COMPLETED);
}

static void apply_reading(struct executor *executor, const struct wire_record *record,
			  struct inlet *inlet)
{
	const struct udp_lengths lengths = udp_lengths_of(&record->read);

	if (record->read.msg_len == WIRE_NOTHING_READ)
		return;
	executor_set(executor, inlet->lengths.data, lengths.data);
	executor_set(executor, inlet->lengths.control, lengths.control);
	executor_set(executor, inlet->taken_bytes, 0);
	executor_publish(executor, inlet->is_full, true);
}

bool wire_finish_step(struct executor *executor, struct journal *journal)
{
	const struct wire_record *record = (const struct wire_record *)journal->wire_record;
	struct arena *arena = &executor->view->arena;
	const enum wire_step step = journal->wire_step;

	if (step == WIRE_STEP_SENDER &&
	    !apply_sender(executor, record, arena_at(arena, journal->qp)))
		return false;
	if (step == WIRE_STEP_RECEIVER)
		apply_receiver(executor, record, arena_at(arena, journal->peer));
	if (step == WIRE_STEP_READING)
		apply_reading(executor, record, arena_at(arena, record->inlet));
	executor_set(executor, journal->landing.kind, LANDING_NONE);
	executor_publish(executor, journal->wire_step, WIRE_STEP_NONE);
	return true;
}

bool wire_commit_sender(const struct requester *requester, const struct send_request *retired)
{
	struct executor *executor = requester->executor;
	struct wire_record *record = wire_begin_record(executor);
	struct qp *qp = requester->qp;
	const struct queue *queue = &qp->sender.queue;

	if (!record)
		return false;
	record->outbound = *requester->out;
	record->retires = retired;
	record->cursor = queue_after(queue, queue_cursor(queue), retired ? retired->slots : 0);
	record->completes = retired && sender_prepare(executor, qp, retired, IBV_WC_SUCCESS);
	if (!executor_publish(executor, executor->journal->wire_step, WIRE_STEP_SENDER))
		return false;
	if (!wire_finish_step(executor, executor->journal))
		executor_give_up(executor);
	if (record->completes)
		sender_settle(executor, qp);
	return !executor_is_fenced(executor);
}
