/* core/transport/notifications.c: answers congestion marks, and tells a queue pair's congestion
 * control of the answers that come to it. */
#include "core/transport/flow.h"

#define CNP_HOP_LIMIT 64

static bool notify_algorithm(struct flow *flow)
{
	const struct congestion_algorithm *algorithm = flow_congestion(flow)->port->algorithm;
	const bool is_handled =
		algorithm && algorithm->notified(&flow->congestion, flow_now_ps(flow));

	/* Only the service can pace a sender. */
	loan_review(flow);
	return is_handled;
}

/* Returns what the CNPs of all link layers have in common. */
static struct packet cnp_for(const struct flow *flow, const struct packet *marked)
{
	const struct qp *qp = flow->qp;

	return (struct packet){
		.network = { .framing = marked->network.framing,
			     .sgid = marked->network.dgid,
			     .dgid = marked->network.sgid,
			     .hop_limit = CNP_HOP_LIMIT },
		.becn = true,
		.pkey = qp_pkey(flow->view, qp),
		.dest_qpn = qp->service.is_connected && !opcode_has(marked->opcode, HAS_DCKETH)
				    ? qp->attr.dest_qp_num
				    : marked->source_qpn,
		.source_qpn = qp->number,
	};
}

/* A CNP that finds its link full is lost, and a later mark brings another. */
static void send_cnp(struct flow *flow, const struct packet *cnp)
{
	const struct registry_hooks *hooks = &registry_of(flow->view)->hooks;

	if (hooks->transmit(hooks->owner, flow->record->resource.context->device,
			    flow->qp->attr.port_num, cnp, 1))
		qp_count(flow->view, flow->qp, HW_CNP_SENT);
}

static void send_roce_cnp(struct flow *flow, const struct packet *marked)
{
	const uint32_t dscp = flow->congestion.port->dcqcn.values[DCQCN_CNP_DSCP];
	struct packet cnp = cnp_for(flow, marked);

	cnp.opcode = OPCODE_ROCE_CNP;
	cnp.network.traffic_class = (uint8_t)(dscp << ECN_BITS | ECN_ECT0);
	cnp.network.udp_source_port = marked->network.udp_source_port;
	cnp.network.plane = marked->network.plane;
	send_cnp(flow, &cnp);
}

static void answer_ecn(struct flow *flow, const struct packet *packet)
{
	struct congestion *context = flow_congestion(flow);
	const struct congestion_algorithm *algorithm = context->port->algorithm;

	qp_count(flow->view, flow->qp, HW_ECN_MARKED);
	context->level = traffic_class_priority(packet->network.traffic_class);
	if (algorithm && !gid_is_multicast(&packet->network.dgid) &&
	    algorithm->marked(context, flow_now_ps(flow)))
		send_roce_cnp(flow, packet);
}

/* Omni-Path puts the BECN in an acknowledgement, if one is about to leave. */
static bool becn_rides_on_ack(const struct packet *marked)
{
	const enum packet_kind kind = OPCODES[marked->opcode].kind;

	return marked->network.opa_header && marked->ack_request &&
	       opcode_wants_response(marked->opcode) &&
	       (kind == PACKET_SEND || kind == PACKET_WRITE);
}

static void answer_fecn(struct flow *flow, const struct packet *packet)
{
	struct congestion *context = flow_congestion(flow);

	if (!context->port->cct || packet->dest_qpn == QPN_MULTICAST ||
	    !context->port->algorithm->marked(context, flow_now_ps(flow)))
		return;
	if (becn_rides_on_ack(packet)) {
		flow->replies.becn_due = true;
		return;
	}

	struct packet cnp = cnp_for(flow, packet);

	cnp.opcode = OPCODE_CNP;
	cnp.network.slid = packet->network.dlid;
	cnp.network.dlid = packet->network.slid;
	cnp.network.sl = packet->network.sl;
	send_cnp(flow, &cnp);
}

static void log_trigger(struct flow *flow, const struct packet *becn)
{
	const struct qp *qp = flow->qp;
	const enum cc_service unreliable = qp->service.is_connected ? CC_SERVICE_UC : CC_SERVICE_UD;

	congestion_log_add(
		&flow->congestion.port->cct->log, flow->congestion.level,
		&(struct congestion_event){
			.slid = becn->network.dlid,
			.dlid = becn->network.slid,
			.qpn = qp->number,
			.remote_qpn = qp->service.is_connected ? qp->attr.dest_qp_num : 0,
			.time = congestion_log_time(flow_now_ns(flow)),
			.level = flow->congestion.level,
			.service =
				(uint8_t)(qp->service.is_reliable ? CC_SERVICE_RC : unreliable) });
}

/* Returns false if the BECN is ignored. */
static bool take_becn(struct flow *flow, const struct packet *becn)
{
	const bool is_handled = notify_algorithm(flow);

	if (flow->congestion.port->cct && flow->congestion.cct.has_triggered)
		log_trigger(flow, becn);
	return is_handled;
}

void notifications_take_marks(struct flow *flow, const struct packet *packet)
{
	if (network_has_ecn_mark(&packet->network))
		answer_ecn(flow, packet);
	if (packet->fecn)
		answer_fecn(flow, packet);
	if (packet->becn && !framing_is_roce(packet->network.framing))
		take_becn(flow, packet);
}

void notifications_take_cnp(struct device *device, uint8_t port, const struct packet *cnp)
{
	struct qp_record *record = qp_record_find(device, cnp->dest_qpn);
	struct flow *flow =
		record && state_receives(qp_state(record->qp)) ? flow_get(record) : NULL;
	const bool is_handled = flow && take_becn(flow, cnp);

	hca_port(device->hca, port)->hw_counters[is_handled ? HW_CNP_HANDLED : HW_CNP_IGNORED]++;
}
