#include "datapath/direct.h"

#include "datapath/carry.h"
#include "datapath/dc.h"
#include "datapath/framing.h"
#include "datapath/permit.h"
#include "datapath/qp.h"
#include "datapath/request.h"
#include "datapath/responder.h"
#include "datapath/wire.h"
#include "datapath/write_list.h"

#include <sched.h>

/* One try at the request at the head. */
struct attempt {
	struct executor *executor;
	struct qp *qp, *peer;
	void *ring;
	const struct send_request *request;
	struct spans *data;
	bool is_carried; /* as packets */
};

static struct block_store increased(struct traffic *counter, struct traffic traffic)
{
	fence_block *both = (fence_block *)counter;

	return (struct block_store){ both,
				     *both + (fence_block){ traffic.packets, traffic.bytes } };
}

static void count_exchange(const struct attempt *attempt, struct traffic out, struct traffic back)
{
	struct traffic_counters *requester = &attempt->qp->sender.counters;
	struct traffic_counters *responder = &attempt->peer->receiver.counters;

	qp_will_count(attempt->executor, attempt->qp);
	qp_will_count(attempt->executor, attempt->peer);
	fenced_store_blocks(attempt->executor->fenced,
			    (struct block_store[]){ increased(&requester->sent, out),
						    increased(&responder->received, out),
						    increased(&responder->sent, back),
						    increased(&requester->received, back) });
}

/* Several queue pairs may share an address handle. The service looks at the packets first. */
static void count_along(struct ah *ah, struct traffic traffic)
{
	atomic_fetch_add(&ah->sent_bytes, traffic.bytes);
	atomic_fetch_add(&ah->sent_packets, traffic.packets);
}

/* The headers change with the target, so they are counted here, as a datagram's are. */
static NOINLINE void count_dynamic(const struct attempt *attempt, struct traffic out,
				   struct traffic back)
{
	struct view *view = attempt->executor->view;
	struct ah *ah = arena_at(&view->arena, attempt->qp->dc.ah);
	const struct port *port = qp_port(view, attempt->qp);
	const uint32_t bytes =
		BTH_BYTES + DCETH_BYTES + ICRC_BYTES +
		(ah->path.address.is_global ? network_header_bytes(port, &ah->path.sgid) : 0);
	const struct traffic asking = { 0, out.packets * (bytes + DCKETH_BYTES) };
	const struct traffic answering = { 0, back.packets * bytes };

	count_exchange(attempt, asking, answering);
	out.bytes += asking.bytes;
	back.bytes += answering.bytes;
	receiver_tally(attempt->executor, attempt->peer, HW_DC_CONNECT);
	if (port->traits.counts_at_switches && !executor_is_fenced(attempt->executor)) {
		count_along(ah, out);
		count_along(arena_at(&view->arena, attempt->qp->dc.reply_ah), back);
	}
}

/* Counts the packets that would have travelled. Only writes come in runs of more than one. */
static void count_connected(const struct attempt *attempt, enum operation operation,
			    struct request_run run)
{
	const struct operation_rules *rules = &operation_rules[operation];
	const uint32_t packets = run.packets;
	uint64_t payload = run.payload;
	struct traffic out = { packets, (uint64_t)run.requests * rules->header_bytes + payload };
	struct traffic back = { run.requests, (uint64_t)run.requests * AETH_BYTES };

	/* Only the first and the last packet of a response have an AETH. */
	if (rules->rd_atomic) {
		out = (struct traffic){ 1, rules->header_bytes +
						   (rules->is_masked ? 2 * payload : 0) };
		if (rules->one_word)
			payload = ATOMIC_ACK_ETH_BYTES;
		back = (struct traffic){ packets,
					 (uint64_t)MIN(packets, 2U) * AETH_BYTES + payload };
	}
	if (unlikely(attempt->qp->service.names_srq))
		out.bytes += out.packets * XRCETH_BYTES;
	if (unlikely(attempt->qp->service.is_dynamic))
		count_dynamic(attempt, out, back);
	count_exchange(attempt, out,
		       attempt->qp->service.is_reliable ? back : (struct traffic){ 0 });
	if (unlikely(attempt->peer->counts_requests) && rules->remote_access)
		for (uint32_t i = 0; i < run.requests; i++)
			receiver_tally(attempt->executor, attempt->peer, request_counter(rules));
}

