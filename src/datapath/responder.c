#include "datapath/responder.h"

#include "datapath/dc.h"
#include "datapath/executor.h"
#include "datapath/framing.h"
#include "datapath/request.h"

/* An atomic is a read and a write under the lock of a stripe. A write takes the stripes too, but
 * only where its process has met atomics, so that other writes pay nothing. */
/* A stripe follows the offset in the page, which is the same in every mapping of that page. */
#define STRIPE_BYTES (4096 / ROOT_ATOMIC_STRIPES)

static struct lock *stripe_at(struct view *view, uint64_t number)
{
	return &view->root->atomic_stripes[number % ROOT_ATOMIC_STRIPES].lock;
}

void stripes_release(struct executor *executor, stripe_set taken)
{
	for (; taken; taken &= taken - 1)
		lock_release(executor, stripe_at(executor->view, (uint64_t)__builtin_ctzll(taken)));
}

stripe_set stripes_of(const struct view *view, const struct span *target)
{
	const struct address_range *guarded =
		&view->root->exports[export_index(target->process)].guarded;
	const uint64_t start = MAX(target->address, atomic_load(&guarded->start));
	const uint64_t end = MIN(target->address + target->length, atomic_load(&guarded->end));
	/* The pieces of an indirect key may lie anywhere. */
	stripe_set wanted = span_is_indirect(target) ? ~(stripe_set)0 : 0;

	for (uint64_t at = align_down(start, STRIPE_BYTES); start < end && at < end && ~wanted;
	     at += STRIPE_BYTES)
		wanted |= UINT64_C(1) << at / STRIPE_BYTES % ROOT_ATOMIC_STRIPES;
	return wanted;
}

bool stripes_take(struct executor *executor, stripe_set wanted)
{
	for (stripe_set taken = 0; wanted; wanted &= wanted - 1) {
		const uint64_t number = (uint64_t)__builtin_ctzll(wanted);

		if (!lock_take_fairly(executor, stripe_at(executor->view, number))) {
			stripes_release(executor, taken);
			return false;
		}
		taken |= UINT64_C(1) << number;
	}
	return true;
}

/* Takes the stripes for a write to `target`, whose key is held. Returns false if an atomic is under
 * way. */
static inline bool atomics_hold_off(struct executor *executor, const struct span *target,
				    stripe_set *taken)
{
	const struct export_entry *process =
		&executor->view->root->exports[export_index(target->process)];

	*taken = 0;
	if (likely(!atomic_load(&process->guarded.end)))
		return true;
	*taken = stripes_of(executor->view, target);
	return stripes_take(executor, *taken);
}

static inline void atomics_let_in(struct executor *executor, stripe_set taken)
{
	if (unlikely(taken))
		stripes_release(executor, taken);
}

static enum copy_result read_word(struct executor *executor, const struct span *word,
				  uint64_t *value)
{
	const struct span own = span_of_own(value, word->length);

	return memory_copy(executor, &own, word, word->length, COPY_TAIL_LAST);
}

/* The bytes that change. Where one store cannot write just those, it is the aligned field that
 * holds them, lest a program that watches the word see half of the change. Both kinds of processor
 * are little-endian. */
static struct span changed_part(struct span word, uint64_t changes)
{
	uint32_t first = (uint32_t)__builtin_ctzll(changes) / 8;
	const uint32_t last = log2_floor(changes) / 8U;

	word.length = last + 1 - first;
	if (word.length & (word.length - 1)) {
		word.length = UINT32_C(2) << log2_floor(first ^ last);
		first &= ~(word.length - 1);
	}
	word.address += first;
	return word;
}

