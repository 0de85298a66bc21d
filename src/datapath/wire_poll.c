/* datapath/wire_poll.c: a thread that waits in vain reads a lent socket, and executes what has
 * come. The message lies in shared memory from the start. So the service can go on with it, in
 * order, from the first packet that is no plain success, or where the thread has stopped. */
#include "datapath/wire.h"

#include <errno.h>
#include <sys/syscall.h>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#else
#define __libc_single_threaded false
#endif

/* Spinners on other processors share the line, so the hint is not written at every look. */
#define HINT_INTERVAL_NS (2 * NS_PER_US)
/* A thread that still polls so long after a message is not about to answer it. */
#define ANSWER_PATIENCE_NS (10 * NS_PER_US)

/* Returns false if the socket cannot be read. */
static bool read_message(struct executor *executor, struct inlet *inlet)
{
	struct journal *journal = executor->journal;
	struct wire_record *record = wire_begin_record(executor);
	struct peer_fd *socket =
		record ? peer_fd_get(executor, inlet->export, PEER_FD_IF_CHEAP) : NULL;

	if (!socket)
		return false;
	record->inlet = arena_ref(&executor->view->arena, inlet);
	record->read =
		(struct mmsghdr){ udp_slot_header(&inlet->slot, journal->call), WIRE_NOTHING_READ };
	journal->call->iov_len = sizeof(inlet->slot.data);
	executor_publish(executor, journal->wire_step, WIRE_STEP_READING);

	const long count = executor_call_messages(executor, inlet->slot.data, SYS_recvmmsg,
						  socket->fd, &record->read, 1);

	peer_fd_put(socket);
	wire_finish_step(executor, journal);
	return count > 0 || count == -EAGAIN;
}

/* A write's last store must not be made twice. After a relief, the service can tell from the target
 * whether it was made, as long as no other thread can have changed that since. */
static bool may_execute(const struct view *view, const struct qp *qp, const struct packet_run *run)
{
	const enum operation operation = run->remote.operation;
	const struct operation_rules *rules = &operation_rules[operation];

	if (!run->count || rules->rd_atomic || rules->one_word || operation == OP_SEND_INV)
		return false;
	return !rules->remote_access ||
	       (__libc_single_threaded &&
		qp->pid == view->root->exports[export_index(view->self)].pid);
}

static NOINLINE void plan(struct wire_record *record, struct courier *courier, const struct qp *qp)
{
	const struct packet_run *run = &courier->run;

	record->message = run->message;
	record->psn = run->next_psn;
	record->msn = (qp->receiver.msn + run->inbound.last) & PSN_MASK;
	record->ack_due_ns = run->wants_ack ? courier->requester.now_ns : qp->loan.ack_due_ns;
	record->completes =
		run->inbound.last && operation_rules[run->remote.operation].takes_receive;
	record->solicited = run->remote.solicited;
	record->wc = placement_completion(courier->executor.view, qp, &run->inbound);
}

/* Returns how many packets it has executed, which are of one message. */
static uint32_t execute(struct courier *courier, struct qp *qp, const struct packet *packets,
			uint32_t count)
{
	struct executor *executor = &courier->executor;
	struct journal *journal = executor->journal;
	struct wire_record *record = wire_begin_record(executor);
	struct packet_run *run = &courier->run;

	if (!record || packets->psn != qp->receiver.psn)
		return 0;
	executor_step(executor);
	sequence_collect(run, &journal_scratch(journal)->data, qp, &qp->loan.message, packets,
			 count);
	if (!may_execute(executor->view, qp, run))
		return 0;
	plan(record, courier, qp);
	executor_publish(executor, journal->wire_step, WIRE_STEP_PLACING);

	const bool is_placed = placement_execute(executor, qp, &run->inbound) == PLACEMENT_DONE;
	const struct operation_rules *rules = &operation_rules[run->remote.operation];

	if (is_placed)
		executor_publish(executor, journal->wire_step, WIRE_STEP_RECEIVER);
	wire_finish_step(executor, journal);
	executor_drop_keys(executor, 0);
	if (!is_placed)
		return 0;
	if (unlikely(qp->counts_requests) && rules->remote_access && OPCODES[packets->opcode].first)
		receiver_tally(executor, qp, request_counter(rules));
	courier_count(courier, qp, &qp->receiver.counters.received, packets, run->count);
	return run->count;
}

/* The service's timer finds one held ACK of a rail, so the one before leaves. */
static void name_debtor(struct courier *courier, struct inlet *inlet, const struct qp *qp)
{
	struct arena *arena = &courier->executor.view->arena;
	const shm_ref debtor = inlet->debtor;

	if (debtor == arena_ref(arena, qp))
		return;
	if (debtor)
		courier_acknowledge(courier, arena_at(arena, debtor));
	executor_set(&courier->executor, inlet->debtor, arena_ref(arena, qp));
}

static uint32_t take_requests(struct courier *courier, struct inlet *inlet, struct qp *qp,
			      const struct packet *packets, uint32_t count)
{
	struct executor *executor = &courier->executor;
	const uint64_t now_ns = courier->requester.now_ns;
	struct wire_loan *loan = &qp->loan;
	uint32_t done = 0;

	name_debtor(courier, inlet, qp);
	if (receiver_lock(executor, qp, packets->dest_qpn) != RECEIVER_LOCKED)
		return 0;
	if (!loan->has_receiver || !loan_holds(executor->view, qp) ||
	    !responder_establish(executor->view, qp))
		count = 0;
	count = courier_admit(courier, qp, packets, count);
	for (uint32_t run = 1; run && receiver_settle(executor, qp) && done < count; done += run)
		run = execute(courier, qp, packets + done, count - done);

	const bool holds_ack = done && loan->message.kind == PACKET_UNDEFINED &&
			       loan_note_arrival(executor, qp, now_ns);

	if (holds_ack)
		executor_set(executor, loan->ack_due_ns, now_ns + ACK_HOLD_NS);
	receiver_unlock(executor, qp);
	if (!holds_ack)
		courier_acknowledge(courier, qp);
	return done;
}

