#include "core/transport/flow.h"

#include "core/transport/replies.h"
#include "datapath/framing.h"

#include <stdlib.h>

#define STALLED_NS (20 * NS_PER_MS) /* a link that takes nothing for this long is stuck */
#define UDP_DYNAMIC_PORTS 0xc000
#define UDP_DYNAMIC_PORT_BITS 14

static void destroy(struct qp_extension *extension)
{
	struct flow *flow = container_of(extension, struct flow, extension);

	backlog_remove_first(&flow->requests, flow->requests.count);
	backlog_remove_first(&flow->responses, flow->responses.count);
	free(flow);
}

static uint32_t transmit(struct packet_output *output, const struct packet *packets, uint32_t count)
{
	struct flow *flow = container_of(output, struct flow, output);
	const struct registry_hooks *hooks = &registry_of(flow->view)->hooks;
	struct device *device = flow->record->resource.context->device;
	const uint32_t taken =
		hooks->transmit(hooks->owner, device, flow->qp->attr.port_num, packets, count);

	output->was_full = taken < count;
	if (taken)
		device->last_sent_ns = flow_now_ns(flow);
	traffic_add_packets(&flow->record->summary.usage.sent, packets, taken);
	output->becn_due &= !taken || !packets->becn;
	if (taken && !opcode_is_response(packets->opcode))
		flow->record->backoff_ns = 0;
	return taken;
}

/* An adapter would give each queue pair its share of a link that is moving. */
static bool awaits_turn(const struct flow *responder, uint64_t since_ns)
{
	return responder->output.was_full && replies_pending(responder) &&
	       responder->record->resource.context->device->last_sent_ns >= since_ns;
}

static bool is_held_up(const struct packet_output *output)
{
	const struct flow *flow = container_of(output, struct flow, output);
	const struct qp *peer = qp_local_peer(flow->view, flow->qp);
	const struct flow *theirs = peer ? flow_of(qp_record_of(flow->view, peer)) : NULL;
	const uint64_t now_ns = flow_now_ns(flow);

	return flow->responses.count ||
	       (theirs && peer->attr.dest_qp_num == flow->qp->number &&
		(theirs->receiver_busy || awaits_turn(theirs, now_ns - MIN(now_ns, STALLED_NS))));
}

struct flow *flow_get(struct qp_record *record)
{
	if (record->extension)
		return flow_of(record);

	struct flow *flow = malloc(sizeof(*flow));

	if (!flow)
		return NULL;
	*flow = (struct flow){ .extension.destroy = destroy,
			       .record = record,
			       .qp = record->qp,
			       .output = { transmit, is_held_up },
			       .view = resource_view(&record->resource) };
	record->extension = &flow->extension;
	return flow;
}

/* Routers tell flows apart by the source port, so it follows the flow label if there is one. */
static uint16_t udp_source_port(uint32_t flow_label, uint32_t source_qpn)
{
	const uint32_t entropy = flow_label ? flow_label : source_qpn;

	return (uint16_t)(UDP_DYNAMIC_PORTS | (entropy ^ entropy >> UDP_DYNAMIC_PORT_BITS));
}

struct packet packet_blank(struct view *view, const struct qp *qp, const struct path *path,
			   const struct packet_output *output)
{
	struct packet packet = {
		.network = port_network_header(qp_port(view, qp), &path->address, &path->sgid),
		.migrated = qp->attr.path_mig_state == IBV_MIG_MIGRATED,
		.becn = output->becn_due,
		.pkey = qp_pkey(view, qp),
		.dest_qpn = qp->attr.dest_qp_num,
		.source_qpn = qp->number,
	};

	packet.network.udp_source_port = udp_source_port(packet.network.flow_label, qp->number);
	return packet;
}
