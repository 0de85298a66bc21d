#include "datapath/completer.h"

#include "base/clock.h"
#include "base/util.h"
#include "datapath/qp.h"
#include "datapath/request.h"
#include "datapath/requester.h"
#include "datapath/wire.h"
#include "proto/ib/packet.h"

#define FIRST_CWND 32
#define MIN_CWND 8U
#define MAX_CWND 256U
#define LOSSY_PACKETS 4096
#define MAX_PROBES 3
#define PROBE_SLACK_NS (300 * NS_PER_US)

void cwnd_init(struct cwnd *cwnd)
{
	*cwnd = (struct cwnd){ .packets = FIRST_CWND, .timed_since_ns = TIME_NEVER };
}

void cwnd_sent(struct cwnd *cwnd, uint64_t psn, uint64_t now_ns)
{
	if (cwnd->timed_since_ns != TIME_NEVER)
		return;
	cwnd->timed_psn = psn;
	cwnd->timed_since_ns = now_ns;
}

/* `count` more packets are acknowledged: all before `psn`. */
static void cwnd_acknowledged(struct cwnd *cwnd, uint32_t count, uint64_t psn, uint64_t now_ns)
{
	const uint32_t cost = cwnd->has_shrunk ? cwnd->packets : 1;

	if (cwnd->timed_since_ns != TIME_NEVER && psn > cwnd->timed_psn) {
		/* A poster may have sent it since the service read its clock. */
		const uint64_t sample_ns = now_ns - MIN(now_ns, cwnd->timed_since_ns) + 1;

		cwnd->round_trip_ns =
			cwnd->round_trip_ns ? (7 * cwnd->round_trip_ns + sample_ns) / 8 : sample_ns;
		cwnd->timed_since_ns = TIME_NEVER;
	}
	cwnd->lossy_for -= MIN(cwnd->lossy_for, count);
	cwnd->growth += count;
	cwnd->packets = MIN(cwnd->packets + cwnd->growth / cost, MAX_CWND);
	cwnd->growth %= cost;
}

static void cwnd_lost(struct cwnd *cwnd, bool reported)
{
	cwnd->packets = MAX(cwnd->packets * 2 / 3, MIN_CWND);
	cwnd->growth = 0;
	cwnd->has_shrunk = true;
	/* An acknowledgement does not say which transmission it answers. */
	cwnd->timed_since_ns = TIME_NEVER;
	if (reported)
		cwnd->lossy_for = LOSSY_PACKETS;
}

/* How long to wait for progress before sending again, ahead of the time-out, when that has been
 * done `probes` times in vain. TIME_NEVER unless the path is known to lose packets. */
static uint64_t cwnd_probe_delay_ns(const struct cwnd *cwnd, uint8_t probes)
{
	if (!cwnd->lossy_for || !cwnd->round_trip_ns || probes >= MAX_PROBES)
		return TIME_NEVER;
	return (2 * cwnd->round_trip_ns + PROBE_SLACK_NS) << probes;
}

enum ibv_wc_status requester_read(const struct requester *requester, void *ring, uint32_t position,
				  struct send_request *request)
{
	const struct qp *qp = requester->qp;

	sender_read(requester->view, qp, ring, queue_cursor(&qp->sender.queue) + position, request);
	return requester_check(qp, request);
}

/* Turns of the loop that a request and its response may need, if the service was late. */
#define LATE_TURNS 6

/* Senders that lose packets together would retry together for ever, if their timers were as exact
 * as a timed fabric's clock. A time-out may last up to four times its value (9.7.6.1.3). */
static uint64_t ack_wait_ns(const struct requester *requester)
{
	const struct qp *qp = requester->qp;
	const uint64_t timeout_ns = ack_timeout_ns(qp->attr.timeout);
	const uint8_t retries = requester->out->retries;

	if (likely(!retries) || !requester->output->is_timed || !qp->attr.timeout)
		return timeout_ns;
	return timeout_ns +
	       hash_add(hash_add(hash_add(0, qp->number), qp->attr.dest_qp_num), retries) %
		       timeout_ns;
}

