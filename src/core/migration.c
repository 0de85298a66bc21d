#include "core/migration.h"

#include "core/address.h"

void migration_switch(struct qp_record *record)
{
	struct device *device = record->resource.context->device;
	struct qp *qp = record->qp;

	qp_update_counters(record);
	qp->attr.port_num = qp->attr.alt_port_num;
	qp->attr.pkey_index = qp->attr.alt_pkey_index;
	qp->attr.timeout = qp->attr.alt_timeout;
	qp->attr.path_mig_state = IBV_MIG_MIGRATED;
	qp->sender.outbound.retries = 0;
	registry_reroute(device->registry);
	path_set(device, &qp->path, &qp->attr.alt_ah_attr);
	service_request_event(&device->registry->view, &qp->service_flags, IBV_EVENT_PATH_MIG);
}

bool migration_switch_sender(struct view *view, struct qp *qp)
{
	if (receiver_lock(&view->executor, qp, qp->number) != RECEIVER_LOCKED)
		return false;
	migration_switch(qp_record_of(view, qp));
	receiver_unlock(&view->executor, qp);
	return true;
}

static bool came_by_alternate(struct hca *hca, const struct qp *qp, uint8_t number,
			      const struct packet *packet)
{
	const struct ibv_ah_attr *alternate = &qp->attr.alt_ah_attr;
	const struct network_header *network = &packet->network;
	const struct port *port = hca_port(hca, number);

	return number == qp->attr.alt_port_num &&
	       network->slid == port_address_lid(port, alternate) &&
	       port_path_bits(port, network->dlid) ==
		       port_path_bits(port, alternate->src_path_bits) &&
	       pkeys_match(packet->pkey, port->pkeys[qp->attr.alt_pkey_index]) &&
	       (network->framing == FRAMING_IB_LOCAL || !alternate->is_global ||
		gid_equal(&network->sgid, &alternate->grh.dgid));
}

void migration_follow(struct qp_record *record, uint8_t port, const struct packet *packet)
{
	struct device *device = record->resource.context->device;
	struct view *view = &device->registry->view;
	struct qp *qp = record->qp;

	if (qp_state(qp) < IBV_QPS_RTR || qp_state(qp) == IBV_QPS_ERR ||
	    port_is_roce(qp_port(view, qp)))
		return;
	if (qp->attr.path_mig_state == IBV_MIG_REARM && !packet->migrated &&
	    packet->network.slid == qp->path.dlid) {
		qp->attr.path_mig_state = IBV_MIG_ARMED;
		registry_reroute(device->registry);
	}
	if (qp->attr.path_mig_state != IBV_MIG_ARMED || !packet->migrated)
		return;
	if (!came_by_alternate(device->hca, qp, port, packet)) {
		service_request_event(view, &qp->service_flags, IBV_EVENT_PATH_MIG_ERR);
		return;
	}
	if (!qp_quiesce(record))
		return;
	migration_switch(record);
	qp_resume(record);
}
