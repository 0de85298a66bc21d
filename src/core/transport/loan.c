/* core/transport/loan.c: lends the plain work of an RC connection over the wire to the threads of
 * programs, and keeps the timers that they cannot. datapath/wire.h is their side. */
#include "core/transport/flow.h"
#include "datapath/completer.h"
#include "datapath/wire.h"

#define LONGEST_WATCH_NS NS_PER_S
/* A deserted lease, a held ACK or a stopped courier delays a packet by milliseconds. The peer's
 * time-out is most likely the same as ours. */
#define SHORTEST_TIMEOUT_NS (16 * NS_PER_MS)

/* The next burst of a stream comes sooner than the service could sleep and be woken. */
#define STREAM_BYTES 8192
#define STREAM_GAP_NS (25 * NS_PER_US)
/* A program that has sent or polled within this time may need the service's processor. */
#define PROGRAM_AT_REST_NS NS_PER_MS

static bool may_lend(const struct flow *flow)
{
	struct qp *qp = flow->qp;

	if (!qp->service.is_reliable || qp->service.is_dynamic || qp->checked || qp->is_chaotic ||
	    flow->congestion.is_limited || qp->attr.path_mig_state != IBV_MIG_MIGRATED ||
	    !state_receives(qp_state(qp)) || ack_timeout_ns(qp->attr.timeout) < SHORTEST_TIMEOUT_NS)
		return false;

	const struct route route = path_route(flow->view, qp_hca(flow->view, qp), &qp->path);

	return route.verdict == VERDICT_PACKET && !route.port;
}

/* Only a process with a connection on a rail looks at that when it polls. */
static void tell_owner(struct root *root, const struct qp *qp, uint8_t rail)
{
	for (struct export_entry *entry = root->exports; entry < root->exports + root->export_end;
	     entry++)
		if (entry->id && entry->guard && entry->pid == qp->pid)
			entry->wire_rails |= (uint16_t)(1U << rail);
}

bool loan_review(struct flow *flow)
{
	const struct registry_hooks *hooks = &registry_of(flow->view)->hooks;
	const struct ucontext *context = flow->record->resource.context;
	struct qp *qp = flow->qp;
	struct wire_source source;

	if (likely(!hooks->lend_socket))
		return false;
	if (!may_lend(flow) || !hooks->lend_socket(hooks->owner, context->device, qp, &source)) {
		atomic_store(&qp->loan.term, 0);
		return false;
	}
	if (!qp->loan.term)
		tell_owner(flow->view->root, qp, source.rail);
	qp->loan.sends_ect = flow->output.sends_ect;
	atomic_store(&qp->loan.source, source);
	atomic_store(&qp->loan.term, loan_term(flow->view, qp));
	return true;
}

/* No timer that a poster starts is due before our next look. Since that may be late, posters get as
 * long again. */
uint64_t loan_watch_sender(struct flow *flow, const struct requester *requester)
{
	struct wire_loan *loan = &flow->qp->loan;
	const struct outbound *out = requester->out;

	if (likely(!registry_of(flow->view)->hooks.lend_socket))
		return TIME_NEVER;
	loan->watched_until_ns = 0;
	if (!loan_review(flow))
		return TIME_NEVER;

	const uint64_t period_ns = MIN(completer_patience_ns(requester), LONGEST_WATCH_NS);
	const bool is_in_use = requester->now_ns < out->last_sent_ns + period_ns;

	/* Posters send no repeats, and do not tell the outlet how far they have come. */
	flow->outlet.is_repeating &= out->next.psn != out->fresh_psn;
	loan->watched_from_ns = requester->now_ns - MIN(requester->now_ns, period_ns / 2);
	loan->watched_until_ns = is_in_use ? requester->now_ns + 2 * period_ns : 0;
	return is_in_use ? requester->now_ns + period_ns : TIME_NEVER;
}

void loan_take_receiver(struct flow *flow)
{
	struct qp *qp = flow->qp;

	qp->loan.has_receiver = false;
	flow->message = qp->loan.message;
	if (qp->loan.ack_due_ns)
		replies_acknowledge(flow, OPCODE_ACK, qp->receiver.psn - 1);
	qp->loan.ack_due_ns = 0;
}

static bool owes_only_ack(const struct flow *flow)
{
	const struct replies *replies = &flow->replies;

	return replies->acknowledgement_due && !replies_have_response(flow) &&
	       replies->opcode == OPCODE_ACK && replies->syndrome == SYNDROME_ACK &&
	       ((replies->psn + 1) & flow->qp->psn_mask) == flow->qp->receiver.psn;
}

static void expect_stream(const struct flow *flow, const struct packet *packets, uint32_t count)
{
	struct loop *loop = registry_of(flow->view)->loop;
	const struct inlet *inlet = inlet_of(flow->view, loan_source(flow->qp).rail);
	const uint64_t active_ns = MAX(inlet->polled_ns, flow->qp->sender.outbound.last_sent_ns);

	if (count * packets->payload_bytes >= STREAM_BYTES &&
	    flow_now_ns(flow) > active_ns + PROGRAM_AT_REST_NS)
		loop->expects_until_ns = clock_now_ns() + STREAM_GAP_NS;
}

void loan_give_receiver(struct flow *flow, const struct packet *packets, uint32_t count)
{
	struct qp *qp = flow->qp;
	const uint64_t now_ns = flow_now_ns(flow);

	if (count && owes_only_ack(flow) && flow->message.kind == PACKET_UNDEFINED &&
	    loan_note_arrival(&flow->view->executor, qp, now_ns)) {
		flow->replies.acknowledgement_due = false;
		qp->loan.ack_due_ns = now_ns + ACK_HOLD_NS;
		resource_schedule(&flow->record->resource);
	}
	if (replies_pending(flow))
		replies_send(flow);
	qp->loan.message = flow->message;
	qp->loan.has_receiver = !replies_pending(flow);
	if (count)
		expect_stream(flow, packets, count);
}

bool loan_is_ack_due(struct flow *flow)
{
	const uint64_t due_ns = flow->qp->loan.ack_due_ns;

	if (likely(!due_ns) || due_ns > flow_now_ns(flow))
		return false;
	loan_note_silence(&flow->view->executor, flow->qp, flow_now_ns(flow));
	return true;
}

void loan_send_held_ack(struct qp_extension *extension)
{
	struct flow *flow = container_of(extension, struct flow, extension);

	loan_take_receiver(flow);
	replies_send(flow);
}