static struct request_run run_of_head(const struct attempt *attempt, uint32_t packets)
{
	return (struct request_run){ 1, attempt->request->slots, packets,
				     align_up(attempt->request->length, 4) };
}

/* In a run of more than one request, none is signalled. */
static struct exchange_record *plan(const struct attempt *attempt, struct request_run run)
{
	struct exchange_record *record = &attempt->executor->journal->exchange;
	struct qp *qp = attempt->qp;

	attempt->executor->journal->qp = arena_ref(&attempt->executor->view->arena, qp);
	record->completes_send =
		sender_prepare(attempt->executor, qp, attempt->request, IBV_WC_SUCCESS);
	record->completes_receive = false;
	record->is_tapped = false;
	record->cursor = queue_after(&qp->sender.queue, queue_cursor(&qp->sender.queue), run.slots);
	record->sender_psn = (qp->sender.psn + run.packets) & qp->psn_mask;
	record->receiver_psn = record->sender_psn;
	record->receiver_msn = (attempt->peer->receiver.msn + run.requests) & PSN_MASK;
	return record;
}

/* For the unreliable services it is no failure to find no receive, but the first is explained. */
static RARE bool may_drop(const struct attempt *attempt, enum placement placement,
			  const struct datagram *datagram)
{
	struct view *view = attempt->executor->view;

	if (placement != PLACEMENT_NO_RECEIVE || attempt->qp->service.is_reliable)
		return false;
	attempt->executor->journal->exchange.receiver_msn = attempt->peer->receiver.msn;
	if (!SERVICE_STEP(view, report_drop, view, attempt->peer, datagram) &&
	    !attempt->peer->receiver.drops_freely)
		return false;
	receiver_tally(attempt->executor, attempt->peer, HW_NO_BUFFER);
	return true;
}

static enum direct_result result_of(enum placement placement)
{
	return placement == PLACEMENT_BUSY ? DIRECT_BUSY : DIRECT_DECLINED;
}

/* A carried connection gets no shortcut, so each of its messages is admitted anew. */
static bool may_carry(struct attempt *attempt)
{
	attempt->is_carried =
		connection_is_carried(attempt->executor->view, attempt->qp, attempt->peer);
	return attempt->is_carried &&
	       executor_set(attempt->executor, attempt->qp->sender.was_direct, true);
}

static RARE bool renew_shortcut(struct attempt *attempt, uint32_t generation)
{
	struct executor *executor = attempt->executor;
	struct shortcut *shortcut = &attempt->qp->sender.shortcut;

	permits_revoke(executor, attempt->qp);
	if (!connection_is_direct(executor->view, attempt->qp, attempt->peer))
		return may_carry(attempt);
	if (attempt->qp->service.is_dynamic) {
		const struct ah *ah = dct_find_way_back(executor->view, attempt->peer, attempt->qp);

		if (!ah)
			return false;
		executor_set(executor, attempt->qp->dc.reply_ah,
			     arena_ref(&executor->view->arena, ah));
	}
	executor_set(executor, attempt->qp->sender.was_direct, true);
	executor_set(executor, shortcut->peer, arena_ref(&executor->view->arena, attempt->peer));
	executor_set(executor, shortcut->peer_revision, attempt->peer->revision);
	return executor_set(executor, shortcut->generation, generation);
}

/* A DC request is a connection of its own here, so it needs no PSN. */
static bool is_in_sequence(const struct attempt *attempt)
{
	return likely(attempt->peer->receiver.psn == attempt->qp->sender.psn) ||
	       attempt->qp->service.is_dynamic;
}

static uint32_t bytes_moved(const struct attempt *attempt)
{
	const struct qp_sender *sender = &attempt->qp->sender;

	return unlikely(sender->has_landed_list) && attempt->request->remote.operation == OP_WRITE
		       ? (uint32_t)attempt->request->length
		       : sender->placed;
}

/* A poster made the request's last store and was relieved. Packets would make it again. */
static RARE bool has_landed(const struct attempt *attempt)
{
	const uint32_t placed = bytes_moved(attempt);

	return placed && placed == attempt->request->length &&
	       state_receives(qp_state(attempt->peer)) && is_in_sequence(attempt);
}