void completer_start_timers(const struct requester *requester)
{
	struct outbound *out = requester->out;

	if (out->timeout_ns == TIME_NEVER)
		out->timeout_ns = time_after(requester->now_ns, ack_wait_ns(requester));
	if (out->probe_ns == TIME_NEVER && requester->qp->attr.retry_cnt &&
	    !requester->output->is_timed)
		out->probe_ns =
			time_after(requester->now_ns, cwnd_probe_delay_ns(&out->cwnd, out->probes));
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

static void make_progress(const struct requester *requester, uint64_t psn)
{
	struct outbound *out = requester->out;

	cwnd_acknowledged(&out->cwnd, (uint32_t)(psn - out->acked_psn), psn, requester->now_ns);
	out->acked_psn = psn;
	out->retries = 0;
	out->rnr_retries = 0;
	out->probes = 0;
	out->went_back = false;
	out->not_before_ns = 0;
	stop_timers(out);
	if (out->next.psn <= psn && !out->next.position)
		rewind_cursor(out);
	else if (out->next.psn > psn && requester->qp->service.is_reliable)
		completer_start_timers(requester);
}

/* Everything of the request at the head is acknowledged. */
static void retire(const struct requester *requester, void *ring,
		   const struct send_request *request)
{
	const struct operation_rules *rules = &operation_rules[request->remote.operation];
	struct outbound *out = requester->out;

	out->head_psn = out->acked_psn;
	if (out->next.position) {
		out->next.position -= MIN(out->next.position, request->slots);
		out->next.rd_atomic -= MIN(out->next.rd_atomic, rules->rd_atomic);
		out->next.receives -= MIN(out->next.receives, rules->takes_receive);
	} else {
		rewind_cursor(out);
	}
	if (out->credits != CREDITS_UNLIMITED)
		out->credits -= MIN(out->credits, rules->takes_receive);
	if (requester_is_poster(requester)) {
		wire_commit_sender(requester, request);
		return;
	}
	if (!requester->qp->service.is_reliable && requester->qp->service.is_connected)
		requester->output->report_end(requester->view, requester->qp, request,
					      IBV_WC_SUCCESS, 0);
	sender_complete(requester->view, requester->qp, ring, request, IBV_WC_SUCCESS);
}

void completer_end_unsent(const struct requester *requester, void *ring,
			  const struct send_request *request, enum ibv_wc_status status)
{
	stop_timers(requester->out);
	if (status != IBV_WC_SUCCESS || !requester->qp->service.is_connected)
		requester->output->report_end(requester->view, requester->qp, request, status,
					      (uint32_t)requester->out->acked_psn &
						      requester->qp->psn_mask);
	sender_complete(requester->view, requester->qp, ring, request, status);
}

/* Room for the request at the head, which a poster's stack lacks. */
static struct send_request *head_room(const struct requester *requester)
{
	return &journal_scratch(requester->executor->journal)->request;
}

static bool fail_head(const struct requester *requester, void *ring, enum ibv_wc_status status)
{
	struct send_request *request = head_room(requester);

	if (requester_is_poster(requester) || !sender_settle(requester->executor, requester->qp))
		return false;
	requester_read(requester, ring, 0, request);
	completer_end_unsent(requester, ring, request, status);
	return true;
}

bool completer_acknowledge(const struct requester *requester, void *ring, uint64_t psn)
{
	struct outbound *out = requester->out;
	struct send_request *request = head_room(requester);

	while (out->acked_psn < psn && qp_is_sending(requester->qp)) {
		if (!sender_settle(requester->executor, requester->qp))
			return false;

		const enum ibv_wc_status status = requester_read(requester, ring, 0, request);
		const uint64_t end = out->head_psn + request_psn_count(requester->qp, request);

		/* The program has changed a request that it had posted. */
		if (status != IBV_WC_SUCCESS || end <= out->acked_psn)
			return fail_head(requester, ring, IBV_WC_LOC_QP_OP_ERR);
		if (operation_rules[request->remote.operation].rd_atomic)
			break;
		make_progress(requester, MIN(psn, end));
		if (end <= psn)
			retire(requester, ring, request);
	}
	return true;
}

static void go_back(const struct requester *requester, bool reported)
{
	struct outbound *out = requester->out;

	qp_count(requester->view, requester->qp, HW_RETRY);
	cwnd_lost(&out->cwnd, reported);
	requester->output->go_back(requester->output);
	rewind_cursor(out);
	out->probe_ns = TIME_NEVER;
}

static bool retry(const struct requester *requester, void *ring, bool reported)
{
	struct outbound *out = requester->out;

	if (out->retries < requester->qp->attr.retry_cnt) {
		out->retries++;
	} else if (migration_is_armed(requester->view, requester->qp)) {
		if (!requester->output->migrate(requester->view, requester->qp))
			return false;
		out->retries = 0;
	} else {
		if (!fail_head(requester, ring, IBV_WC_RETRY_EXC_ERR))
			return false;
		qp_count(requester->view, requester->qp, HW_RETRIES_EXCEEDED);
		return true;
	}
	stop_timers(out);
	go_back(requester, reported);
	return true;
}

/* Many packets may tell of one gap, and only the first counts. */
static bool report_gap(const struct requester *requester, void *ring, enum hw_counter sign)
{
	struct outbound *out = requester->out;

	if (requester_is_poster(requester))
		return false;
	if (out->went_back || out->next.psn == out->acked_psn)
		return true;
	out->went_back = retry(requester, ring, true);
	if (out->went_back)
		qp_count(requester->view, requester->qp, sign);
	return out->went_back;
}

static bool wait_for_receiver(const struct requester *requester, void *ring, uint8_t timer_code)
{
	const struct qp *qp = requester->qp;
	struct outbound *out = requester->out;

	/* This is a second NAK for the same transmission. */
	if (out->next.psn == out->acked_psn)
		return true;
	if (!sender_settle(requester->executor, requester->qp))
		return false;
	qp_count(requester->view, qp, HW_RNR_RECEIVED);
	if (qp->attr.rnr_retry != RNR_RETRY_FOREVER && out->rnr_retries++ >= qp->attr.rnr_retry) {
		qp_count(requester->view, qp, HW_RNR_RETRIES_EXCEEDED);
		return fail_head(requester, ring, IBV_WC_RNR_RETRY_EXC_ERR);
	}
	out->retries = 0;
	out->probes = 0;
	out->credits = 0;
	out->not_before_ns = time_after(requester->now_ns, rnr_delay_ns(timer_code));
	out->cwnd.timed_since_ns = TIME_NEVER;
	stop_timers(out);
	requester->output->go_back(requester->output);
	rewind_cursor(out);
	return true;
}

/* A NAK speaks of the first PSN that is not acknowledged. */
static bool take_nak(const struct requester *requester, void *ring, uint8_t syndrome)
{
	static const enum ibv_wc_status statuses[] = {
		[NAK_INVALID_REQUEST] = IBV_WC_REM_INV_REQ_ERR,
		[NAK_REMOTE_ACCESS] = IBV_WC_REM_ACCESS_ERR,
		[NAK_REMOTE_OPERATION] = IBV_WC_REM_OP_ERR,
	};
	const uint8_t code = syndrome_code(syndrome);

	if (syndrome_kind(syndrome) == SYNDROME_RNR_NAK)
		return wait_for_receiver(requester, ring, code);
	if (code == NAK_PSN_SEQUENCE)
		return report_gap(requester, ring, HW_SEQUENCE_NAK);
	return fail_head(requester, ring,
			 code < ARRAY_SIZE(statuses) ? statuses[code] : IBV_WC_BAD_RESP_ERR);
}

static void take_credits(struct outbound *out, const struct packet *packet)
{
	const uint8_t code = syndrome_code(packet->syndrome);

	if (opcode_has(packet->opcode, HAS_AETH))
		out->credits =
			code == CREDIT_CODE_INVALID ? CREDITS_UNLIMITED : credits_of_code(code);
}

/* Collects the responses that follow each other and have the right length. Returns how many. */
static uint32_t collect_data(const struct requester *requester, const struct packet *packets,
			     uint32_t count, uint32_t rest, struct spans *data, uint32_t *length)
{
	const uint32_t mtu = mtu_bytes(requester->qp->attr.path_mtu);
	uint32_t run = 0;

	for (;
	     run < MIN(count, BURST_PACKETS) && data->count < SPANS_MAX && (!run || *length < rest);
	     run++) {
		const struct packet *packet = &packets[run];

		if (OPCODES[packet->opcode].kind != PACKET_READ_RESPONSE ||
		    packet->psn != ((packets->psn + run) & requester->qp->psn_mask) ||
		    packet->dc_connection != packets->dc_connection ||
		    packet->payload_bytes != MIN(mtu, rest - *length))
			break;
		spans_append_own(data, packet->payload, packet->payload_bytes);
		*length += packet->payload_bytes;
	}
	return run;
}

static enum copy_result store(const struct requester *requester, const struct send_request *request,
			      const struct spans *data, uint32_t offset, uint32_t length)
{
	struct placer *placer = requester->output->placer;
	struct spans *target = &journal_scratch(requester->executor->journal)->target;
	enum copy_result result = COPY_TARGET_FAULT;

	if (requester->qp->moves_no_bytes)
		return COPY_DONE;
	target->count = 0;
	if (requester_gather(requester->executor, requester->qp, request, offset, length, target) ==
	    IBV_WC_SUCCESS)
		result = placer ? placer->place(placer,
						&(struct arrived_data){
							target, data->at, offset, length,
							mtu_bytes(requester->qp->attr.path_mtu),
							offset + length == request->length })
				: memory_copy(requester->executor, target->at, data->at, length,
					      COPY_TAIL_LAST);
	executor_drop_keys(requester->executor, 0);
	return result;
}

/* The first of `packets` has the PSN that the request at the head waits for. */
static uint32_t take_data(const struct requester *requester, void *ring,
			  const struct packet *packets, uint32_t count)
{
	struct outbound *out = requester->out;
	const uint32_t offset = (uint32_t)(out->acked_psn - out->head_psn) *
				mtu_bytes(requester->qp->attr.path_mtu);
	struct send_request *request = head_room(requester);
	struct spans *data = &journal_scratch(requester->executor->journal)->data;
	uint32_t run = 0, length = 0;
	uint64_t original;

	if (!sender_settle(requester->executor, requester->qp))
		return 0;
	if (requester_read(requester, ring, 0, request) != IBV_WC_SUCCESS ||
	    offset > request->length)
		return fail_head(requester, ring, IBV_WC_LOC_QP_OP_ERR);
	data->count = 0;
	if (request->remote.operation == OP_ATOMIC_WRITE)
		return completer_acknowledge(requester, ring, out->acked_psn + 1);
	if (request->remote.operation == OP_READ) {
		run = collect_data(requester, packets, count, (uint32_t)request->length - offset,
				   data, &length);
	} else if (operation_rules[request->remote.operation].rd_atomic && !offset &&
		   OPCODES[packets->opcode].kind == PACKET_ATOMIC_ACK) {
		run = 1;
		length = word_bytes(&request->remote);
		original = request->remote.is_short ? htobe32((uint32_t)packets->original)
						    : packets->original;
		spans_add_own(data, &original, length);
	}
	if (!run)
		return fail_head(requester, ring, IBV_WC_BAD_RESP_ERR);

	const enum copy_result result = store(requester, request, data, offset, length);

	if (result == COPY_BUSY || result == COPY_GONE)
		return result == COPY_GONE ? run : 0;
	if (result != COPY_DONE)
		return fail_head(requester, ring, IBV_WC_LOC_PROT_ERR);
	make_progress(requester, out->acked_psn + run);
	if (offset + length == request->length)
		retire(requester, ring, request);
	take_credits(out, &packets[run - 1]);
	return run;
}

/* Returns how many packets are dealt with: 0 if something is busy. */
static uint32_t take_response(const struct requester *requester, void *ring,
			      const struct packet *packets, uint32_t count)
{
	struct outbound *out = requester->out;
	const uint64_t psn =
		out->acked_psn + ((packets->psn - out->acked_psn) & requester->qp->psn_mask);
	const enum syndrome_kind kind = opcode_has(packets->opcode, HAS_AETH)
						? syndrome_kind(packets->syndrome)
						: SYNDROME_ACK;
	const bool has_data = OPCODES[packets->opcode].kind != PACKET_ACK;
	/* Every response acknowledges what came before it (9.7.5.1). */
	const uint64_t acknowledged = psn + (!has_data && kind == SYNDROME_ACK);

	/* A duplicate, or a ghost from an earlier connection. */
	if (psn >= out->fresh_psn || kind == SYNDROME_RESERVED ||
	    (requester->qp->service.is_dynamic &&
	     packets->dc_connection != (requester->qp->dc.connection & DC_CONNECTION_MASK)))
		return 1;
	if (!completer_acknowledge(requester, ring, acknowledged))
		return 0;
	if (!qp_is_sending(requester->qp))
		return 1;
	/* An implied NAK: the response to a read or an atomic is missing. */
	if (out->acked_psn < acknowledged)
		return report_gap(requester, ring, HW_IMPLIED_NAK);
	if (kind != SYNDROME_ACK)
		return !requester_is_poster(requester) &&
		       take_nak(requester, ring, packets->syndrome);
	if (has_data)
		return take_data(requester, ring, packets, count);
	take_credits(out, packets);
	return 1;
}

NOINLINE uint32_t completer_receive(const struct requester *requester, const struct packet *packets,
				    uint32_t count)
{
	void *ring = queue_ring(requester->executor, &requester->qp->sender.queue);
	uint32_t done = 0;

	for (uint32_t run = 1; ring && run && done < count; done += run) {
		if (!qp_is_sending(requester->qp))
			return count;
		run = take_response(requester, ring, packets + done, count - done);
	}
	return done;
}

uint64_t completer_patience_ns(const struct requester *requester)
{
	const struct qp *qp = requester->qp;

	return MIN(ack_timeout_ns(qp->attr.timeout),
		   qp->attr.retry_cnt ? cwnd_probe_delay_ns(&requester->out->cwnd, 0) : TIME_NEVER);
}

/* The time that packets spend in their own adapter, paused or paced, does not count. */
static void discount_queueing(const struct requester *requester)
{
	const struct packet_output *output = requester->output;
	struct outbound *out = requester->out;
	const bool has_asked = completer_awaits_ack(requester->qp, output);
	const uint64_t since_ns = has_asked ? output->asked_ns : requester->now_ns;

	if (!has_asked && !output->unsent && !output->is_timed)
		return;
	out->timeout_ns = MAX(out->timeout_ns, time_after(since_ns, ack_wait_ns(requester)));
	out->probe_ns = MAX(out->probe_ns,
			    time_after(since_ns, cwnd_probe_delay_ns(&out->cwnd, out->probes)));
}

bool completer_check_timers(const struct requester *requester, void *ring)
{
	struct outbound *out = requester->out;
	const uint64_t now_ns = requester->now_ns;

	if (now_ns >= MIN(out->timeout_ns, out->probe_ns))
		discount_queueing(requester);
	if (now_ns < MIN(out->timeout_ns, out->probe_ns))
		return true;
	if (requester->output->is_held_up(requester->output)) {
		stop_timers(out);
		completer_start_timers(requester);
		return true;
	}
	if (!requester->output->is_timed && out->late_turns++ < LATE_TURNS)
		return true;
	if (now_ns >= out->timeout_ns) {
		if (!retry(requester, ring, false))
			return false;
		qp_count(requester->view, requester->qp, HW_ACK_TIMEOUT);
		return true;
	}
	/* A probe uses up no retry, and leaves the time-out running. */
	out->late_turns = 0;
	out->probes++;
	qp_count(requester->view, requester->qp, HW_PROBE);
	out->went_back = true;
	go_back(requester, false);
	return true;
}
