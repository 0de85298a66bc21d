#include "uapi/ucma/ucma.h"

#include "datapath/qp.h"
#include "mgmt/cma/internal.h"

#include <assert.h>
#include <infiniband/sa.h>

#define PATH_FLAGS (IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL)
#define SELECTOR_SHIFT 6
#define PATH_REVERSIBLE 0x80

static struct ib_uverbs_ah_attr marshal_address_vector(const struct ibv_ah_attr *address)
{
	struct ib_uverbs_ah_attr out = { .grh = { .flow_label = address->grh.flow_label,
						  .sgid_index = address->grh.sgid_index,
						  .hop_limit = address->grh.hop_limit,
						  .traffic_class = address->grh.traffic_class },
					 .dlid = address->dlid,
					 .sl = address->sl,
					 .src_path_bits = address->src_path_bits,
					 .static_rate = address->static_rate,
					 .is_global = address->is_global,
					 .port_num = address->port_num };

	memcpy(out.grh.dgid, &address->grh.dgid, sizeof(out.grh.dgid));
	return out;
}

void marshal_event(const struct cma_event *event, enum ibv_qp_type qp_type,
		   struct rdma_ucm_event_resp *out)
{
	const struct cm_offer *offer = &event->offer;
	const uint8_t length = (uint8_t)event->private_data.length;

	memset(out, 0, sizeof(*out));
	out->event = event->type;
	out->status = (uint32_t)event->status;
	out->ece = (struct rdma_ucm_ece){ offer->ece_vendor_id, offer->ece_options };
	if (qp_type == IBV_QPT_UD)
		out->param.ud = (struct rdma_ucm_ud_param){
			.qp_num = offer->qpn,
			.qkey = event->qkey,
			.ah_attr = marshal_address_vector(&event->address),
			.private_data_len = length,
		};
	else
		out->param.conn = (struct rdma_ucm_conn_param){
			.qp_num = offer->qpn,
			.private_data_len = length,
			.srq = offer->srq,
			.responder_resources = offer->responder_resources,
			.initiator_depth = offer->initiator_depth,
			.flow_control = offer->flow_control,
			.retry_count = event->retry_count,
			.rnr_retry_count = offer->rnr_retry_count,
		};
	if (length)
		memcpy(qp_type == IBV_QPT_UD ? out->param.ud.private_data
					     : out->param.conn.private_data,
		       event->private_data.data, length);
}

void marshal_qp_attributes(const struct ibv_qp_attr *attributes, int mask,
			   struct ib_uverbs_qp_attr *out)
{
	*out = (struct ib_uverbs_qp_attr){
		.qp_attr_mask = (uint32_t)mask,
		.qp_state = attributes->qp_state,
		.path_mtu = attributes->path_mtu,
		.path_mig_state = attributes->path_mig_state,
		.qkey = attributes->qkey,
		.rq_psn = attributes->rq_psn,
		.sq_psn = attributes->sq_psn,
		.dest_qp_num = attributes->dest_qp_num,
		.qp_access_flags = attributes->qp_access_flags,
		.ah_attr = marshal_address_vector(&attributes->ah_attr),
		.pkey_index = attributes->pkey_index,
		.max_rd_atomic = attributes->max_rd_atomic,
		.max_dest_rd_atomic = attributes->max_dest_rd_atomic,
		.min_rnr_timer = attributes->min_rnr_timer,
		.port_num = attributes->port_num,
		.timeout = attributes->timeout,
		.retry_cnt = attributes->retry_cnt,
		.rnr_retry = attributes->rnr_retry,
	};
}

static void marshal_user_path(const struct cm_path *path, struct ib_user_path_rec *out)
{
	out->dlid = htons((uint16_t)path->dlid);
	out->slid = htons((uint16_t)path->slid);
	out->flow_label = htonl(path->flow_label);
	out->reversible = 1;
	out->mtu = path->mtu;
	out->hop_limit = path->hop_limit;
	out->traffic_class = path->traffic_class;
	out->sl = path->sl;
	out->rate = path->rate;
	out->packet_life_time = path->packet_life_time;
	out->mtu_selector = out->rate_selector = out->packet_life_time_selector =
		SA_SELECTOR_EXACTLY;
}

