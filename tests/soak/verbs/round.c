#include "round.h"

#include <stddef.h>
#include <unistd.h>

#define TRAPPED_ROUND 3	   /* by then, nothing is done for the first time */
#define LEADING_STEP STEPS /* in the wr_id of a leading write */
#define RELIABLE_STEPS (~0U << STEP_WRITE)

static struct label label_of(const struct end *end, enum step step)
{
	return (struct label){ end->number,	 end->side, end->life,
			       end->own->rounds, step,	    end->outages };
}

/* A scribbler's datagrams could rightly upset other lanes, so it sends them to itself. */
static bool keeps_datagrams(const struct end *end, uint32_t side)
{
	return end->lane->scribbles && side == VICTIM_SIDE;
}

static void describe_datagram(const struct end *end, struct ibv_send_wr *wr)
{
	const struct seat *to = keeps_datagrams(end, end->side) ? end->own : end->peer;

	wr->sg_list->addr = (uintptr_t)station.memory.outgoing[end->number];
	wr->sg_list->lkey = station.mr->lkey;
	wr->wr.ud.ah = end->ah;
	wr->wr.ud.remote_qpn = to->datagram_qpn;
	wr->wr.ud.remote_qkey = to->qkey;
}

static void describe_atomic(const struct end *end, struct ibv_send_wr *wr)
{
	const uint32_t round = end->own->rounds;

	wr->sg_list->addr = (uintptr_t)&end->buffers->fetched;
	wr->sg_list->length = sizeof(uint64_t);
	wr->opcode = round % 2 ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD;
	wr->wr.atomic.remote_addr = end->peer->buffers + offsetof(struct buffers, counter);
	wr->wr.atomic.rkey = end->peer->rkey;
	wr->wr.atomic.compare_add = round % 2 ? round : 1;
	wr->wr.atomic.swap = round + 1;
}

static void describe(const struct end *end, enum step step, struct ibv_send_wr *wr)
{
	const struct label label = label_of(end, step == STEP_READ ? STEP_WRITE : step);
	struct ibv_sge *sge = wr->sg_list;

	*sge = (struct ibv_sge){ (uintptr_t)end->buffers->sources[step], message_length(&label),
				 end->mr->lkey };
	wr->opcode = step == STEP_WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_SEND;
	wr->wr.rdma.remote_addr = end->peer->buffers + offsetof(struct buffers, targets) +
				  (uint64_t)(label.round % 2) * MESSAGE_MAX_BYTES;
	wr->wr.rdma.rkey = end->peer->rkey;
	if (step == STEP_DATAGRAM)
		describe_datagram(end, wr);
	if (step == STEP_ATOMIC) {
		describe_atomic(end, wr);
	} else if (step == STEP_READ) {
		wr->opcode = IBV_WR_RDMA_READ;
		sge->addr = (uintptr_t)end->buffers->echo;
	} else {
		message_write((void *)sge->addr, &label);
	}
}

/* Gives the first words of a write to requests of their own, and returns the list's head. */
static struct ibv_send_wr *split_write(const struct end *end, struct ibv_send_wr *last)
{
	static struct ibv_send_wr wrs[LEADING_WRITES];
	static struct ibv_sge sges[LEADING_WRITES];

	for (int i = 0; i < LEADING_WRITES; i++) {
		sges[i] = *last->sg_list;
		sges[i].length = sizeof(uint64_t);
		wrs[i] = *last;
		wrs[i].wr_id = end_request_id(end, REQUEST_SEND, LEADING_STEP);
		wrs[i].sg_list = &sges[i];
		wrs[i].send_flags = 0;
		wrs[i].next = i + 1 < LEADING_WRITES ? &wrs[i + 1] : last;
		last->sg_list->addr += sges[i].length;
		last->sg_list->length -= sges[i].length;
		last->wr.rdma.remote_addr += sges[i].length;
	}
	return wrs;
}

static bool has_unreliable(const struct end *end)
{
	return end->own->unreliable_qpn && end->peer->unreliable_qpn;
}

static bool peer_round_has_arrived(const struct end *end)
{
	const uint32_t round = end->own->rounds;

	if (end->received[STEP_SEND] <= round)
		return false;
	/* Only an outage excuses the loss of the unreliable messages. */
	if (outage_since(end->peer_outages) || outage_since(end->outages))
		return true;
	return (keeps_datagrams(end, !end->side) || end->received[STEP_DATAGRAM] > round) &&
	       (!has_unreliable(end) || end->received[STEP_UNRELIABLE] > round);
}

static void await_completions(const struct end *end)
{
	for (completions_drain(); end->sends_due || end->received[STEP_SEND] <= end->own->rounds;
	     completions_drain())
		usleep(100);
}

static void post(struct end *end, enum step step)
{
	struct lane *lane = end->lane;
	struct ibv_sge sge;
	struct ibv_send_wr wr = { .wr_id = end_request_id(end, REQUEST_SEND, (uint8_t)step),
				  .sg_list = &sge,
				  .num_sge = 1,
				  .send_flags = lane->posts_lists ? IBV_SEND_SIGNALED : 0 };
	struct ibv_send_wr *first = &wr, *bad;
	struct ibv_qp *qp = step == STEP_DATAGRAM     ? station.datagrams
			    : step == STEP_UNRELIABLE ? end->unreliable
						      : end->reliable;
	const bool is_trapped = lane->trap == TRAP_SET && end->side == VICTIM_SIDE &&
				step == lane->trapped_step && end->own->rounds == TRAPPED_ROUND;

	describe(end, step, &wr);
	if (step == STEP_WRITE && lane->posts_lists)
		first = split_write(end, &wr);
	if (is_trapped) {
		await_completions(end);
		for (lane->trap = TRAP_REACHED; lane->trap == TRAP_REACHED;)
			usleep(100);
	}
	if (ibv_post_send(qp, first, &bad))
		EXPECT(lane->fate != LIVING, "a post is refused in lane %u", end->number);
	else
		end->sends_due |= 1U << step;
	if (is_trapped) {
		lane->trap = TRAP_POSTED;
		await_completions(end);
		lane->trap = TRAP_COMPLETED;
	}
}