/* Whether the responder would take the request's first packet as the next in sequence. */
static bool peer_is_ready(struct attempt *attempt, uint32_t generation)
{
	const struct shortcut *shortcut = &attempt->qp->sender.shortcut;
	struct view *view = attempt->executor->view;
	struct qp *peer = attempt->peer;

	if (unlikely(shortcut->generation != generation ||
		     shortcut->peer_revision != peer->revision) &&
	    !renew_shortcut(attempt, generation))
		return false;
	if (unlikely(!state_receives(qp_state(peer)) || qp_is_intercepted(peer) ||
		     (peer->service.is_reliable && !is_in_sequence(attempt))))
		return false;
	return responder_establish(view, peer);
}

/* A send starts again if its receive has been flushed or reset meanwhile. */
static uint32_t bytes_placed(const struct attempt *attempt)
{
	const uint32_t placed = bytes_moved(attempt);

	if (likely(!placed) || placed > attempt->request->length)
		return 0;
	return operation_rules[attempt->request->remote.operation].remote_access ||
			       stage_phase(&attempt->peer->receiver.pending.stage) == PHASE_CLAIMED
		       ? placed
		       : 0;
}

/* A DC target does not know who sends to it. */
static NOINLINE void name_initiator(const struct attempt *attempt)
{
	struct executor *executor = attempt->executor;
	const struct ah *ah = arena_at(&executor->view->arena, attempt->qp->dc.reply_ah);
	struct ibv_wc *wc = &attempt->peer->receiver.pending.wc;

	executor_set(executor, wc->src_qp, attempt->qp->number);
	executor_set(executor, wc->slid, ah->path.address.dlid);
	executor_set(executor, wc->sl, ah->path.address.sl);
}

static enum direct_result end_connected(const struct attempt *attempt, enum operation operation,
					struct request_run run)
{
	if (unlikely(
		    !exchange_commit(attempt->executor, attempt->qp, attempt->peer, attempt->ring)))
		return DIRECT_BUSY;
	count_connected(attempt, operation, run);
	return DIRECT_ADVANCED;
}

/* Only posters have permits, and only on the direct path. */
static bool may_have_permits(const struct attempt *attempt)
{
	return request_is_short_write(attempt->request) && !attempt->executor->view->steps &&
	       !sender_has_begun(attempt->qp) && !attempt->is_carried;
}

/* The bytes come first, since the peer may be waiting for them. */
static enum direct_result place_permitted(const struct attempt *attempt, struct mapped_ends ends)
{
	const uint32_t length = (uint32_t)attempt->request->length;
	const enum placement placement =
		placement_write(attempt->executor,
				&(struct inbound){ .total = length,
						   .length = length,
						   .last = true,
						   .data = attempt->data->at },
				ends);

	if (unlikely(placement != PLACEMENT_DONE))
		return result_of(placement);

	const struct request_run run =
		run_of_head(attempt, packet_count(length, attempt->qp->attr.path_mtu));

	plan(attempt, run);
	return end_connected(attempt, OP_WRITE, run);
}

/* The responder then goes by what the request's packets say. */
static bool ask_by_packets(const struct attempt *attempt, struct inbound *inbound)
{
	const struct inbound *asked = carry_connected(attempt->executor, attempt->qp, attempt->peer,
						      inbound->offset, inbound->length);

	if (!asked)
		return false;
	inbound->remote = asked->remote;
	inbound->total = asked->total;
	inbound->malformed = asked->malformed;
	inbound->data = asked->data;
	return true;
}

static enum direct_result place_connected(const struct attempt *attempt, uint32_t most_bytes)
{
	struct executor *executor = attempt->executor;
	const struct send_request *request = attempt->request;
	const uint32_t length = (uint32_t)request->length, offset = bytes_placed(attempt);
	const struct request_run run =
		run_of_head(attempt, packet_count(length, attempt->qp->attr.path_mtu));
	struct inbound inbound = { .remote = &request->remote,
				   .total = length,
				   .offset = offset,
				   .length = MIN(length - offset, most_bytes),
				   .last = length - offset <= most_bytes,
				   .data = attempt->data->at };

	attempt->data->count = 0;
	if (unlikely(requester_gather(executor, attempt->qp, request, offset, length - offset,
				      attempt->data) != IBV_WC_SUCCESS))
		return DIRECT_DECLINED;

	struct exchange_record *record = plan(attempt, run);

	if (unlikely(attempt->is_carried) && !ask_by_packets(attempt, &inbound))
		return DIRECT_DECLINED;