/* Returns how many of the packets that have arrived are dealt with. */
static uint32_t take_packets(struct courier *courier, struct inlet *inlet, uint32_t count)
{
	struct view *view = courier->executor.view;
	uint32_t done = 0;

	for (uint32_t end = 0; done == end && done < count;) {
		const struct packet *first = &courier->arrived[done];
		const bool is_response = opcode_is_response(first->opcode);
		struct qp *qp = qp_find(view, arena_at(&view->arena, inlet->hca), first->dest_qpn);

		if (!qp || !loan_holds(view, qp))
			break;
		while (++end < count && courier->arrived[end].dest_qpn == first->dest_qpn &&
		       opcode_is_response(courier->arrived[end].opcode) == is_response)
			continue;
		done += is_response ? courier_run_sender(courier, qp, first, end - done)
				    : take_requests(courier, inlet, qp, first, end - done);
	}
	return done;
}

/* Returns how many sound packets lead what is left of the message. */
static NOINLINE uint32_t decode(struct courier *courier, struct bytes rest)
{
	uint32_t count = 0;

	while (count < BURST_PACKETS && rest.length &&
	       udp_decode_next(&courier->envelope, &rest, &courier->arrived[count]) == UDP_SOUND)
		count++;
	return count;
}

static NOINLINE void read_envelope(struct courier *courier, const struct inlet *inlet,
				   struct udp_lengths lengths)
{
	courier->port = inlet->port;
	courier->envelope = udp_read_envelope(&inlet->slot, lengths, &inlet->gid);
}

/* A packet that is executed again after a relief is a duplicate, and is only acknowledged. */
void courier_take_message(struct courier *courier, struct inlet *inlet)
{
	struct executor *executor = &courier->executor;
	const struct udp_lengths lengths = inlet->lengths;
	struct bytes rest = { inlet->slot.data, lengths.data };

	executor_set(executor, inlet->messages, inlet->messages + 1);
	read_envelope(courier, inlet, lengths);
	for (uint32_t done = BURST_PACKETS; done == BURST_PACKETS && rest.length;) {
		done = take_packets(courier, inlet, decode(courier, rest));
		rest = bytes_after(
			rest, MIN(rest.length, (size_t)done * courier->envelope.segment_bytes));
		executor_set(executor, inlet->taken_bytes, lengths.data - rest.length);
	}
	if (lengths.data && !rest.length)
		executor_publish(executor, inlet->is_full, false);
}

static void stop_awaiting_answer(struct courier *courier, struct qp *qp)
{
	const uint64_t now_ns = courier->requester.now_ns;

	if (!qp->loan.ack_due_ns || now_ns < qp->loan.arrived_ns + ANSWER_PATIENCE_NS)
		return;
	loan_note_silence(&courier->executor, qp, now_ns);
	courier_acknowledge(courier, qp);
}

/* Returns true if it leaves packets to the service. Only a thread that reads renews the lease. */
static bool attend(struct courier *courier, struct inlet *inlet)
{
	struct executor *executor = &courier->executor;

	if (!inlet_is_lent(inlet, courier->requester.now_ns) || inlet->is_full ||
	    !read_message(executor, inlet))
		return false;
	executor_set(executor, inlet->polled_ns, courier->requester.now_ns);
	if (inlet->is_full)
		courier_take_message(courier, inlet);
	else if (inlet->debtor)
		stop_awaiting_answer(courier, arena_at(&executor->view->arena, inlet->debtor));
	return inlet->is_full;
}

static void hand_back(struct view *view, uint32_t rail)
{
	view->ops->notify(view,
			  &(struct service_request){ .kind = REQUEST_OF_WIRE, .number = rail });
}

static bool look(struct view *view, uint32_t rail, uint64_t now_ns)
{
	struct inlet *inlet = inlet_of(view, rail);
	bool leaves_packets = false;

	if (!inlet_is_lent(inlet, now_ns)) {
		if (!inlet->lent_ns && now_ns - inlet->polled_ns > HINT_INTERVAL_NS)
			atomic_store_explicit(&inlet->polled_ns, now_ns, memory_order_relaxed);
		return false;
	}

	struct courier *courier = courier_begin(view, now_ns);

	if (!courier)
		return false;
	if (lock_take_free(&courier->executor, &inlet->lock)) {
		leaves_packets = attend(courier, inlet);
		lock_release(&courier->executor, &inlet->lock);
	}
	courier_end(courier);
	if (leaves_packets)
		hand_back(view, rail);
	return !inlet->is_full;
}

static uint32_t own_rails(const struct view *view)
{
	return view->root->exports[export_index(view->self)].wire_rails;
}

bool wire_poll(struct view *view)
{
	bool is_lent = false;

	for (uint32_t rails = own_rails(view); rails; rails &= rails - 1)
		is_lent |= look(view, (uint32_t)__builtin_ctz(rails), clock_now_ns());
	return is_lent;
}

void wire_stop_polling(struct view *view)
{
	for (uint32_t rails = own_rails(view); rails; rails &= rails - 1) {
		const uint32_t rail = (uint32_t)__builtin_ctz(rails);

		if (inlet_of(view, rail)->lent_ns)
			hand_back(view, rail);
	}
}
