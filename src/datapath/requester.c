#include "datapath/requester.h"

#include "datapath/completer.h"
#include "datapath/dc.h"
#include "datapath/qp.h"
#include "datapath/request.h"
#include "datapath/responder.h"
#include "datapath/wire.h"

/* Why a burst has no more packets. */
enum burst_end {
	BURST_FULL,
	BURST_EMPTY,   /* nothing more is posted */
	BURST_WAITING, /* for an acknowledgement, or for the state or the path to change */
	BURST_BUSY,
	BURST_UNSENT, /* the next request ends without a packet, once it is at the head */
};

#define SHORT_MESSAGE_BYTES 512 /* those that are read ahead */

struct filler {
	struct burst *burst;
	const struct requester *requester;
	uint32_t most_packets;
	struct cursor cursor;
	uint32_t posted;
	uint8_t *payload; /* of the next packet */
};

static NOINLINE void prepare_blank(const struct filler *filler, const struct path *path)
{
	const struct requester *requester = filler->requester;

	filler->burst->blank =
		packet_blank(requester->view, requester->qp, path, requester->output->sends_ect);
}

static enum burst_end end_unsent(struct filler *filler, enum ibv_wc_status status)
{
	filler->burst->status = status;
	return BURST_UNSENT;
}

/* Appends the packet at the cursor, and moves the cursor behind the PSNs that it takes. */
static void append(struct filler *filler)
{
	const struct qp *qp = filler->requester->qp;
	const struct send_request *request = &filler->burst->request;
	const struct operation_rules *rules = &operation_rules[request->remote.operation];
	struct burst *burst = filler->burst;
	struct cursor *cursor = &filler->cursor;
	struct packet *packet = &burst->packets[burst->count];

	*packet = burst->blank;
	segment_request(packet, qp, request, (uint32_t)(cursor->psn - cursor->first_psn),
			cursor->psn);
	if (!qp->moves_no_bytes && opcode_has(packet->opcode, HAS_PAYLOAD)) {
		packet->payload = filler->payload;
		filler->payload += packet->payload_bytes;
		burst->bytes += packet->payload_bytes;
	}
	cursor->psn++;
	if (OPCODES[packet->opcode].last) {
		cursor->first_psn += request_psn_count(qp, request);
		cursor->psn = cursor->first_psn;
		cursor->position += request->slots;
		cursor->rd_atomic += rules->rd_atomic;
		cursor->receives += rules->takes_receive;
	}
	burst->after[burst->count++] = *cursor;
}

/* A message whose keys are wrong anywhere sends nothing. */
static bool keys_fit(struct filler *filler)
{
	struct spans *data = &journal_scratch(filler->requester->executor->journal)->data;

	if (filler->requester->qp->moves_no_bytes)
		return true;
	data->count = 0;

	const enum ibv_wc_status status = requester_gather(
		filler->requester->executor, filler->requester->qp, &filler->burst->request, 0,
		(uint32_t)filler->burst->request.length, data);

	executor_drop_keys(filler->requester->executor, 0);
	return status == IBV_WC_SUCCESS;
}

static enum copy_result read_request(const struct requester *requester,
				     const struct send_request *request, uint32_t offset,
				     struct span to)
{
	struct executor *executor = requester->executor;
	struct spans *from = &journal_scratch(executor->journal)->data;
	enum copy_result result = COPY_SOURCE_FAULT;

	from->count = 0;
	if (requester_gather(executor, requester->qp, request, offset, to.length, from) ==
	    IBV_WC_SUCCESS)
		result = memory_copy(executor, &to, from->at, to.length, COPY_ANY_ORDER);
	executor_drop_keys(executor, 0);
	return result;
}

static bool sge_contains(const struct ibv_sge *outer, const struct ibv_sge *inner)
{
	return inner->lkey == outer->lkey && inner->length <= outer->length &&
	       inner->addr - outer->addr <= outer->length - inner->length;
}