	enum placement placement = placement_execute(executor, attempt->peer, &inbound);

	if (unlikely(attempt->is_carried))
		placement = carry_end(executor, placement, inbound.last);
	if (unlikely(placement != PLACEMENT_DONE)) {
		if (!may_drop(attempt, placement, NULL))
			return result_of(placement);
	} else if (unlikely(!inbound.last)) {
		executor_set(executor, attempt->qp->sender.placed, offset + inbound.length);
		return DIRECT_ADVANCED;
	} else if (operation_rules[request->remote.operation].takes_receive) {
		receiver_prepare(executor, attempt->peer,
				 placement_completion(executor->view, attempt->peer, &inbound),
				 request->remote.solicited);
		if (unlikely(attempt->qp->service.is_dynamic))
			name_initiator(attempt);
		record->completes_receive = true;
	} else if (may_have_permits(attempt)) {
		permits_grant(executor, attempt->qp, request);
	}
	return end_connected(attempt, request->remote.operation, run);
}

/* The writes that it leaves at the head end one by one, with no bytes left to copy. */
static bool place_list(const struct attempt *attempt)
{
	struct request_run run;

	if (!write_list_land(attempt->executor, attempt->qp, attempt->peer, attempt->ring, &run))
		return false;
	if (run.requests) {
		plan(attempt, run);
		end_connected(attempt, OP_WRITE, run);
	}
	return true;
}

static enum direct_result place_head(const struct attempt *attempt, uint32_t most_bytes)
{
	struct mapped_ends ends;

	/* Only a DC target has several requesters. */
	if (likely(!attempt->qp->service.is_dynamic))
		lock_set_bias(attempt->executor, &attempt->peer->receiver.lock);
	if (unlikely(write_list_may_begin(attempt->executor, attempt->qp, attempt->request)) &&
	    !attempt->is_carried && place_list(attempt))
		return DIRECT_ADVANCED;
	if (may_have_permits(attempt) &&
	    permits_use(attempt->executor, attempt->qp, attempt->request, &ends))
		return place_permitted(attempt, ends);
	executor_drop_kept_keys(attempt->executor);
	return place_connected(attempt, most_bytes);
}

/* Returns DIRECT_ADVANCED with the peer's receiver locked. */
static enum direct_result lock_peer(const struct attempt *attempt, uint32_t qpn)
{
	const enum receiver_access access =
		attempt->peer ? receiver_lock(attempt->executor, attempt->peer, qpn)
			      : RECEIVER_GONE;

	if (likely(access == RECEIVER_LOCKED))
		return DIRECT_ADVANCED;
	return access == RECEIVER_BUSY ? DIRECT_BUSY : DIRECT_DECLINED;
}

/* The receive completes first, as it would before its acknowledgement left. */
static void unlock_peer(const struct attempt *attempt)
{
	executor_drop_keys(attempt->executor, 0);
	receiver_settle(attempt->executor, attempt->peer);
	receiver_unlock(attempt->executor, attempt->peer);
}

static enum direct_result send_connected(struct attempt *attempt, uint32_t most_bytes)
{
	struct view *view = attempt->executor->view;
	struct qp *qp = attempt->qp;
	const uint32_t generation =
		atomic_load_explicit(&view->root->generation, memory_order_acquire);

	attempt->peer = likely(qp->sender.shortcut.generation == generation)
				? arena_at(&view->arena, qp->sender.shortcut.peer)
				: qp_local_peer(view, qp);

	enum direct_result result = lock_peer(attempt, qp->attr.dest_qp_num);

	if (unlikely(result != DIRECT_ADVANCED)) {
		executor_set(attempt->executor, qp->sender.shortcut.generation, 0);
		return result;
	}
	if (unlikely(!peer_is_ready(attempt, generation)) && !has_landed(attempt))
		result = DIRECT_DECLINED;
	else if (unlikely(qp->service.is_dynamic) &&
		 !dct_reserve_claim(attempt->executor, attempt->peer, qp,
				    attempt->request->remote.operation))
		result = has_landed(attempt) ? DIRECT_BUSY : DIRECT_DECLINED;
	else
		result = place_head(attempt, most_bytes);
	unlock_peer(attempt);
	return result;
}

static enum direct_result place_datagram(const struct attempt *attempt, struct ah *ah, uint8_t port)
{
	struct executor *executor = attempt->executor;
	struct view *view = executor->view;
	struct qp *qp = attempt->qp, *peer = attempt->peer;
	struct datagram datagram;