static enum copy_result store_changes(struct executor *executor, const struct span *word,
				      uint64_t original, uint64_t value)
{
	struct landing_record *landing = &executor->journal->landing;
	const struct span part = changed_part(*word, original ^ value);
	const struct span own =
		span_of_own((uint8_t *)&value + (part.address - word->address), part.length);
	struct umem_run run;

	if (!umem_locate(executor->view, word->umem, word->address, word->length, &run))
		return COPY_BUSY;
	landing->message_length = word->length;
	landing->process = word->process;
	landing->address = run.address + (part.address - word->address);
	landing->value = value >> (part.address - word->address) * 8;

	const enum copy_result result =
		memory_land(executor, &part, &own, part.length, LANDING_ATOMIC);

	return result == COPY_TARGET_FAULT ? COPY_SOURCE_FAULT : result;
}

static uint64_t new_value(const struct remote_operation *remote, uint64_t original)
{
	const uint64_t mask = remote->compare_mask;

	switch (remote->operation) {
	case OP_FETCH_ADD:
		return original + remote->operand;
	case OP_COMPARE_SWAP:
		return original == remote->compare ? remote->operand : original;
	case OP_MASKED_FETCH_ADD:
		/* Each field's top bit is added on its own, so that its carry is lost. */
		return ((original & ~mask) + (remote->operand & ~mask)) ^
		       ((original ^ remote->operand) & mask);
	default:
		if ((original ^ remote->compare) & mask)
			return original;
		return (original & ~remote->swap_mask) | (remote->operand & remote->swap_mask);
	}
}

static enum copy_result give_original(struct executor *executor,
				      const struct remote_operation *remote, uint64_t original,
				      const struct span *result)
{
	const uint64_t reply = remote->is_short ? htobe32((uint32_t)original) : original;
	const struct span found = span_of_own(&reply, word_bytes(remote));

	return memory_copy(executor, result, &found, found.length, COPY_TAIL_LAST);
}

static enum copy_result modify(struct executor *executor, const struct remote_operation *remote,
			       const struct span *word, const struct span *result)
{
	uint64_t original = 0;
	enum copy_result outcome = read_word(executor, word, &original);

	if (outcome == COPY_DONE)
		outcome = give_original(executor, remote, original, result);
	if (outcome != COPY_DONE)
		return outcome;

	const uint64_t value =
		new_value(remote, original) & (remote->is_short ? UINT32_MAX : UINT64_MAX);

	return value == original ? COPY_DONE : store_changes(executor, word, original, value);
}

/* What the word held goes to `result` before the word changes. A fault of the word is the
 * source's. */
static __attribute__((noinline, flatten)) enum copy_result
atomic_execute(struct executor *executor, const struct remote_operation *remote,
	       const struct span *word, const struct span *result)
{
	struct view *view = executor->view;
	struct export_entry *process = &view->root->exports[export_index(word->process)];
	struct lock *stripe = stripe_at(view, word->address / STRIPE_BYTES);

	/* The word lies in more than one piece. */
	if (unlikely(span_is_indirect(word)))
		return COPY_SOURCE_FAULT;
	if (unlikely(!range_contains(&process->atomic, word->address)) &&
	    !SERVICE_STEP(view, admit_atomics, view, process, word->address))
		return COPY_BUSY;
	if (!lock_take_fairly(executor, stripe))
		return COPY_BUSY;

	const enum copy_result outcome = modify(executor, remote, word, result);

	lock_release(executor, stripe);
	return outcome;
}

/* Whether it comes from the address that the queue pair is connected to (C9-57). */
static bool from_peer(const struct qp *qp, const struct network_header *network)
{
	const struct ibv_ah_attr *peer = &qp->path.address;

	if (!framing_is_roce(network->framing) && network->slid != qp->path.dlid)
		return false;
	return network->framing == FRAMING_IB_LOCAL || !peer->is_global ||
	       (network->plane == qp->path.plane && gid_equal(&network->sgid, &peer->grh.dgid) &&
		gid_equal(&network->dgid, &qp->path.sgid));
}

