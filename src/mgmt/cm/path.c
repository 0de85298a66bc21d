/* mgmt/cm/path.c: turns paths into REQ fields, address vectors and queue pair attributes. */
#include "mgmt/cm/internal.h"

#include <errno.h>

uint8_t cm_ack_timeout(uint8_t ack_delay, uint8_t packet_life_time)
{
	const int round_trip = packet_life_time + 1;
	const int longer = MAX(round_trip, ack_delay);
	const int shorter = MIN(round_trip, ack_delay);

	return (uint8_t)MIN(longer + (shorter >= longer - 1), 31);
}

/* The LID that an Omni-Path GID carries in place of a LID field, or 0. */
static uint32_t carried_lid(const struct port *port, const union ibv_gid *gid)
{
	return port->traits.has_wide_lids ? opa_gid_lid(gid) : 0;
}

static int source_index(const struct port *port, const struct cm_path *path)
{
	const uint32_t carried = carried_lid(port, &path->sgid);

	if (carried)
		return port_has_lid(port, carried) ? OPA_LID_GID_INDEX : -ENOENT;
	/* Only this GID tells a group's members where to reply. */
	if (port->traits.has_wide_lids && port->lid >= LID_MULTICAST_FIRST &&
	    gid_is_multicast(&path->dgid))
		return OPA_LID_GID_INDEX;
	return port_gid_find(port, &path->sgid);
}

int cm_path_address(const struct device *device, uint8_t port_number, const struct cm_path *path,
		    struct ibv_ah_attr *address)
{
	const struct port *port = hca_port(device->hca, port_number);
	const int sgid_index = port ? source_index(port, path) : -ENOENT;

	if (sgid_index < 0)
		return -EADDRNOTAVAIL;
	*address =
		(struct ibv_ah_attr){ .sl = path->sl,
				      .static_rate = path->rate,
				      .is_global = port->traits.needs_grh || path->hop_limit > 1 ||
						   gid_is_multicast(&path->dgid) ||
						   carried_lid(port, &path->dgid),
				      .port_num = port_number };
	if (port->traits.has_lids) {
		address->dlid = (uint16_t)path->dlid;
		address->src_path_bits =
			port_path_bits(port, carried_lid(port, &path->sgid) ?: path->slid);
	}
	if (address->is_global)
		address->grh = (struct ibv_global_route){ .dgid = path->dgid,
							  .flow_label = path->flow_label,
							  .sgid_index = (uint8_t)sgid_index,
							  .hop_limit = path->hop_limit,
							  .traffic_class = path->traffic_class };
	return 0;
}

int cm_aim(struct cm_id *cm_id, const struct device *device, uint8_t port,
	   const struct cm_path *path)
{
	const int status = cm_path_address(device, port, path, &cm_id->peer.vector);

	if (status)
		return status;

	const int pkey_index =
		port_pkey_match(hca_port(device->hca, port), path->pkey | PKEY_FULL_MEMBER);

	if (pkey_index < 0)
		return -EADDRNOTAVAIL;
	cm_id->peer.qpn = GSI_QPN;
	cm_id->peer.qkey = GSI_QKEY;
	cm_id->peer.pkey_index = (uint16_t)pkey_index;
	cm_id->mtu = path->mtu;
	cm_id->packet_life_time = path->packet_life_time;
	cm_id->ack_timeout = (uint8_t)MIN(path->packet_life_time + 1, 31);
	return 0;
}

void cm_path_write(struct writable_bytes to, const struct cm_path *path)
{
	const bool is_local = path->hop_limit <= 1;

	field_set(to, CM_PATH_LOCAL_LID, is_local ? path->slid : CM_PERMISSIVE_LID);
	field_set(to, CM_PATH_REMOTE_LID, is_local ? path->dlid : CM_PERMISSIVE_LID);
	field_set_bytes(to, CM_PATH_LOCAL_GID, &path->sgid, sizeof(path->sgid));
	field_set_bytes(to, CM_PATH_REMOTE_GID, &path->dgid, sizeof(path->dgid));
	field_set(to, CM_PATH_FLOW_LABEL, path->flow_label);
	field_set(to, CM_PATH_RATE, path->rate);
	field_set(to, CM_PATH_TRAFFIC_CLASS, path->traffic_class);
	field_set(to, CM_PATH_HOP_LIMIT, path->hop_limit);
	field_set(to, CM_PATH_SL, path->sl);
	field_set(to, CM_PATH_SUBNET_LOCAL, is_local);
	field_set(to, CM_PATH_ACK_TIMEOUT, cm_ack_timeout(HCA_ACK_DELAY, path->packet_life_time));
}

struct cm_path cm_path_of_datagram(const struct gsi_datagram *datagram)
{
	const struct port *port = hca_port(datagram->device->hca, datagram->port);
	const struct ibv_ah_attr *sender = &datagram->sender.vector;