	attempt->data->count = 0;
	datagram_prepare(view, &datagram, qp, &ah->path, attempt->request);
	if (datagram.has_grh)
		spans_add_own(attempt->data, datagram.grh, GRH_BYTES);
	if (unlikely(peer->service.is_connected || qp_is_intercepted(peer) ||
		     atomic_load(&peer->receiver.has_backlog) ||
		     admission_at_port(view, peer, port, datagram.pkey) != ADMISSION_GRANTED ||
		     datagram.qkey != peer->attr.qkey ||
		     requester_gather(executor, qp, attempt->request, 0, datagram.length,
				      attempt->data) != IBV_WC_SUCCESS))
		return DIRECT_DECLINED;

	struct exchange_record *record = plan(attempt, run_of_head(attempt, 1));

	if (unlikely(attempt->is_carried) &&
	    !carry_datagram(executor, qp, peer, ah, datagram.has_grh))
		return DIRECT_DECLINED;

	enum placement placement = datagram_place(executor, peer, &datagram, attempt->data->at);

	if (unlikely(attempt->is_carried))
		placement = carry_end(executor, placement, true);
	record->receiver_psn = peer->receiver.psn;
	record->completes_receive = placement == PLACEMENT_DONE;
	if (likely(placement == PLACEMENT_DONE))
		receiver_prepare(executor, peer, datagram_completion(view, peer, &datagram),
				 datagram.remote->solicited);
	else if (!may_drop(attempt, placement, &datagram))
		return result_of(placement);
	if (unlikely(!exchange_commit(executor, qp, peer, attempt->ring)))
		return DIRECT_BUSY;
	count_exchange(attempt, (struct traffic){ 1, datagram.wire_bytes }, (struct traffic){ 0 });
	if (qp_port(view, qp)->traits.counts_at_switches)
		count_along(ah, (struct traffic){ 1, datagram.wire_bytes });
	return DIRECT_ADVANCED;
}

static __attribute__((flatten, noinline)) enum direct_result send_datagram(struct attempt attempt)
{
	struct view *view = attempt.executor->view;
	const uint32_t qpn = attempt.request->datagram.qpn & QPN_MASK;
	struct ah *ah = datagram_find_handle(view, attempt.qp, attempt.request);
	const struct route route =
		ah ? path_route(view, qp_hca(view, attempt.qp), &ah->path) : (struct route){ 0 };

	attempt.is_carried = datagram_is_carried(route, qpn);
	if (unlikely((!datagram_is_direct(route, qpn) && !attempt.is_carried) ||
		     !datagram_fits(view, attempt.qp, attempt.request)))
		return DIRECT_DECLINED;
	attempt.peer = qp_find(view, view_hca(view, route.device), qpn);

	enum direct_result result = lock_peer(&attempt, qpn);

	if (unlikely(result != DIRECT_ADVANCED))
		return result;
	result = place_datagram(&attempt, ah, route.port);
	unlock_peer(&attempt);
	return result;
}

enum direct_result direct_send(struct executor *executor, struct qp *qp, void *ring,
			       uint32_t most_bytes)
{
	struct scratch *scratch = journal_scratch(executor->journal);
	struct send_request *request = &scratch->request;
	struct attempt attempt = { executor, qp, NULL, ring, request, &scratch->data, false };

	/* The records of the last request may be waiting for the service. */
	if (executor_is_fenced(executor))
		return DIRECT_BUSY;
	executor_step(executor);
	sender_read(executor->view, qp, ring, queue_cursor(&qp->sender.queue), request);
	/* Only the service changes a memory window. */
	if (unlikely(requester_check(qp, request) != IBV_WC_SUCCESS ||
		     operation_rules[request->remote.operation].local ||
		     request->remote.operation == OP_SEND_INV ||
		     (qp->service.is_dynamic && !dci_aim(executor, qp, request))))
		return DIRECT_DECLINED;

	const enum direct_result result = !qp->service.is_connected
						  ? send_datagram(attempt)
						  : send_connected(&attempt, most_bytes);

	sender_settle(executor, qp);
	return result;
}

/* The most that a poster copies under one hold of the peer's lock and keys. */
#define STEP_BYTES (UINT32_C(1) << 20)