enum admission admission_of(struct view *view, const struct qp *qp, uint8_t port, uint8_t opcode,
			    uint16_t pkey, const struct network_header *network)
{
	if (opcode_transport(opcode) != qp->service.transport ||
	    (opcode_is_response(opcode) ? !qp->service.sends
					: qp->service.receives == RECEIVES_NONE))
		return ADMISSION_REFUSED;

	const enum admission admission = admission_at_port(view, qp, port, pkey);

	if (admission != ADMISSION_GRANTED || !qp->service.is_connected || qp->service.is_dynamic)
		return admission;
	return from_peer(qp, network) ? ADMISSION_GRANTED : ADMISSION_REFUSED;
}

static bool would_arrive(struct view *view, struct qp *from, const struct qp *to, uint8_t operation,
			 bool may_carry)
{
	struct path *path = qp_path(view, from);
	const struct route route = path_route(view, qp_hca(view, from), path);

	if (!(may_carry ? route_is_sure(route) : route.verdict == VERDICT_DIRECT) ||
	    route.device != qp_hca(view, to)->index || from->attr.dest_qp_num != to->number)
		return false;

	const struct network_header network =
		port_network_header(qp_port(view, from), &path->address, &path->sgid);

	return admission_of(view, to, route.port, (uint8_t)(from->service.transport | operation),
			    qp_pkey(view, from), &network) == ADMISSION_GRANTED;
}

static bool would_be_answered(struct view *view, struct qp *qp, struct qp *peer, bool may_carry)
{
	if (!qp->service.is_dynamic)
		return would_arrive(view, peer, qp, OPCODE_ACK, may_carry);

	struct ah *ah =
		qp->dc.access_key == peer->dc.access_key ? dct_find_way_back(view, peer, qp) : NULL;
	const struct route route =
		ah ? path_route(view, qp_hca(view, peer), &ah->path) : (struct route){ 0 };

	return route.verdict == VERDICT_DIRECT && route.device == qp_hca(view, qp)->index &&
	       route.port == qp->attr.port_num;
}

static bool is_sound(struct view *view, struct qp *qp, struct qp *peer, bool may_carry)
{
	return !qp->is_chaotic && !peer->is_chaotic &&
	       would_arrive(view, qp, peer, OPCODE_SEND_ONLY, may_carry) &&
	       (!qp->service.is_reliable || would_be_answered(view, qp, peer, may_carry)) &&
	       qp->attr.path_mtu == peer->attr.path_mtu && qp->psn_mask == peer->psn_mask;
}

bool connection_is_direct(struct view *view, struct qp *qp, struct qp *peer)
{
	return is_sound(view, qp, peer, false);
}

/* Only the service keeps the connections of a DC target. */
NOINLINE __attribute__((flatten)) bool connection_is_carried(struct view *view, struct qp *qp,
							     struct qp *peer)
{
	return !qp->service.is_dynamic && is_sound(view, qp, peer, true);
}

/* `own_fault` is the result that blames the responder's memory, and gives `blame`. */
static enum placement after_copy(enum copy_result result, enum copy_result own_fault,
				 enum placement blame)
{
	switch (result) {
	case COPY_DONE:
		return PLACEMENT_DONE;
	case COPY_BUSY:
		return PLACEMENT_BUSY;
	case COPY_GONE:
		return PLACEMENT_GONE;
	default:
		return result == own_fault ? blame : PLACEMENT_DATA_FAULT;
	}
}

static enum placement claim_receive(struct executor *executor, struct qp *qp, struct srq *srq)
{
	const enum claim_result claim = receiver_claim(executor, qp, srq);

	if (likely(claim == CLAIM_DONE))
		return PLACEMENT_DONE;
	return claim == CLAIM_EMPTY ? PLACEMENT_NO_RECEIVE : PLACEMENT_BUSY;
}

static RARE enum copy_result hand_to_placer(const struct qp *qp, const struct spans *target,
					    const struct inbound *inbound)
{
	return inbound->placer->place(
		inbound->placer,
		&(struct arrived_data){ target, inbound->data, inbound->offset, inbound->length,
					mtu_bytes(qp->attr.path_mtu), inbound->last });
}

