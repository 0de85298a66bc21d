#include "transport/packet/flow.h"

#include "hca/framing.h"

#include <stdlib.h>

#define UDP_DYNAMIC_PORTS 0xc000
#define UDP_DYNAMIC_PORT_BITS 14

static void destroy(struct qp_extension *extension)
{
	struct flow *flow = container_of(extension, struct flow, extension);

	backlog_remove_first(&flow->requests, flow->requests.count);
	backlog_remove_first(&flow->responses, flow->responses.count);
	free(flow);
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
			       .view = resource_view(&record->resource) };
	record->extension = &flow->extension;
	return flow;
}

struct qp_record *flow_local_peer(const struct flow *flow)
{
	struct qp *qp = flow->qp;
	const struct route route = path_route(flow->view, qp_hca(flow->view, qp), &qp->path);

	if (!route.port)
		return NULL;
	return qp_record_find(registry_of(flow->view)->devices[route.device], qp->attr.dest_qp_num);
}

/* Routers tell flows apart by the source port, so it follows the flow label if there is one. */
static uint16_t udp_source_port(uint32_t flow_label, uint32_t source_qpn)
{
	const uint32_t entropy = flow_label ? flow_label : source_qpn;

	return (uint16_t)(UDP_DYNAMIC_PORTS | (entropy ^ entropy >> UDP_DYNAMIC_PORT_BITS));
}

struct packet flow_blank_packet(const struct flow *flow, const struct path *path)
{
	const struct qp *qp = flow->qp;
	struct packet packet = {
		.network =
			port_network_header(qp_port(flow->view, qp), &path->address, &path->sgid),
		.migrated = qp->attr.path_mig_state == IBV_MIG_MIGRATED,
		.becn = flow->becn_due,
		.pkey = qp_pkey(flow->view, qp),
		.dest_qpn = qp->attr.dest_qp_num,
		.source_qpn = qp->number,
	};

	packet.network.udp_source_port = udp_source_port(packet.network.flow_label, qp->number);
	return packet;
}

uint32_t flow_transmit(struct flow *flow, const struct packet *packets, uint32_t count)
{
	const struct registry_hooks *hooks = &registry_of(flow->view)->hooks;
	const uint32_t taken = hooks->transmit(hooks->owner, flow->record->resource.context->device,
					       flow->qp->attr.port_num, packets, count);

	traffic_add_packets(&flow->record->summary.usage.sent, packets, taken);
	flow->becn_due &= !taken || !packets->becn;
	return taken;
}