static bool is_ours(const struct qp *qp)
{
	return atomic_load_explicit(&qp->sender.owner, memory_order_relaxed) == OWNER_POSTERS;
}

static bool may_send(const struct qp *qp)
{
	return qp_state(qp) == IBV_QPS_RTS && is_ours(qp) && !qp_is_intercepted(qp) &&
	       !qp->sender.awaited_slot && !qp->sender.held_until_ns &&
	       !qp->sender.lock.is_reserved;
}

/* Returns false if something is left for the service. */
static bool drain(struct executor *executor, struct qp *qp)
{
	struct queue *queue = &qp->sender.queue;
	void *ring = queue_ring(executor, queue);

	if (unlikely(!ring))
		return false;
	queue_count(executor, queue, ring);
	/* The budget keeps other threads' posts from holding this one for ever. */
	for (uint32_t budget = queue->mask + 2; budget; budget -= !sender_has_begun(qp)) {
		if (unlikely(!may_send(qp) || stage_phase(&qp->sender.pending.stage) != PHASE_IDLE))
			return false;
		if (!queue_has_request(executor, queue, ring))
			return true;
		if (unlikely(direct_send(executor, qp, ring, STEP_BYTES) != DIRECT_ADVANCED))
			return false;
		/* Whoever has posted since rings again, which a polled doorbell may not show. */
		if (!queue->is_polled && queue->seen == queue_cursor(queue) &&
		    stage_phase(&qp->sender.pending.stage) == PHASE_IDLE)
			return true;
	}
	/* What is left was posted since, so a polled doorbell has changed and will ring again,
	 * unless its 16 bits can have come full circle. */
	return queue->is_polled && queue->mask < INT16_MAX;
}

/* Another poster soon lets go, but the service would go on with our requests anyway. */
static bool lock_sender(struct executor *executor, struct lock *lock)
{
	if (likely(lock_take_free(executor, lock)))
		return true;

	const uint32_t holder = atomic_load(&lock->word);

	return (!holder || holder % JOURNAL_SLOTS != SERVICE_SLOT) &&
	       lock_take_contended(executor, lock, false);
}

static bool run_queue(struct executor *executor, struct qp *qp)
{
	if (unlikely(!lock_sender(executor, &qp->sender.lock)))
		return false;

	lock_set_bias(executor, &qp->sender.lock);

	/* Once the service has gone, nobody else may be left to flush. */
	const bool is_done = drain(executor, qp) ||
			     (executor->view->root->is_abandoned && sender_flush(executor, qp));

	if (unlikely(!is_done))
		executor_drop_kept_keys(executor);
	lock_release(executor, &qp->sender.lock);
	return is_done;
}

static void ring(struct view *view, struct qp *qp, bool may_fetch);

/* This is a tail call, so that the fetch does not stand on the doorbell's stack. */
static NOINLINE void fetch_and_ring(struct view *view, struct qp *qp, struct peer_wish wish)
{
	if (peer_cache_fetch(view, wish))
		ring(view, qp, false);
	else
		service_request_post(view, &qp->service_flags);
}

/* As calls, the thirty small functions below a doorbell would cost a third of its time. */
static NOINLINE __attribute__((flatten)) void ring(struct view *view, struct qp *qp, bool may_fetch)
{
	struct peer_wish wish = { 0 };
	bool is_done = false;

	if (unlikely(!is_ours(qp))) {
		atomic_store_explicit(&qp->sender.rung_on, (uint16_t)sched_getcpu(),
				      memory_order_relaxed);
		/* This pairs with the service's fence, between ceasing to watch and its last look.
		 */
		atomic_thread_fence(memory_order_seq_cst);
		is_done = atomic_load(&qp->sender.owner) == OWNER_SERVICE_WATCHING;
	} else {
		struct executor executor;

		if (likely(executor_begin_on(&executor, view, arena_ref(&view->arena, qp)))) {
			is_done = run_queue(&executor, qp);
			executor_end(&executor);
			wish = executor.wish;
		}
	}
	if (unlikely(wish.id) && may_fetch)
		fetch_and_ring(view, qp, wish);
	else if (unlikely(!is_done))
		service_request_post(view, &qp->service_flags);
}

void doorbell_ring(struct view *view, struct qp *qp)
{
	if (likely(is_ours(qp)) || !wire_post(view, qp))
		ring(view, qp, true);
}