/* Claims a receive, unless one is claimed, and copies into it from `offset` on. */
static enum placement placement_scatter(struct executor *executor, struct qp *qp, struct srq *srq,
					const struct inbound *inbound)
{
	const uint32_t offset = inbound->offset, length = inbound->length;
	const enum placement claim = claim_receive(executor, qp, srq);

	if (unlikely(claim != PLACEMENT_DONE))
		return claim;

	const struct recv_request *request = &qp->receiver.request;
	struct key_user user = qp_key_user(executor->view, qp, IBV_ACCESS_LOCAL_WRITE);
	struct spans *buffer = &journal_scratch(executor->journal)->target;
	/* A receive is announced by its completion, and a tail of its own would double the cost of
	 * a short one. */
	const enum copy_order order =
		offset + length <= CACHE_LINE ? COPY_ANY_ORDER : COPY_TAIL_LAST;

	if (unlikely(request->malformed))
		return private_ring_is_lost(&srq->guarded.queue, executor)
			       ? PLACEMENT_GONE
			       : PLACEMENT_RECEIVE_MALFORMED;
	if (unlikely((uint64_t)offset + length > request->length))
		return PLACEMENT_RECEIVE_TOO_SHORT;
	if (unlikely(qp->moves_no_bytes))
		return PLACEMENT_DONE;
	user.pd = srq->pd;
	buffer->count = 0;
	if (unlikely(key_gather(executor, &user, request->sges, offset, length, buffer) != KEY_OK))
		return PLACEMENT_RECEIVE_BAD_KEY;
	if (unlikely(qp->checked) &&
	    !delivery_may_start(executor, qp, inbound->data, buffer->at, offset, length))
		return PLACEMENT_BUSY;
	return after_copy(unlikely(inbound->placer)
				  ? hand_to_placer(qp, buffer, inbound)
				  : memory_copy(executor, buffer->at, inbound->data, length, order),
			  COPY_TARGET_FAULT, PLACEMENT_RECEIVE_BAD_KEY);
}

/* Checks all that remains of the message, and translates this part. */
static bool find_target(struct executor *executor, struct qp *qp, const struct srq *srq,
			const struct inbound *inbound, struct spans *target)
{
	const struct remote_operation *remote = inbound->remote;
	const struct key_user user = responder_key_user(
		executor->view, qp, srq, operation_rules[remote->operation].remote_access);
	const uint64_t iova = remote->iova + inbound->offset;
	struct key_entry *entry;

	target->count = 0;
	/* C9-88: without data, neither key nor address is looked at. */
	if (inbound->offset == inbound->total || unlikely(qp->moves_no_bytes))
		return true;
	if (key_check(executor, &user, remote->rkey, iova, inbound->total - inbound->offset,
		      &entry) != KEY_OK)
		return false;
	return key_translate(executor, &user, entry, iova, inbound->length, target) == KEY_OK;
}

static enum copy_result write_target(struct executor *executor, const struct span *target,
				     const struct inbound *inbound, struct mapped_ends ends)
{
	stripe_set stripes;
	enum copy_result result;

	if (unlikely(!atomics_hold_off(executor, target, &stripes)))
		return COPY_BUSY;
	if (inbound->last) {
		executor->journal->landing.message_length = inbound->total;
		result = ends.to && ends.from ? memory_land_mapped(executor, ends, inbound->length)
					      : memory_land(executor, target, inbound->data,
							    inbound->length, LANDING_WRITE);
	} else {
		result = memory_copy(executor, target, inbound->data, inbound->length,
				     COPY_ANY_ORDER);
	}
	atomics_let_in(executor, stripes);
	return result;
}

enum placement placement_write(struct executor *executor, const struct inbound *inbound,
			       struct mapped_ends ends)
{
	const struct span *target = journal_scratch(executor->journal)->target.at;

	return after_copy(write_target(executor, target, inbound, ends), COPY_TARGET_FAULT,
			  PLACEMENT_BAD_KEY);
}

