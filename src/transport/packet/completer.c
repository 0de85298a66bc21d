#include "transport/packet/completer.h"

#include "hca/control/migration.h"
#include "transport/diagnosis/diagnosis.h"
#include "transport/operation.h"
#include "transport/packet/burst.h"
#include "transport/requester.h"

/* Turns of the loop that a request and its answer may need, if the service was late. */
#define LATE_TURNS 6

void completer_start_timers(struct flow *flow)
{
	struct outbound *out = &flow->outbound;

	if (out->timeout_ns == TIME_NEVER)
		out->timeout_ns =
			time_after(flow_now_ns(flow), ack_timeout_ns(flow->qp->attr.timeout));
	if (out->probe_ns == TIME_NEVER && flow->qp->attr.retry_cnt)
		out->probe_ns = time_after(flow_now_ns(flow),
					   window_probe_delay_ns(&out->window, out->probes));
}

static void stop_timers(struct outbound *out)
{
	out->timeout_ns = TIME_NEVER;
	out->probe_ns = TIME_NEVER;
	out->late_turns = 0;
}

static void rewind_cursor(struct outbound *out)
{
	out->next = (struct cursor){ .psn = out->acked_psn, .first_psn = out->head_psn };
}

static void make_progress(struct flow *flow, uint64_t psn)
{
	struct outbound *out = &flow->outbound;

	window_acknowledged(&out->window, (uint32_t)(psn - out->acked_psn), psn, flow_now_ns(flow));
	out->acked_psn = psn;
	out->retries = 0;
	out->rnr_retries = 0;
	out->probes = 0;
	out->went_back = false;
	out->not_before_ns = 0;
	stop_timers(out);
	if (out->next.psn <= psn && !out->next.position)
		rewind_cursor(out);
	else if (out->next.psn > psn && flow->qp->type == IBV_QPT_RC)
		completer_start_timers(flow);
}

/* Everything of the request at the head is acknowledged. */
static void retire(struct flow *flow, void *ring, const struct send_request *request)
{
	const struct operation_rules *rules = &operation_rules[request->remote.operation];
	struct outbound *out = &flow->outbound;

	out->head_psn = out->acked_psn;
	if (out->next.position) {
		out->next.position--;
		out->next.fetches -= MIN(out->next.fetches, rules->fetches);
		out->next.receives -= MIN(out->next.receives, rules->takes_receive);
	} else {
		rewind_cursor(out);
	}
	if (out->credits != CREDITS_UNLIMITED)
		out->credits -= MIN(out->credits, rules->takes_receive);
	if (flow->qp->type == IBV_QPT_UC)
		diagnose_first_unreliable(flow->view, flow->qp);
	sender_complete(flow->view, flow->qp, ring, request, IBV_WC_SUCCESS);
}

void completer_end_unsent(struct flow *flow, void *ring, const struct send_request *request,
			  enum ibv_wc_status status)
{
	stop_timers(&flow->outbound);
	if (status != IBV_WC_SUCCESS)
		diagnose_send(flow->view, flow->qp, request, status,
			      (uint32_t)flow->outbound.acked_psn & flow->qp->psn_mask);
	sender_complete(flow->view, flow->qp, ring, request, status);
}

static bool fail_head(struct flow *flow, void *ring, enum ibv_wc_status status)
{
	struct send_request request;

	if (!sender_settle(flow->view, flow->qp))
		return false;
	burst_read_request(flow, ring, 0, &request);
	completer_end_unsent(flow, ring, &request, status);
	return true;
}

bool completer_acknowledge(struct flow *flow, void *ring, uint64_t psn)
{
	struct outbound *out = &flow->outbound;
	struct send_request request;

	while (out->acked_psn < psn && flow_is_sending(flow)) {
		if (!sender_settle(flow->view, flow->qp))
			return false;

		const enum ibv_wc_status status = burst_read_request(flow, ring, 0, &request);
		const uint64_t end = out->head_psn + burst_psn_count(flow->qp, &request);

		/* The program has changed a request that it had posted. */
		if (status != IBV_WC_SUCCESS || end <= out->acked_psn)
			return fail_head(flow, ring, IBV_WC_LOC_QP_OP_ERR);
		if (operation_rules[request.remote.operation].fetches)
			break;
		make_progress(flow, MIN(psn, end));
		if (end <= psn)
			retire(flow, ring, &request);
	}
	return true;
}

static void go_back(struct flow *flow, bool reported)
{
	struct outbound *out = &flow->outbound;

	qp_count_incident(flow->view, flow->qp, INCIDENT_RETRY);
	window_lost(&out->window, reported);
	rewind_cursor(out);
	out->probe_ns = TIME_NEVER;
}