/* Reads from the request's bytes to the end of their page or region. The wider range passes the
 * same checks as a request would, which then hold for any request within it. */
static void read_ahead(struct filler *filler)
{
	const struct requester *requester = filler->requester;
	struct read_ahead *ahead = &filler->burst->ahead;
	const struct ibv_sge *sge = filler->burst->request.sges;
	const struct key_entry *entry =
		key_find(requester->view, qp_hca(requester->view, requester->qp), sge->lkey);

	ahead->range.length = 0;
	ahead->is_futile = true;
	if (!entry || entry->kind != KEY_REGION || entry->range.umem.has_unreported_loss)
		return;

	struct send_request *request = &filler->burst->request;
	const uint32_t own_length = sge->length;
	const uint32_t length = (uint32_t)MIN(READ_AHEAD_BYTES - sge->addr % READ_AHEAD_BYTES,
					      entry->range.iova + entry->range.length - sge->addr);

	request->sges[0].length = length;
	if (read_request(requester, request, 0, span_of_own(ahead->bytes, length)) == COPY_DONE)
		ahead->range = request->sges[0];
	request->sges[0].length = own_length;
}

/* Returns false if the request must be read by itself. --check judges exactly what is used, and an
 * intercepted queue pair may place the bytes of a read between two requests. */
static bool load_from_read_ahead(struct filler *filler, uint32_t length)
{
	const struct qp *qp = filler->requester->qp;
	const struct send_request *request = &filler->burst->request;
	const struct ibv_sge *sge = request->sges;
	struct read_ahead *ahead = &filler->burst->ahead;

	if (!length || length > SHORT_MESSAGE_BYTES || length != request->length ||
	    request->is_inline || request->prefix_bytes || sge->length != length || qp->checked ||
	    qp_is_intercepted(qp))
		return false;
	if (sge_contains(&ahead->range, sge))
		ahead->is_futile = false;
	else if (!ahead->is_futile && filler->cursor.position + request->slots < filler->posted)
		read_ahead(filler);
	if (!sge_contains(&ahead->range, sge))
		return false;
	memcpy(filler->payload, ahead->bytes + (sge->addr - ahead->range.addr), length);
	return true;
}

/* Reads the payload of several packets at once. BURST_FULL stands for success. */
static enum burst_end load(struct filler *filler, uint32_t offset, uint32_t length)
{
	const struct requester *requester = filler->requester;

	if (requester->qp->moves_no_bytes)
		return BURST_FULL;
	filler->payload = requester->output->choose_buffer(
		requester->output, length, filler->burst->payloads + filler->burst->bytes);
	if (load_from_read_ahead(filler, length))
		return BURST_FULL;

	const enum copy_result result = read_request(requester, &filler->burst->request, offset,
						     span_of_own(filler->payload, length));

	if (result == COPY_DONE)
		return BURST_FULL;
	return result == COPY_SOURCE_FAULT ? end_unsent(filler, IBV_WC_LOC_PROT_ERR) : BURST_BUSY;
}

/* A read that is sent again asks only for what is missing. The local keys are not looked at until
 * the response comes. */
static enum burst_end add_fetch(struct filler *filler)
{
	const struct qp *qp = filler->requester->qp;
	const struct remote_operation *remote = &filler->burst->request.remote;

	if (filler->cursor.rd_atomic >= qp->attr.max_rd_atomic)
		return BURST_WAITING;

	prepare_blank(filler, &qp->path);
	if (operation_rules[remote->operation].is_masked) {
		filler->payload = filler->burst->payloads + filler->burst->bytes;
		masks_encode(remote, filler->payload);
	}
	append(filler);
	return BURST_FULL;
}