void round_advance(struct end *end)
{
	if (end->sends_due)
		return;
	if (end->lane->barrage && end->lane->struck_side != (int)end->side) {
		if (!end->has_failed)
			post(end, STEP_WRITE);
		end->own->barrage++;
		return;
	}
	if (end->has_failed || (end->in_round && !peer_round_has_arrived(end)))
		return;
	end->own->rounds += end->in_round;
	end->in_round = true;
	end->outages = board->outages;
	for (enum step step = 0; step < STEPS; step++)
		if (step != STEP_UNRELIABLE || has_unreliable(end))
			post(end, step);
}

/* Once a lane has been struck or scribbled on, its buffers may hold anything. */
static bool is_checked(const struct end *end)
{
	return end->own->stage != STRUCK && !end->lane->scribbling && end->lane->blow == BLOW_NONE;
}

static void accept_message(const uint8_t *message, uint32_t length)
{
	struct label label = message_read(message, length);
	struct end *end = &ends[label.lane];

	if (!end->lane || end->life != label.life || end->side == label.side) {
		EXPECT(label.step == STEP_DATAGRAM, "a completion for an earlier life");
		return;
	}
	EXPECT(label.step == STEP_SEND ? label.round == end->received[label.step]
				       : label.round >= end->received[label.step],
	       "a completion out of turn in lane %u, life %u: round %u of step %u", label.lane,
	       label.life, label.round, label.step);
	end->received[label.step] = label.round + 1;
	if (label.step != STEP_SEND)
		return;
	/* The peer's next round must not hide an outage that this one has met. */
	if (label.round == end->own->rounds || !outage_since(end->peer_outages))
		end->peer_outages = label.outages;
	label.step = STEP_WRITE;
	if (is_checked(end) && !end->lane->barrage)
		message_check(end->buffers->targets[label.round % 2], &label);
}

static void complete_shared_receive(const struct ibv_wc *wc, uint8_t slot)
{
	const uint32_t skipped = wc->qp_num == station.datagrams->qp_num ? GRH_BYTES : 0;
	bool may_fail = false;

	for (const struct end *end = ends; end < ends + LANES; end++)
		may_fail |= end->lane && end->lane->fate != LIVING &&
			    end->own->reliable_qpn == wc->qp_num;
	EXPECT(!wc->status || may_fail, "a shared receive ends with \"%s\"",
	       ibv_wc_status_str(wc->status));
	if (!wc->status)
		accept_message(station.memory.slots[slot] + skipped, wc->byte_len - skipped);
	/* A second completion of this receive must not find the message again. */
	poison(station.memory.slots[slot], GRH_BYTES + sizeof(struct label));
	station.unaudited &= ~(1U << slot);
	station_post_receive(slot);
}

static void complete_receive(struct end *end, const struct ibv_wc *wc, union request_id id)
{
	EXPECT(end->receives_due & inbox_bit(id.kind, id.index), "a receive completes twice");
	end->receives_due &= ~inbox_bit(id.kind, id.index);
	if (wc->status || end->flushing || end->own->stage == STRUCK)
		return;
	if (!end->lane->scribbling)
		accept_message(end_inbox(end, id.kind, id.index), wc->byte_len);
	end_post_receive(end, id.kind, id.index);
}

static void complete_send(struct end *end, const struct ibv_wc *wc, enum step step)
{
	const struct label written = label_of(end, STEP_WRITE);

	EXPECT(end->sends_due & 1U << step &&
		       !(end->sends_due & RELIABLE_STEPS & ((1U << step) - 1)),
	       "a completion out of turn in lane %u: step %u", end->number, step);
	end->sends_due &= ~(1U << step);
	EXPECT(step != STEP_DATAGRAM || !wc->status, "a datagram's send fails");
	if (wc->status || !is_checked(end))
		return;
	if (step == STEP_READ)
		message_check(end->buffers->echo, &written);
	EXPECT(step != STEP_ATOMIC || end->buffers->fetched == written.round,
	       "a wrong count in lane %u", end->number);
}

static void complete(const struct ibv_wc *wc)
{
	const union request_id id = { wc->wr_id };
	struct end *end = &ends[id.lane];

	if (id.kind == REQUEST_SHARED_RECEIVE) {
		complete_shared_receive(wc, id.index);
		return;
	}
	EXPECT(end->lane && end->life == id.life, "a completion for an earlier life");
	if (!end->reliable && (id.kind != REQUEST_SEND || id.index != STEP_DATAGRAM))
		return;
	EXPECT(!wc->status || end->lane->fate != LIVING, "\"%s\" in living lane %u, request %u/%u",
	       ibv_wc_status_str(wc->status), id.lane, id.kind, id.index);
	end->has_failed |= wc->status != IBV_WC_SUCCESS;
	if (id.kind == REQUEST_SEND && id.index == LEADING_STEP)
		EXPECT(wc->status, "an unsignalled write completes in lane %u", id.lane);
	else if (id.kind == REQUEST_SEND)
		complete_send(end, wc, id.index);
	else
		complete_receive(end, wc, id);
}

void completions_drain(void)
{
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(station.cq, 1, &wc)) > 0)
		complete(&wc);
	EXPECT(!count, "ibv_poll_cq gives %d", count);
}
