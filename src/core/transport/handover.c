#include "core/transport/handover.h"

#include "core/transport/flow.h"
#include "datapath/carry.h"

/* A queue pair whose rules fire more often than this stays with the transport. */
#define WORTHWHILE_PACKETS 256
#define OPENING_PACKETS 16U

void handover_await_arrival(struct qp_record *record)
{
	struct flow *flow = flow_of(record);

	if (likely(!flow || !flow->handover.awaits_arrival))
		return;

	const struct registry_hooks *hooks = &registry_of(flow->view)->hooks;

	flow->handover.awaits_arrival = flow->handover.is_in_flight = false;
	hooks->deliver_waiting(hooks->owner);
}

static bool has_streamed(struct view *view, const struct qp *qp)
{
	const shm_ref first = qp->sender.clearances;

	return first && ((struct clearance *)arena_at(&view->arena, first))->used[USE_RESPONSES] >=
				WORTHWHILE_PACKETS;
}

void handover_begin_turn(struct flow *flow)
{
	flow->handover.opening = OPENING_NONE;
	if (!flow->output.is_for_posters || atomic_load(&flow->qp->sender.owner) != OWNER_POSTERS)
		return;
	flow->handover.suspect_psn = 0;
	if (has_streamed(flow->view, flow->qp))
		flow->handover.opening = OPENING_DUE;
}

/* Posters may have stopped because the next ACK is to be lost. If that stood for a whole cwnd, only
 * the time-out would end the wait, so the first few packets get a turn and an ACK of their own. */
uint32_t handover_limit(struct flow *flow, uint32_t room)
{
	if (likely(flow->handover.opening == OPENING_NONE))
		return room;
	if (flow->handover.opening == OPENING_DUE) {
		flow->handover.opening = OPENING_SENT;
		return MIN(room, OPENING_PACKETS);
	}
	resource_schedule(&flow->record->resource);
	return 0;
}

/* The requests have been read by now, so the taps have whatever they answer. */
void handover_begin_burst(struct flow *flow)
{
	flow->handover.is_in_flight = true;
	if (flow->output.is_for_posters)
		taps_drain(registry_of(flow->view));
}

static bool find_datagram_peer(struct view *view, struct passage *passage,
			       const struct send_request *request)
{
	struct qp *qp = passage->qp;
	const uint32_t qpn = request->datagram.qpn & QPN_MASK;

	passage->ah = datagram_find_handle(view, qp, request);
	if (!passage->ah || !datagram_fits(view, qp, request))
		return false;

	const struct route route = path_route(view, qp_hca(view, qp), &passage->ah->path);

	if (datagram_is_carried(route, qpn))
		passage->peer = qp_find(view, view_hca(view, route.device), qpn);
	return passage->peer && !passage->peer->service.is_connected;
}

static bool find_peer(struct view *view, struct passage *passage,
		      const struct send_request *request)
{
	if (!passage->qp->service.is_connected)
		return find_datagram_peer(view, passage, request);
	passage->peer = qp_local_peer(view, passage->qp);
	return passage->peer && connection_is_carried(view, passage->qp, passage->peer);
}

static bool has_arrived(struct flow *flow, const struct passage *passage,
			const struct cursor *cursor)
{
	const struct qp *qp = flow->qp;

	flow->handover.awaits_arrival = flow->handover.is_in_flight || cursor->position;
	return !flow->handover.awaits_arrival &&
	       (!qp->service.is_connected || passage->peer->receiver.psn == qp->sender.psn);
}

bool handover_is_due(struct packet_output *output, const struct send_request *request,
		     const struct cursor *cursor)
{
	struct flow *flow = container_of(output, struct flow, output);
	struct qp *qp = flow->qp;
	const struct outbound *out = &qp->sender.outbound;
	struct passage passage = { .qp = qp };

	if (!find_peer(flow->view, &passage, request) || qp_is_intercepted(qp) ||
	    qp_is_intercepted(passage.peer))
		return false;
	outline_request(&passage.outline, qp, request);
	if (request->remote.operation == OP_SEND_INV ||
	    !carry_is_allowed(flow->view, &passage,
			      WORTHWHILE_PACKETS + (uint32_t)(cursor->psn - out->acked_psn))) {
		flow->handover.suspect_psn = cursor->psn + request_psn_count(qp, request);
		return false;
	}
	if (!qp->service.is_reliable)
		return has_arrived(flow, &passage, cursor);
	return !qp->sender.engaged && out->acked_psn >= flow->handover.suspect_psn;
}