static enum burst_end add_segments(struct filler *filler, uint32_t index, uint32_t allowed)
{
	const struct qp *qp = filler->requester->qp;
	struct burst *burst = filler->burst;
	const uint32_t mtu = mtu_bytes(qp->attr.path_mtu);
	const uint32_t total = request_psn_count(qp, &filler->burst->request);
	const uint32_t room =
		MIN(filler->most_packets - burst->count, burst_room(qp, burst->bytes));
	const uint32_t end = index + MIN(MIN(total - index, allowed), room);
	const bool ends_allowance = end - index == allowed;
	const uint32_t length =
		MIN(end * mtu, (uint32_t)filler->burst->request.length) - index * mtu;

	if (!index && end < total && !keys_fit(filler))
		return end_unsent(filler, IBV_WC_LOC_PROT_ERR);

	const enum burst_end loaded = load(filler, index * mtu, length);

	if (loaded != BURST_FULL)
		return loaded;

	prepare_blank(filler, &qp->path);
	for (; index < end; index++)
		append(filler);
	/* The rest of the message may have to wait for this packet's ACK. */
	if (ends_allowance || !filler->requester->output->is_timed)
		burst->packets[burst->count - 1].ack_request = qp->service.is_reliable;
	return BURST_FULL;
}

/* 9.7.7.2.5: the first request beyond the credits is sent only as far as the packet that needs a
 * receive, and those behind it wait for the response. */
static uint32_t packets_with_credit(const struct filler *filler, uint32_t index)
{
	const struct outbound *out = filler->requester->out;
	const struct cursor *cursor = &filler->cursor;
	const struct operation_rules *rules =
		&operation_rules[filler->burst->request.remote.operation];

	if (cursor->receives > out->credits)
		return 0;
	if (cursor->receives < out->credits || rules->remote_access ||
	    out->acked_psn > cursor->first_psn)
		return UINT32_MAX;
	return index == 0;
}

static enum burst_end add_connected(struct filler *filler)
{
	const struct qp *qp = filler->requester->qp;
	const struct outbound *out = filler->requester->out;
	const struct cursor *cursor = &filler->cursor;
	const enum operation operation = filler->burst->request.remote.operation;
	const uint32_t index = (uint32_t)(cursor->psn - cursor->first_psn);
	const uint64_t in_flight = cursor->psn - out->acked_psn;
	const uint32_t psns = request_psn_count(qp, &filler->burst->request);
	/* At most half of all PSNs may be outstanding (9.7.1). */
	const uint32_t most_psns = qp->psn_mask / 2 + 1;
	const uint32_t cwnd = filler->requester->output->is_timed ? most_psns : out->cwnd.packets;
	uint32_t allowed = UINT32_MAX;

	/* The first can only be a request that the program has changed since it was started. */
	if (index >= psns ||
	    !OPCODES[operation_opcode(qp->service.transport, operation, true, true)].name)
		return end_unsent(filler, IBV_WC_LOC_QP_OP_ERR);
	if (qp->service.is_reliable) {
		if (in_flight >= cwnd || (filler->burst->request.fence && cursor->rd_atomic))
			return BURST_WAITING;
		allowed = MIN(cwnd - (uint32_t)in_flight, packets_with_credit(filler, index));
	}
	if (!allowed)
		return BURST_WAITING;
	if (!operation_rules[operation].rd_atomic)
		return add_segments(filler, index, allowed);
	if (in_flight + psns - index > most_psns)
		return BURST_WAITING;
	return add_fetch(filler);
}

/* Whether the direct path has declined the cursor's request. */
static bool is_engaged(const struct filler *filler)
{
	return !filler->cursor.position && filler->requester->qp->sender.engaged;
}

static enum burst_end add_datagram(struct filler *filler)
{
	struct view *view = filler->requester->view;
	struct qp *qp = filler->requester->qp;
	const struct send_request *request = &filler->burst->request;
	struct ah *ah = datagram_find_handle(view, qp, request);
	const uint32_t qpn = request->datagram.qpn & QPN_MASK;