static bool retry(struct flow *flow, void *ring, bool reported)
{
	struct outbound *out = &flow->outbound;

	if (out->retries < flow->qp->attr.retry_cnt) {
		out->retries++;
	} else if (migration_is_armed(flow->view, flow->qp)) {
		if (!migration_switch_sender(flow->view, flow->qp))
			return false;
		out->retries = 0;
	} else {
		if (!fail_head(flow, ring, IBV_WC_RETRY_EXC_ERR))
			return false;
		qp_count_incident(flow->view, flow->qp, INCIDENT_RETRIES_EXCEEDED);
		return true;
	}
	stop_timers(out);
	go_back(flow, reported);
	return true;
}

/* Many packets may tell of one gap, and only the first counts. */
static bool report_gap(struct flow *flow, void *ring)
{
	struct outbound *out = &flow->outbound;

	if (out->went_back || out->next.psn == out->acked_psn)
		return true;
	out->went_back = retry(flow, ring, true);
	return out->went_back;
}

static bool wait_for_receiver(struct flow *flow, void *ring, uint8_t timer_code)
{
	const struct qp *qp = flow->qp;
	struct outbound *out = &flow->outbound;

	/* A second NAK for the same transmission. */
	if (out->next.psn == out->acked_psn)
		return true;
	if (!sender_settle(flow->view, flow->qp))
		return false;
	qp_count_incident(flow->view, qp, INCIDENT_RNR_RECEIVED);
	if (qp->attr.rnr_retry != RNR_RETRY_FOREVER && out->rnr_retries++ >= qp->attr.rnr_retry) {
		qp_count_incident(flow->view, qp, INCIDENT_RNR_RETRIES_EXCEEDED);
		return fail_head(flow, ring, IBV_WC_RNR_RETRY_EXC_ERR);
	}
	out->retries = 0;
	out->probes = 0;
	out->credits = 0;
	out->not_before_ns = time_after(flow_now_ns(flow), rnr_delay_ns(timer_code));
	out->window.timed_since_ns = TIME_NEVER;
	stop_timers(out);
	rewind_cursor(out);
	return true;
}

/* For the first PSN that is not acknowledged. */
static bool take_nak(struct flow *flow, void *ring, uint8_t syndrome)
{
	static const enum answer answers[] = {
		[NAK_INVALID_REQUEST] = ANSWER_INVALID_REQUEST,
		[NAK_REMOTE_ACCESS] = ANSWER_ACCESS_ERROR,
		[NAK_REMOTE_OPERATION] = ANSWER_OPERATION_ERROR,
	};
	const uint8_t code = syndrome_code(syndrome);

	if (syndrome_kind(syndrome) == SYNDROME_RNR_NAK)
		return wait_for_receiver(flow, ring, code);
	if (code == NAK_PSN_SEQUENCE)
		return report_gap(flow, ring);
	return fail_head(flow, ring,
			 code < ARRAY_SIZE(answers) ? requester_status(answers[code])
						    : IBV_WC_BAD_RESP_ERR);
}

static void take_credits(struct outbound *out, const struct packet *packet)
{
	const uint8_t code = syndrome_code(packet->syndrome);

	if (opcode_has(packet->opcode, HAS_AETH))
		out->credits =
			code == CREDIT_CODE_INVALID ? CREDITS_UNLIMITED : credits_of_code(code);
}

/* Collects the responses that follow each other and have the right length. Returns how many. */
static uint32_t collect_data(const struct flow *flow, const struct packet *packets, uint32_t count,
			     uint32_t rest, struct spans *data, uint32_t *length)
{
	const uint32_t mtu = mtu_bytes(flow->qp->attr.path_mtu);
	uint32_t run = 0;

	for (; run < MIN(count, BURST_PACKETS) && (!run || *length < rest); run++) {
		const struct packet *packet = &packets[run];

		if (OPCODES[packet->opcode].kind != PACKET_READ_RESPONSE ||
		    packet->psn != ((packets->psn + run) & flow->qp->psn_mask) ||
		    packet->payload_bytes != MIN(mtu, rest - *length))
			break;
		spans_append_own(data, packet->payload, packet->payload_bytes);
		*length += packet->payload_bytes;
	}
	return run;
}

static enum copy_result store(struct worker *worker, const struct flow *flow,
			      const struct send_request *request, const struct spans *data,
			      uint32_t offset, uint32_t length)
{
	struct spans target;
	enum copy_result result = COPY_TARGET_FAULT;

	target.count = 0;
	if (requester_gather(worker, flow->qp, request, offset, length, &target) == IBV_WC_SUCCESS)
		result = memory_copy(flow->view, &target, data, length, COPY_TAIL_LAST);
	worker_drop_keys(worker, 0);
	return result;
}

