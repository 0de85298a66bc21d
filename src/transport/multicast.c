#include "transport/multicast.h"

#include "hca/control/group.h"
#include "hca/control/qp.h"

static struct traffic on_link(const struct port *port, const struct datagram *datagram)
{
	return (struct traffic){ 1, port_link_header_bytes(port, datagram->dlid) +
					    datagram->wire_bytes };
}

void multicast_count_sent(struct view *view, const struct qp *qp, const struct datagram *datagram)
{
	const struct device *device = registry_of(view)->devices[qp_hca(view, qp)->index];
	const struct traffic traffic = on_link(qp_port(view, qp), datagram);
	struct qp_record *record = qp_record_find(device, qp->number);

	port_count_sent(device_port_counters(device, qp->attr.port_num), traffic, MULTICAST);
	if (record)
		traffic_add(&record->summary.usage.sent, 1, traffic.bytes);
}

/* One packet reaches a port, however many members are behind it. */
static void count_received(const struct device *device, const struct group *members,
			   uint32_t member, const struct datagram *datagram)
{
	const struct port *port = hca_port(device->hca, members->qps[member]->attr.port_num);
	struct qp_record *record = qp_record_find(device, members->qps[member]->number);

	if (record)
		traffic_add(&record->summary.usage.received, 1, on_link(port, datagram).bytes);
	for (uint32_t i = 0; i < member; i++)
		if (members->qps[i]->attr.port_num == port->number)
			return;
	port_count_received(device_port_counters(device, port->number), on_link(port, datagram),
			    MULTICAST);
}

enum answer multicast_deliver(struct worker *worker, const union ibv_gid *group,
			      const struct datagram *datagram, uint32_t *served)
{
	const struct registry *registry = registry_of(worker->view);
	uint32_t position = 0;

	for (uint32_t index = 0; index < registry->device_count; index++) {
		struct device *device = registry->devices[index];
		const struct group *members = group_find(device, group);

		for (uint32_t i = 0; members && i < members->count; i++) {
			const struct qp *qp = members->qps[i];
			const struct port *port = hca_port(device->hca, qp->attr.port_num);

			if (!port || port->state != IBV_PORT_ACTIVE || position++ < *served)
				continue;

			const enum answer answer = datagram_deliver(
				worker, device->hca, qp->attr.port_num, qp->number, datagram);

			if (answer == ANSWER_BUSY || answer == ANSWER_DATA_FAULT)
				return answer;
			count_received(device, members, i, datagram);
			(*served)++;
		}
	}
	return ANSWER_ACK;
}