	if (!ah)
		return end_unsent(filler, IBV_WC_LOC_QP_OP_ERR);
	/* C10-93.1.1: one that is too long is neither sent nor an error. */
	if (!datagram_fits(view, qp, request))
		return end_unsent(filler, IBV_WC_SUCCESS);
	if (!is_engaged(filler) &&
	    datagram_is_direct(path_route(view, qp_hca(view, qp), &ah->path), qpn))
		return BURST_WAITING;

	const enum burst_end loaded = load(filler, 0, (uint32_t)request->length);

	if (loaded != BURST_FULL)
		return loaded;

	prepare_blank(filler, &ah->path);
	append(filler);
	return BURST_FULL;
}

/* A request for another target waits until all before it are acknowledged. */
static enum burst_end add_dynamic(struct filler *filler)
{
	struct view *view = filler->requester->view;
	struct qp *qp = filler->requester->qp;
	const struct ah *ah = datagram_find_handle(view, qp, &filler->burst->request);

	if (!ah)
		return end_unsent(filler, IBV_WC_LOC_QP_OP_ERR);
	if (qp->dc.is_open && dci_is_aimed(view, qp, ah, &filler->burst->request))
		return add_connected(filler);
	/* Only the program can have changed the target of a request that has started. */
	return filler->cursor.first_psn < filler->requester->out->fresh_psn
		       ? end_unsent(filler, IBV_WC_LOC_QP_OP_ERR)
		       : BURST_WAITING;
}

static enum burst_end add_request(struct filler *filler, void *ring, bool has_started)
{
	struct packet_output *output = filler->requester->output;
	const enum ibv_wc_status status = requester_read(
		filler->requester, ring, filler->cursor.position, &filler->burst->request);

	if (status != IBV_WC_SUCCESS ||
	    operation_rules[filler->burst->request.remote.operation].local)
		return end_unsent(filler, status);
	if (!has_started && output->is_for_posters &&
	    output->is_for_posters(output, &filler->burst->request, &filler->cursor))
		return BURST_WAITING;
	if (filler->requester->qp->service.is_dynamic)
		return add_dynamic(filler);
	return !filler->requester->qp->service.is_connected ? add_datagram(filler)
							    : add_connected(filler);
}

/* Cuts the next requests into packets, as many as the congestion window, the credits and the order
 * of requests allow. It leaves `outbound` as it is, since the link may take only some. Without
 * `may_start`, it only goes on with requests that have been started. */
static NOINLINE enum burst_end burst_fill(struct burst *burst, const struct requester *requester,
					  void *ring, uint32_t most_packets, bool may_start)
{
	struct qp_sender *sender = &requester->qp->sender;
	const uint32_t posted = queue_count_due(requester->executor, &sender->queue, ring);
	struct filler filler = { burst, requester, most_packets, .posted = posted,
				 .cursor = requester->out->next };
	const struct cursor *cursor = &filler.cursor;
	enum burst_end end = BURST_FULL;

	burst->count = 0;
	burst->bytes = 0;
	burst->ahead.range = (struct ibv_sge){ 0 };
	burst->ahead.is_futile = false;
	while (end == BURST_FULL && burst->count < filler.most_packets &&
	       burst->bytes + mtu_bytes(IBV_MTU_4096) <= BURST_BYTES) {
		const bool started = cursor->first_psn < requester->out->fresh_psn ||
				     cursor->psn > cursor->first_psn || is_engaged(&filler);

		/* What a fenced poster has counted may be out of all bounds. */
		if (executor_is_fenced(requester->executor))
			return BURST_BUSY;
		if (cursor->position >= posted)
			return BURST_EMPTY;
		if (unlikely(qp_is_intercepted(requester->qp))) {
			/* A rule may have come since the poster looked at its loan. */
			if (requester_is_poster(requester))
				return BURST_BUSY;
			/* One that must fail does so at the head, once the queue is handed back. */
			if (!started && may_start &&
			    !requester->output->may_start(requester->view, requester->qp, ring,
							  cursor->position))
				return BURST_WAITING;
		}
		end = started || may_start ? add_request(&filler, ring, started) : BURST_WAITING;
	}
	return end;
}