/* The first of `packets` has the PSN that the request at the head waits for. */
static uint32_t take_data(struct worker *worker, struct flow *flow, void *ring,
			  const struct packet *packets, uint32_t count)
{
	struct outbound *out = &flow->outbound;
	const uint32_t offset =
		(uint32_t)(out->acked_psn - out->head_psn) * mtu_bytes(flow->qp->attr.path_mtu);
	struct send_request request;
	struct spans data;
	uint32_t run = 0, length = 0;

	if (!sender_settle(flow->view, flow->qp))
		return 0;
	if (burst_read_request(flow, ring, 0, &request) != IBV_WC_SUCCESS ||
	    offset > request.length)
		return fail_head(flow, ring, IBV_WC_LOC_QP_OP_ERR);
	data.count = 0;
	if (request.remote.operation == OP_ATOMIC_WRITE)
		return completer_acknowledge(flow, ring, out->acked_psn + 1);
	if (request.remote.operation == OP_READ) {
		run = collect_data(flow, packets, count, (uint32_t)request.length - offset, &data,
				   &length);
	} else if (operation_rules[request.remote.operation].fetches && !offset &&
		   OPCODES[packets->opcode].kind == PACKET_ATOMIC_ACK) {
		run = 1;
		length = sizeof(packets->original);
		spans_add_own(&data, &packets->original, length);
	}
	if (!run)
		return fail_head(flow, ring, IBV_WC_BAD_RESP_ERR);

	const enum copy_result result = store(worker, flow, &request, &data, offset, length);

	if (result == COPY_BUSY || result == COPY_GONE)
		return result == COPY_GONE ? run : 0;
	if (result != COPY_DONE)
		return fail_head(flow, ring, IBV_WC_LOC_PROT_ERR);
	make_progress(flow, out->acked_psn + run);
	if (offset + length == request.length)
		retire(flow, ring, &request);
	take_credits(out, &packets[run - 1]);
	return run;
}

/* Returns how many packets are dealt with: 0 if something is busy. */
static uint32_t take_response(struct worker *worker, struct flow *flow, void *ring,
			      const struct packet *packets, uint32_t count)
{
	struct outbound *out = &flow->outbound;
	const uint64_t psn =
		out->acked_psn + ((packets->psn - out->acked_psn) & flow->qp->psn_mask);
	const enum syndrome_kind kind = opcode_has(packets->opcode, HAS_AETH)
						? syndrome_kind(packets->syndrome)
						: SYNDROME_ACK;
	const bool has_data = OPCODES[packets->opcode].kind != PACKET_ACK;
	/* Every response acknowledges what came before it (9.7.5.1). */
	const uint64_t acknowledged = psn + (!has_data && kind == SYNDROME_ACK);

	/* A duplicate, or a ghost from an earlier connection. */
	if (psn >= out->fresh_psn || kind == SYNDROME_RESERVED)
		return 1;
	if (!completer_acknowledge(flow, ring, acknowledged))
		return 0;
	if (!flow_is_sending(flow))
		return 1;
	/* An implied NAK: the response to a read or an atomic is missing. */
	if (out->acked_psn < acknowledged)
		return report_gap(flow, ring);
	if (kind != SYNDROME_ACK)
		return take_nak(flow, ring, packets->syndrome);
	if (has_data)
		return take_data(worker, flow, ring, packets, count);
	take_credits(out, packets);
	return 1;
}

uint32_t completer_receive(struct worker *worker, struct flow *flow, const struct packet *packets,
			   uint32_t count)
{
	void *ring = queue_ring(flow->view, &flow->qp->sender.queue);
	uint32_t done = 0;

	for (uint32_t run = 1; ring && run && done < count; done += run) {
		if (!flow_is_sending(flow))
			return count;
		run = take_response(worker, flow, ring, packets + done, count - done);
	}
	return done;
}

/* Whether the answer is only waiting for a lock, at either end. */
static bool answer_is_held_up(const struct flow *flow)
{
	const struct qp_record *record = flow_local_peer(flow);
	const struct flow *peer = record ? flow_of(record) : NULL;

	return flow->responses.count ||
	       (peer && peer->qp->attr.dest_qp_num == flow->qp->number && peer->receiver_busy);
}

bool completer_check_timers(struct flow *flow, void *ring)
{
	struct outbound *out = &flow->outbound;
	const uint64_t now_ns = flow_now_ns(flow);

	if (now_ns < MIN(out->timeout_ns, out->probe_ns))
		return true;
	if (answer_is_held_up(flow)) {
		stop_timers(out);
		completer_start_timers(flow);
		return true;
	}
	if (out->late_turns++ < LATE_TURNS)
		return true;
	if (now_ns >= out->timeout_ns)
		return retry(flow, ring, false);
	/* A probe uses up no retry, and leaves the time-out running. */
	out->late_turns = 0;
	out->probes++;
	out->went_back = true;
	go_back(flow, false);
	return true;
}