static enum placement access_target(struct executor *executor, const struct span *target,
				    const struct inbound *inbound)
{
	const struct operation_rules *rules = &operation_rules[inbound->remote->operation];

	if (!inbound->length)
		return PLACEMENT_DONE;
	if (!rules->rd_atomic)
		return placement_write(executor, inbound, (struct mapped_ends){ 0 });
	return after_copy(rules->one_word
				  ? atomic_execute(executor, inbound->remote, target, inbound->data)
				  : memory_copy(executor, inbound->data, target, inbound->length,
						COPY_ANY_ORDER),
			  COPY_SOURCE_FAULT, PLACEMENT_BAD_KEY);
}

bool responder_knows(struct view *view, const struct qp *qp, enum operation operation)
{
	return !operation_rules[operation].is_masked ||
	       view->adapters[qp_hca(view, qp)->adapter]->has_masked_atomics;
}

static bool word_is_valid(struct view *view, const struct qp *qp,
			  const struct remote_operation *remote)
{
	return !(remote->iova & (word_bytes(remote) - 1)) &&
	       responder_knows(view, qp, remote->operation);
}

static enum placement execute_one_sided(struct executor *executor, struct qp *qp, struct srq *srq,
					const struct inbound *inbound)
{
	const struct operation_rules *rules = &operation_rules[inbound->remote->operation];
	struct spans *target = &journal_scratch(executor->journal)->target;

	if (unlikely(rules->remote_access & ~qp->attr.qp_access_flags))
		return PLACEMENT_DISABLED;
	if (unlikely((rules->rd_atomic && !qp->attr.max_dest_rd_atomic) ||
		     (rules->one_word && !word_is_valid(executor->view, qp, inbound->remote))))
		return PLACEMENT_INVALID;
	if (unlikely(!find_target(executor, qp, srq, inbound, target)))
		return PLACEMENT_BAD_KEY;

	const enum placement claim = rules->takes_receive && inbound->last
					     ? claim_receive(executor, qp, srq)
					     : PLACEMENT_DONE;

	if (unlikely(claim != PLACEMENT_DONE || qp->moves_no_bytes))
		return claim;
	if (unlikely(inbound->placer) && inbound->length)
		return after_copy(hand_to_placer(qp, target, inbound), COPY_TARGET_FAULT,
				  PLACEMENT_BAD_KEY);
	return access_target(executor, target->at, inbound);
}

/* A message keeps to one queue. A read that is served again may come in the middle of it. */
struct srq *responder_choose_queue(struct view *view, const struct qp *qp,
				   const struct remote_operation *remote)
{
	struct srq *srq = qp_receive_queue(view, qp, remote->xrc_srq);

	if (likely(qp->srq) || !operation_rules[remote->operation].takes_receive ||
	    stage_phase(&qp->receiver.pending.stage) != PHASE_CLAIMED)
		return srq;
	return srq == receiver_queue(view, qp) ? srq : NULL;
}

enum placement placement_execute(struct executor *executor, struct qp *qp,
				 const struct inbound *inbound)
{
	if (unlikely(inbound->malformed))
		return PLACEMENT_MALFORMED;

	struct srq *srq = responder_choose_queue(executor->view, qp, inbound->remote);

	if (unlikely(!srq))
		return PLACEMENT_INVALID;
	if (operation_rules[inbound->remote->operation].remote_access)
		return execute_one_sided(executor, qp, srq, inbound);
	return placement_scatter(executor, qp, srq, inbound);
}

struct ibv_wc placement_completion(struct view *view, const struct qp *qp,
				   const struct inbound *inbound)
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

	if (remote->operation == OP_SEND_INV) {
		wc.wc_flags = IBV_WC_WITH_INV;
		wc.invalidated_rkey = remote->immediate;
	} else if (remote->operation != OP_SEND) {
		wc.wc_flags = IBV_WC_WITH_IMM;
		wc.imm_data = remote->immediate;
	}
	return wc;
}