/* How long the last packets of an unreliable connection are given to arrive. */
#define STRAGGLER_NS (50 * NS_PER_MS)
#define STRAGGLER_POLL_NS (200 * NS_PER_US)

/* A datagram's address is in its request, so its queue pair may always need packets. */
static bool needs_packets(const struct requester *requester)
{
	struct qp *qp = requester->qp;
	struct qp *peer = !qp->service.is_connected || requester->output->is_timed
				  ? NULL
				  : qp_local_peer(requester->view, qp);

	return !peer || !connection_is_direct(requester->view, qp, peer);
}

/* On a direct connection the first request will most likely be refused, and without credits a send
 * spends only one packet on learning that. */
static void start_outbound(const struct requester *requester)
{
	struct qp_sender *sender = &requester->qp->sender;
	const uint64_t psn = sender->psn;

	sender->outbound =
		(struct outbound){ .head_psn = psn,
				   .acked_psn = psn,
				   .fresh_psn = psn,
				   .next = { .psn = psn, .first_psn = psn },
				   .credits = needs_packets(requester) ? CREDITS_UNLIMITED : 0,
				   .timeout_ns = TIME_NEVER,
				   .probe_ns = TIME_NEVER,
				   .cwnd = sender->outbound.cwnd };
}

/* Gives a DC initiator that has nothing outstanding a connection to the target of its next request.
 * Each connection counts PSNs from 0, so that a target can tell whether it has missed the start.
 * Its number follows the clock, so that it is higher than that of any earlier owner of the QPN. */
static void connect_to_next(const struct requester *requester, void *ring)
{
	struct executor *executor = requester->executor;
	struct qp *qp = requester->qp;
	struct send_request request;

	if (!queue_count_due(executor, &qp->sender.queue, ring) ||
	    requester_read(requester, ring, 0, &request) != IBV_WC_SUCCESS ||
	    operation_rules[request.remote.operation].local || !dci_aim(executor, qp, &request) ||
	    qp->dc.is_open)
		return;
	path_copy(&qp->path, qp_path(requester->view, qp));
	qp->dc.connection = MAX(qp->dc.connection + 1, requester->now_ns / NS_PER_US);
	qp->dc.is_open = true;
	qp->sender.psn = 0;
	start_outbound(requester);
}

/* The direct path has declined the request at the head, which now goes from its start. One that
 * was handed back for a retry keeps its counts. */
static void take_over(const struct requester *requester)
{
	struct qp_sender *sender = &requester->qp->sender;

	sender->placed = 0;
	if (sender->engaged) {
		/* The retry put the PSN back, and an ACK may end the request before it is resent.
		 */
		sender->psn = (uint32_t)sender->outbound.fresh_psn & requester->qp->psn_mask;
		return;
	}
	sender->engaged = true;
	requester->qp->dc.is_open = false;
	start_outbound(requester);
	cwnd_init(&sender->outbound.cwnd);
}

static enum progress hand_back(const struct requester *requester)
{
	atomic_store(&requester->qp->sender.owner, OWNER_POSTERS);
	atomic_thread_fence(memory_order_seq_cst);
	return PROGRESS_MORE;
}

/* Nothing acknowledges them, and a message on the direct path would overtake them. */
static bool has_stragglers(const struct requester *requester)
{
	struct qp *qp = requester->qp;
	const struct qp *peer = !qp->service.is_reliable && qp->service.is_connected
					? qp_local_peer(requester->view, qp)
					: NULL;

	return peer && !requester->output->is_timed && peer->receiver.psn != qp->sender.psn &&
	       requester->now_ns < qp->sender.outbound.last_sent_ns + STRAGGLER_NS;
}