	return (struct cm_path){ .sgid = port->gids[sender->grh.sgid_index].gid,
				 .dgid = sender->grh.dgid,
				 .slid = port_verbs_lid(port, port->lid | sender->src_path_bits),
				 .dlid = sender->dlid,
				 .pkey = port->pkeys[datagram->sender.pkey_index],
				 .hop_limit = sender->grh.hop_limit,
				 .sl = sender->sl };
}

struct cm_path cm_path_of_req(const struct gsi_datagram *datagram, struct bytes req)
{
	const struct bytes from = field_bytes(req, CM_REQ_PRIMARY_PATH);
	const uint8_t ack_timeout = field_get8(from, CM_PATH_ACK_TIMEOUT);
	struct cm_path path = cm_path_of_datagram(datagram);

	/* Across a router, only the packet knows the LIDs of the last hop. */
	if (field_get(from, CM_PATH_LOCAL_LID) != CM_PERMISSIVE_LID) {
		path.dlid = field_get16(from, CM_PATH_LOCAL_LID);
		path.sl = field_get8(from, CM_PATH_SL);
	}
	if (field_get(from, CM_PATH_REMOTE_LID) != CM_PERMISSIVE_LID)
		path.slid = field_get16(from, CM_PATH_REMOTE_LID);
	field_get_bytes(from, CM_PATH_LOCAL_GID, &path.dgid, sizeof(path.dgid));
	field_get_bytes(from, CM_PATH_REMOTE_GID, &path.sgid, sizeof(path.sgid));
	path.flow_label = field_get32(from, CM_PATH_FLOW_LABEL);
	path.rate = field_get8(from, CM_PATH_RATE);
	path.traffic_class = field_get8(from, CM_PATH_TRAFFIC_CLASS);
	path.hop_limit = field_get8(from, CM_PATH_HOP_LIMIT);
	path.packet_life_time = (uint8_t)(ack_timeout ? ack_timeout - 1 : 0);
	path.pkey = field_get16(req, CM_REQ_PKEY);
	path.mtu = field_get8(req, CM_REQ_MTU);
	return path;
}

static int init_attributes(const struct cm_id *cm_id, struct ibv_qp_attr *attributes)
{
	attributes->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	if (cm_id->local.responder_resources)
		attributes->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
	attributes->pkey_index = cm_id->peer.pkey_index;
	attributes->port_num = cm_id->peer.vector.port_num;
	return IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
}

/* As in Linux, the starting PSN that an end offers is the first that it expects to receive. */
static int rtr_attributes(const struct cm_id *cm_id, struct ibv_qp_attr *attributes)
{
	const int mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

	attributes->ah_attr = cm_id->peer.vector;
	attributes->path_mtu = cm_id->mtu;
	attributes->dest_qp_num = cm_id->remote.qpn;
	attributes->rq_psn = cm_id->local.starting_psn;
	if (cm_id->qp_type != IBV_QPT_RC && cm_id->qp_type != IBV_QPT_XRC_RECV)
		return mask;
	attributes->max_dest_rd_atomic = cm_id->local.responder_resources;
	attributes->min_rnr_timer = 0;
	return mask | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
}

static int rts_attributes(const struct cm_id *cm_id, struct ibv_qp_attr *attributes)
{
	attributes->sq_psn = cm_id->remote.starting_psn;
	if (cm_id->qp_type == IBV_QPT_UC)
		return IBV_QP_SQ_PSN;
	attributes->timeout = cm_id->ack_timeout;
	if (cm_id->qp_type == IBV_QPT_XRC_RECV)
		return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT;
	attributes->retry_cnt = cm_id->retry_count;
	attributes->rnr_retry = cm_id->remote.rnr_retry_count;
	attributes->max_rd_atomic = cm_id->local.initiator_depth;
	return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	       IBV_QP_MAX_QP_RD_ATOMIC;
}

int cm_qp_attributes(const struct cm_id *cm_id, enum ibv_qp_state state,
		     struct ibv_qp_attr *attributes, int *mask)
{
	/* A REJ may be sent at any step from the REQ to the RTU. */
	const bool knows_path = cm_allows(cm_id, CM_SEND_REJ) || cm_id->state == CM_ESTABLISHED;
	const bool knows_peer = knows_path && !cm_allows(cm_id, CM_GOT_REP);

	if (state == IBV_QPS_INIT && knows_path)
		*mask = init_attributes(cm_id, attributes);
	else if (state == IBV_QPS_RTR && knows_peer)
		*mask = rtr_attributes(cm_id, attributes);
	else if (state == IBV_QPS_RTS && knows_peer)
		*mask = rts_attributes(cm_id, attributes);
	else
		return -EINVAL;
	attributes->qp_state = state;
	*mask |= IBV_QP_STATE;
	return 0;
}