void marshal_route(const struct cma_id *id, struct rdma_ucm_query_route_resp *out)
{
	struct ib_user_path_rec *route = &out->ib_route[0];

	memset(out, 0, sizeof(*out));
	memcpy(&out->src_addr, &id->source, sizeof(out->src_addr));
	memcpy(&out->dst_addr, &id->destination, sizeof(out->dst_addr));
	if (!id->place.device)
		return;
	out->node_guid = htobe64(id->place.device->identity.guid);
	out->ibdev_index = node_device_index(id->node, id->place.device);
	out->port_num = id->place.port;
	out->num_paths = id->has_path;
	memcpy(route->sgid, &id->place.gid, sizeof(route->sgid));
	memcpy(route->dgid, &id->path.dgid, sizeof(route->dgid));
	route->pkey = htons(id->path.pkey);
	if (id->has_path)
		marshal_user_path(&id->path, route);
}

static uint16_t marshal_end(const struct cma_id *id, const union cma_address *address,
			    const union ibv_gid *gid, struct __kernel_sockaddr_storage *out)
{
	union cma_address shown = *address;

	if (gid && address->family != AF_IB) {
		shown = cma_address_from_gid(AF_IB, gid);
		shown.ib.sib_pkey = id->place.device ? htons(id->path.pkey) : 0;
		shown.ib.sib_sid = htobe64(cma_service_id(id, address));
	}
	memcpy(out, &shown, cma_address_size(&shown));
	return (uint16_t)cma_address_size(&shown);
}

void marshal_addresses(const struct cma_id *id, bool as_gids, struct rdma_ucm_query_addr_resp *out)
{
	memset(out, 0, sizeof(*out));
	out->src_size =
		marshal_end(id, &id->source, as_gids ? &id->place.gid : NULL, &out->src_addr);
	out->dst_size =
		marshal_end(id, &id->destination, as_gids ? &id->path.dgid : NULL, &out->dst_addr);
	if (!id->place.device)
		return;
	out->node_guid = htobe64(id->place.device->identity.guid);
	out->ibdev_index = node_device_index(id->node, id->place.device);
	out->port_num = id->place.port;
	out->pkey = htons(id->path.pkey);
}

static uint8_t exactly(uint32_t value)
{
	return (uint8_t)(SA_SELECTOR_EXACTLY << SELECTOR_SHIFT | value);
}

void marshal_path(const struct cma_id *id, struct ib_path_rec_data *out)
{
	const struct cm_path *path = &id->path;
	const struct ibv_path_record record = {
		.service_id =
			htobe64(cma_service_id(id, id->binding ? &id->destination : &id->source)),
		.dgid = path->dgid,
		.sgid = path->sgid,
		.dlid = htons((uint16_t)path->dlid),
		.slid = htons((uint16_t)path->slid),
		.flowlabel_hoplimit = htonl(path->flow_label << 8 | path->hop_limit),
		.tclass = path->traffic_class,
		.reversible_numpath = PATH_REVERSIBLE,
		.pkey = htons(path->pkey),
		.qosclass_sl = htons(path->sl),
		.mtu = exactly(path->mtu),
		.rate = exactly(path->rate),
		.packetlifetime = exactly(path->packet_life_time),
	};

	static_assert(sizeof(record) == sizeof(out->path_rec), "both are the SA's PathRecord");
	*out = (struct ib_path_rec_data){ .flags = PATH_FLAGS };
	memcpy(out->path_rec, &record, sizeof(record));
}

bool unmarshal_path(const struct ib_path_rec_data *record, struct cm_path *path)
{
	*path = cma_path_of_record(
		(struct bytes){ (const uint8_t *)record->path_rec, sizeof(record->path_rec) });
	return record->flags == PATH_FLAGS;
}

struct cma_conn_param unmarshal_parameters(const struct cma_id *id,
					   const struct rdma_ucm_conn_param *given,
					   const struct rdma_ucm_ece *ece)
{
	return (struct cma_conn_param){
		.offer = { .qpn = given->qp_num & QPN_MASK,
			   .responder_resources = given->responder_resources,
			   .initiator_depth = given->initiator_depth,
			   .rnr_retry_count = given->rnr_retry_count,
			   .flow_control = given->flow_control,
			   .srq = given->srq,
			   .ece_vendor_id = ece->vendor_id,
			   .ece_options = ece->attr_mod },
		.private_data = { given->private_data, given->private_data_len },
		.qkey = id->source.family == AF_IB ? given->qkey : 0,
		.retry_count = given->retry_count,
	};
}