/* Sends a burst. Returns false if the link did not take all of it. */
static bool transmit(const struct requester *requester, const struct burst *burst)
{
	struct outbound *out = requester->out;
	const uint32_t taken =
		requester->output->transmit(requester->output, burst->packets, burst->count);

	if (!taken)
		return false;
	if (burst->after[taken - 1].psn > out->fresh_psn) {
		cwnd_sent(&out->cwnd, out->fresh_psn, requester->now_ns);
		out->fresh_psn = burst->after[taken - 1].psn;
	}
	out->next = burst->after[taken - 1];
	out->last_sent_ns = requester->now_ns;
	if (!requester_is_poster(requester))
		requester->qp->sender.psn = (uint32_t)out->fresh_psn & requester->qp->psn_mask;
	if (requester->qp->service.is_reliable)
		completer_start_timers(requester);
	return taken == burst->count;
}

/* Ends the head, which needs no packet. Returns false if that must be tried again. */
static bool complete_unsent(const struct requester *requester, void *ring,
			    enum ibv_wc_status status)
{
	struct send_request request;

	requester_read(requester, ring, 0, &request);
	if (status == IBV_WC_SUCCESS && requester->qp->service.is_connected) {
		const bool done = requester_execute_local(requester->executor, requester->qp,
							  &request, &status);

		executor_drop_keys(requester->executor, 0);
		if (!done)
			return false;
	}
	completer_end_unsent(requester, ring, &request, status);
	return true;
}

/* No request is under way, and the next may not go as packets. */
static enum progress rest(const struct requester *requester, uint64_t *due_ns)
{
	if (!has_stragglers(requester))
		return hand_back(requester);
	*due_ns = requester->now_ns + STRAGGLER_POLL_NS;
	return PROGRESS_WAITING;
}

/* From now on a doorbell sends a service request. One that came just before did not. */
static bool stop_watching(const struct requester *requester, void *ring)
{
	struct qp_sender *sender = &requester->qp->sender;

	executor_publish(requester->executor, sender->owner, OWNER_SERVICE);
	atomic_thread_fence(memory_order_seq_cst);
	return queue_count_due(requester->executor, &sender->queue, ring) <=
	       requester->out->next.position;
}

static enum progress send_burst(const struct requester *requester, void *ring, uint64_t *due_ns)
{
	struct qp *qp = requester->qp;
	struct outbound *out = requester->out;
	const uint32_t room = requester->output->room(requester->output);

	if (!room)
		return PROGRESS_WAITING;

	const bool may_start = qp_state(qp) == IBV_QPS_RTS && needs_packets(requester);
	struct burst burst;
	const enum burst_end end = burst_fill(&burst, requester, ring, room, may_start);

	if (burst.count && !transmit(requester, &burst)) {
		*due_ns = requester->now_ns + LINK_RETRY_NS;
		return PROGRESS_WAITING;
	}
	if (end == BURST_FULL || (burst.count && !qp->service.is_reliable))
		return PROGRESS_MORE;
	if (end == BURST_BUSY)
		return PROGRESS_BLOCKED;
	if (end == BURST_UNSENT && !out->next.position)
		return complete_unsent(requester, ring, burst.status) ? PROGRESS_MORE
								      : PROGRESS_BLOCKED;
	if (out->head_psn == out->fresh_psn && (end == BURST_WAITING || !may_start))
		return rest(requester, due_ns);
	return end != BURST_EMPTY || stop_watching(requester, ring) ? PROGRESS_WAITING
								    : PROGRESS_MORE;
}

/* Packets of a later request might still be executed once the direct path has ended this one, and
 * their ACKs would then pass for ghosts. */
static NOINLINE bool has_sent_only_head(const struct requester *requester, void *ring)
{
	const struct outbound *out = &requester->qp->sender.outbound;
	struct send_request request;

	return requester_read(requester, ring, 0, &request) == IBV_WC_SUCCESS &&
	       out->fresh_psn <= out->head_psn + request_psn_count(requester->qp, &request);
}

/* An RNR NAK's time has passed, and none of the request was taken. It may succeed now, and a long
 * one is far quicker by the direct path. */