#define BTH_DETH_ICRC_BYTES (BTH_BYTES + DETH_BYTES + ICRC_BYTES)

/* On RoCE, adapters put the kind of network header where the service level would be. */
enum {
	ROCE_HEADER_IPV6 = 1,
	ROCE_HEADER_IPV4 = 2
};

static struct ah *find_handle(struct view *view, struct qp *qp, const struct send_request *request)
{
	struct hca *hca = qp_hca(view, qp);

	if (unlikely(request->datagram.ah == AH_IN_REQUEST && qp->sender.queue.place.process))
		return address_vector_find(view, hca, qp->attr.port_num, &request->datagram.vector);

	struct ah *ah = table_find(&view->arena, &hca->ahs, request->datagram.ah);

	return ah && atomic_load(&ah->valid) && ah->pd == qp->pd ? ah : NULL;
}

struct ah *datagram_find_handle(struct view *view, struct qp *qp,
				const struct send_request *request)
{
	struct ah *ah = find_handle(view, qp, request);

	return ah && ah->path.address.port_num == qp->attr.port_num ? ah : NULL;
}

void datagram_prepare(struct view *view, struct datagram *datagram, const struct qp *qp,
		      const struct path *path, const struct send_request *request)
{
	const struct port *port = qp_port(view, qp);
	const uint32_t payload = BTH_DETH_ICRC_BYTES + (uint32_t)align_up(request->length, 4) +
				 (request->remote.operation == OP_SEND_IMM ? 4 : 0);

	datagram->remote = &request->remote;
	datagram->source_qpn = qp->number;
	datagram->qkey = datagram_qkey(qp, request);
	datagram->pkey = qp_pkey(view, qp);
	datagram->slid = port->lid | path->address.src_path_bits;
	datagram->dlid = path->dlid;
	datagram->sl = path->address.sl;
	datagram->has_grh = path->address.is_global;
	datagram->length = (uint32_t)request->length;
	datagram->wire_bytes = payload;
	if (!datagram->has_grh)
		return;
	datagram->wire_bytes += network_header_bytes(port, &path->sgid);

	struct network_header network = port_network_header(port, &path->address, &path->sgid);

	if (path->plane & PLANE_ROCE_V1)
		network.framing = FRAMING_IB_GLOBAL;
	network_encode_grh(&network, payload, datagram->grh);
}

enum placement datagram_place(struct executor *executor, struct qp *qp,
			      const struct datagram *datagram, const struct span *data)
{
	/* The buffer always has room for a GRH; without one, those bytes are left alone. */
	const uint32_t skipped = datagram->has_grh ? 0 : GRH_BYTES;

	return placement_scatter(
		executor, qp, arena_at(&executor->view->arena, qp->srq),
		&(struct inbound){ .offset = skipped,
				   .length = GRH_BYTES - skipped + datagram->length,
				   .data = data });
}

struct ibv_wc datagram_completion(struct view *view, const struct qp *qp,
				  const struct datagram *datagram)
{
	const struct port *port = qp_port(view, qp);
	struct ibv_wc wc = {
		.opcode = IBV_WC_RECV,
		.byte_len = GRH_BYTES + datagram->length,
		.src_qp = datagram->source_qpn,
		.wc_flags = datagram->has_grh ? IBV_WC_GRH : 0,
		.pkey_index = qp->attr.pkey_index,
	};

	if (port->traits.has_ip_gids) {
		wc.sl = datagram->grh[0] >> 4 == 6 ? ROCE_HEADER_IPV6 : ROCE_HEADER_IPV4;
	} else {
		wc.sl = datagram->sl;
		wc.slid = port_verbs_lid(port, datagram->slid);
		wc.dlid_path_bits = port_path_bits(port, datagram->dlid);
	}
	if (datagram->remote->operation == OP_SEND_IMM) {
		wc.wc_flags |= IBV_WC_WITH_IMM;
		wc.imm_data = datagram->remote->immediate;
	}
	return wc;
}