static enum progress retry_directly(const struct requester *requester)
{
	struct qp_sender *sender = &requester->qp->sender;

	sender->outbound.not_before_ns = 0;
	sender->engaged = true;
	sender->psn = (uint32_t)sender->outbound.head_psn & requester->qp->psn_mask;
	return hand_back(requester);
}

static enum progress step(const struct requester *requester, void *ring, uint64_t *due_ns)
{
	struct qp *qp = requester->qp;
	const struct outbound *out = requester->out;
	/* The unreliable services complete what they have sent. */
	const uint32_t unsent = requester->output->completes_late ? requester->output->unsent : 0;
	const bool settled = qp->service.is_reliable ||
			     completer_acknowledge(requester, ring, out->next.psn - unsent);

	if (!qp_is_sending(requester->qp))
		return hand_back(requester);
	if (!settled || !sender_settle(requester->executor, qp))
		return PROGRESS_BLOCKED;
	if (requester->now_ns < out->not_before_ns) {
		*due_ns = out->not_before_ns;
		return PROGRESS_WAITING;
	}
	/* A DC target could not tell a straggler from what the direct path has delivered since. */
	if (qp->service.is_dynamic) {
		if (out->head_psn == out->fresh_psn)
			connect_to_next(requester, ring);
	} else if (out->not_before_ns && out->next.psn == out->head_psn &&
		   !needs_packets(requester) && has_sent_only_head(requester, ring)) {
		return retry_directly(requester);
	}
	return send_burst(requester, ring, due_ns);
}

enum progress qp_progress(const struct requester *requester, uint64_t *due_ns)
{
	struct qp_sender *sender = &requester->qp->sender;
	void *ring = queue_ring(requester->executor, &sender->queue);
	enum progress progress = PROGRESS_MORE;

	if (!ring)
		return PROGRESS_BLOCKED;
	if (atomic_exchange(&sender->owner, OWNER_SERVICE_WATCHING) == OWNER_POSTERS)
		take_over(requester);
	if (qp_is_sending(requester->qp) && !completer_check_timers(requester, ring))
		return PROGRESS_BLOCKED;
	*due_ns = TIME_NEVER;
	for (uint32_t left = BURSTS_PER_TURN;
	     left && progress == PROGRESS_MORE && atomic_load(&sender->owner) != OWNER_POSTERS;
	     left--)
		progress = step(requester, ring, due_ns);
	*due_ns = MIN(*due_ns, MIN(requester->out->timeout_ns, requester->out->probe_ns));
	return progress;
}

/* If the poster is relieved in its send, the peer may acknowledge the whole burst, and the service
 * must not take that for a ghost. It sends the burst again, as if it had gone back. */
static bool commit_intent(const struct requester *requester, const struct burst *burst)
{
	struct outbound *out = requester->out;

	out->fresh_psn = burst->after[burst->count - 1].psn;

	const bool is_committed = wire_commit_sender(requester, NULL);

	out->fresh_psn = out->next.psn;
	return is_committed;
}

bool requester_send_fresh(const struct requester *requester, void *ring, struct burst *burst)
{
	struct qp *qp = requester->qp;
	const struct outbound *out = requester->out;

	/* No acknowledgement is taken meanwhile, so the cwnd ends this. */
	for (;;) {
		if (qp_state(qp) != IBV_QPS_RTS || out->not_before_ns ||
		    out->next.psn != out->fresh_psn)
			return false;
		executor_step(requester->executor);

		const enum burst_end end = burst_fill(burst, requester, ring, BURST_PACKETS, true);

		if (burst->count) {
			const bool is_taken =
				commit_intent(requester, burst) && transmit(requester, burst);

			if (!wire_commit_sender(requester, NULL) || !is_taken)
				return false;
		}
		if (end == BURST_EMPTY && stop_watching(requester, ring))
			return true;
		if (end != BURST_EMPTY && end != BURST_FULL)
			return end == BURST_WAITING && out->head_psn != out->fresh_psn;
	}
}
