/* The commands for queue pairs and DC targets. */
#include "core/address.h"
#include "core/qp_state.h"
#include "core/ucontext.h"
#include "core/xrc.h"
#include "providers/mlx5/driver_devx.h"
#include "providers/mlx5/mlx5.h"

#include <rdma/mlx5-abi.h>

/* Every command, and the query's output, has the context at the same place. */
#define QP_FIELDS(X)                                                                               \
	X(QP_OPTIONS, 0x10, 0, 32, HEX)                                                            \
	X(QP_STATE, 0x18, 0, 4, DECIMAL)                                                           \
	X(QP_SERVICE, 0x19, 0, 8, DECIMAL)                                                         \
	X(QP_MIGRATION, 0x1a, 3, 2, DECIMAL)                                                       \
	X(QP_OFFLOAD, 0x1b, 0, 4, DECIMAL)                                                         \
	X(QP_IS_SIGNED, 0x1c, 0, 1, DECIMAL)                                                       \
	X(QP_PD, 0x1d, 0, 24, HEX)                                                                 \
	X(QP_MTU, 0x20, 0, 3, DECIMAL)                                                             \
	X(QP_MESSAGE_ORDER, 0x20, 3, 5, DECIMAL)                                                   \
	X(QP_RECV_ORDER, 0x21, 1, 4, DECIMAL)                                                      \
	X(QP_RECV_SEGMENTS_ORDER, 0x21, 5, 3, DECIMAL)                                             \
	X(QP_LACKS_SENDS, 0x22, 0, 1, DECIMAL)                                                     \
	X(QP_SEND_ORDER, 0x22, 1, 4, DECIMAL)                                                      \
	X(QP_RECORD_MODE, 0x28, 0, 2, DECIMAL)                                                     \
	X(QP_USER_INDEX, 0x29, 0, 24, HEX)                                                         \
	X(QP_PEER, 0x2d, 0, 24, HEX)                                                               \
	X(QP_PATH, 0x30, 0, 352, BYTES)                                                            \
	X(QP_ALTERNATE_PATH, 0x5c, 0, 352, BYTES)                                                  \
	X(QP_REQUESTER_ORDER, 0x89, 0, 3, DECIMAL)                                                 \
	X(QP_RETRIES, 0x89, 5, 3, DECIMAL)                                                         \
	X(QP_RNR_RETRIES, 0x8a, 0, 3, DECIMAL)                                                     \
	X(QP_SEND_PSN, 0x91, 0, 24, HEX)                                                           \
	X(QP_STREAMS_ORDER, 0x94, 4, 4, DECIMAL)                                                   \
	X(QP_SEND_CQ, 0x95, 0, 24, HEX)                                                            \
	X(QP_RESPONDER_ORDER, 0xa9, 0, 3, DECIMAL)                                                 \
	X(QP_ACCESS, 0xaa, 0, 3, HEX)                                                              \
	X(QP_RNR_TIMER, 0xac, 3, 5, DECIMAL)                                                       \
	X(QP_RECV_PSN, 0xad, 0, 24, HEX)                                                           \
	X(QP_XRC_DOMAIN, 0xb1, 0, 24, HEX)                                                         \
	X(QP_RECV_CQ, 0xb5, 0, 24, HEX)                                                            \
	X(QP_RECORD_OFFSET, 0xb8, 0, 64, HEX)                                                      \
	X(QP_QKEY, 0xc0, 0, 32, HEX)                                                               \
	X(QP_RECEIVES, 0xc4, 5, 3, DECIMAL)                                                        \
	X(QP_SRQ, 0xc5, 0, 24, HEX)                                                                \
	X(QP_SENDS_DONE, 0xcc, 0, 16, DECIMAL)                                                     \
	X(QP_SENDS_POSTED, 0xce, 0, 16, DECIMAL)                                                   \
	X(QP_RECEIVES_TAKEN, 0xd0, 0, 32, DECIMAL)                                                 \
	X(QP_RECEIVES_POSTED, 0xd4, 0, 32, DECIMAL)                                                \
	X(QP_RECORD_UMEM, 0xfc, 0, 32, HEX)                                                        \
	X(QP_RING_OFFSET, 0x100, 0, 64, HEX)                                                       \
	X(QP_RING_UMEM, 0x108, 0, 32, HEX)                                                         \
	X(QP_CHANGES_SOURCE_PORT, 0x10f, 5, 1, DECIMAL)
QP_FIELDS(FIELD_CONSTANT)

#define PATH_FIELDS(X)                                                                             \
	X(PATH_PKEY_INDEX, 0x02, 0, 16, DECIMAL)                                                   \
	X(PATH_IS_GLOBAL, 0x05, 0, 1, DECIMAL)                                                     \
	X(PATH_BITS, 0x05, 1, 7, HEX)                                                              \
	X(PATH_LID, 0x06, 0, 16, HEX)                                                              \
	X(PATH_TIMEOUT, 0x08, 0, 5, DECIMAL)                                                       \
	X(PATH_GID_INDEX, 0x09, 0, 8, DECIMAL)                                                     \
	X(PATH_HOP_LIMIT, 0x0b, 0, 8, DECIMAL)                                                     \
	X(PATH_TRAFFIC_CLASS, 0x0c, 4, 8, HEX)                                                     \
	X(PATH_FLOW_LABEL, 0x0d, 4, 20, HEX)                                                       \
	X(PATH_GID, 0x10, 0, 128, GID)                                                             \
	X(PATH_DSCP, 0x21, 2, 6, DECIMAL)                                                          \
	X(PATH_SOURCE_PORT, 0x22, 0, 16, DECIMAL)                                                  \
	X(PATH_PRIORITY, 0x24, 1, 3, DECIMAL)                                                      \
	X(PATH_SL, 0x24, 4, 4, DECIMAL)                                                            \
	X(PATH_PORT, 0x25, 0, 8, DECIMAL)
PATH_FIELDS(FIELD_CONSTANT)

#define DCT_FIELDS(X)                                                                              \
	X(DCT_STATE, 0x10, 4, 4, DECIMAL)                                                          \
	X(DCT_OFFLOAD, 0x13, 0, 4, DECIMAL)                                                        \
	X(DCT_USER_INDEX, 0x15, 0, 24, HEX)                                                        \
	X(DCT_CQ, 0x19, 0, 24, HEX)                                                                \
	X(DCT_ACCESS, 0x1d, 4, 3, HEX)                                                             \
	X(DCT_RNR_TIMER, 0x22, 3, 5, DECIMAL)                                                      \
	X(DCT_SRQ, 0x25, 0, 24, HEX)                                                               \
	X(DCT_PD, 0x29, 0, 24, HEX)                                                                \
	X(DCT_TRAFFIC_CLASS, 0x2c, 0, 8, HEX)                                                      \
	X(DCT_FLOW_LABEL, 0x2d, 4, 20, HEX)                                                        \
	X(DCT_KEY, 0x30, 0, 64, HEX)                                                               \
	X(DCT_MTU, 0x38, 5, 3, DECIMAL)                                                            \
	X(DCT_PORT, 0x39, 0, 8, DECIMAL)                                                           \
	X(DCT_PKEY_INDEX, 0x3a, 0, 16, DECIMAL)                                                    \
	X(DCT_GID_INDEX, 0x3d, 0, 8, DECIMAL)                                                      \
	X(DCT_HOP_LIMIT, 0x3f, 0, 8, DECIMAL)                                                      \
	X(DCT_KEY_VIOLATIONS, 0x40, 0, 32, DECIMAL)
DCT_FIELDS(FIELD_CONSTANT)

enum {
	DCT_COMMAND_BYTES = 0x50,
	DCT_DRAINED = 2,
	SERVICE_XRC = 3,
	STATE_DRAINING = 7,
};

enum receives {
	RECEIVES_OWN = 0,
	RECEIVES_SHARED = 1,
	RECEIVES_ABSENT = 3
};

/* By the card's number for each. */
static const enum ibv_qp_type services[] = { IBV_QPT_RC,       IBV_QPT_UC, IBV_QPT_UD,
					     IBV_QPT_XRC_SEND, 0,	   QPT_DCI };
static const enum ibv_mig_state migration_states[] = { IBV_MIG_ARMED, IBV_MIG_REARM,
						       IBV_MIG_MIGRATED, IBV_MIG_MIGRATED };

/* The bits of a context's access field, and of the options that let each change. */
static const struct {
	uint32_t field, option, verbs;
} rights[] = {
	{ 1 << 2, 1 << 1, IBV_ACCESS_REMOTE_READ },
	{ 1 << 1, 1 << 3, IBV_ACCESS_REMOTE_WRITE },
	{ 1 << 0, 1 << 2, IBV_ACCESS_REMOTE_ATOMIC },
};

/* By the bit of each in a command's options. */
static const uint32_t optional_attributes[] = {
	[0] = IBV_QP_ALT_PATH,	    [1] = IBV_QP_ACCESS_FLAGS,	  [2] = IBV_QP_ACCESS_FLAGS,
	[3] = IBV_QP_ACCESS_FLAGS,  [4] = IBV_QP_PKEY_INDEX,	  [5] = IBV_QP_QKEY,
	[6] = IBV_QP_MIN_RNR_TIMER, [10] = IBV_QP_PATH_MIG_STATE, [16] = IBV_QP_PORT,
};

static uint32_t change_access(uint32_t access, uint32_t field, uint32_t options)
{
	for (size_t i = 0; i < ARRAY_SIZE(rights); i++)
		if (options & rights[i].option)
			access = (access & ~rights[i].verbs) |
				 (field & rights[i].field ? rights[i].verbs : 0);
	return access;
}

static uint32_t access_field(uint32_t access)
{
	uint32_t field = 0;

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++)
		field |= access & rights[i].verbs ? rights[i].field : 0;
	return field;
}

static struct qp_record *subject_of(const struct devx_call *call)
{
	return (struct qp_record *)call->resource;
}

/* The rings lie as the provider's do, so the driver is told of them in the provider's words. */
static int place(struct devx_call *call, const struct mlx5_ib_create_qp *rings,
		 struct qp_request *request)
{
	struct udata udata = { call->context, call->udata->call, rings,
			       .in_bytes = sizeof(*rings) };

	return driver_of(call->device)->place_qp(&udata, request);
}

static int place_rings(struct devx_call *call, struct qp_request *request)
{
	const struct bytes in = call->in;
	const bool receives = field_get(in, QP_RECEIVES) == RECEIVES_OWN &&
			      service_types[request->type].receives == RECEIVES_ATTACHED;
	struct mlx5_ib_create_qp rings = {
		.sq_wqe_count =
			field_get(in, QP_LACKS_SENDS) ? 0 : 1U << field_get8(in, QP_SEND_ORDER),
		.rq_wqe_count = receives ? 1U << field_get8(in, QP_RECV_ORDER) : 0,
		.rq_wqe_shift =
			log2_ceil(MLX5_SEGMENT_BYTES) + field_get32(in, QP_RECV_SEGMENTS_ORDER),
		.flags = field_get(in, QP_IS_SIGNED) ? MLX5_QP_FLAG_SIGNATURE : 0,
		.uidx = field_get32(in, QP_USER_INDEX),
	};
	const uint64_t bytes = ((uint64_t)rings.rq_wqe_count << rings.rq_wqe_shift) +
			       (rings.sq_wqe_count << MLX5_BLOCK_ORDER);
	uint64_t entries = 0, record = 0;
	int status = receives ? check_range(call->device, "a receive's size in bytes",
					    1U << rings.rq_wqe_shift, MLX5_SEGMENT_BYTES,
					    MLX5_MAX_RECV_BYTES)
			      : 0;

	if (!status && bytes)
		status = devx_locate(call, "ring", field_get32(in, QP_RING_UMEM),
				     field_get(in, QP_RING_OFFSET), bytes, &entries)
				 ?: devx_locate_record(call, QP_RECORD_UMEM, QP_RECORD_OFFSET,
						       &record);
	rings.buf_addr = entries;
	rings.db_addr = record;
	/* Verbs count a ring one short, and a command says nothing of how wide a send may be. */
	request->cap =
		(struct ibv_qp_cap){ .max_send_wr = MAX(rings.sq_wqe_count, 1U) - 1,
				     .max_recv_wr = MAX(rings.rq_wqe_count, 1U) - 1,
				     .max_send_sge = device_limit(call->device, LIMIT_SGE),
				     .max_inline_data = device_limit(call->device, LIMIT_INLINE) };
	return status ?: place(call, &rings, request);
}

static int create_xrc_target(struct devx_call *call)
{
	struct xrc_handle *domain =
		devx_find_xrc_domain(call, field_get32(call->in, QP_XRC_DOMAIN));
	struct xrc_handle *handle;
	const int status = domain ? xrc_create_target(domain, 0, &handle) : -ENOENT;

	if (status)
		return status;
	call->handle = devx_handle(DEVX_KIND_XRC, handle->number);
	return devx_made(call, &handle->target->resource);
}

static int find_srq(struct devx_call *call, struct field number, struct qp_request *request)
{
	request->srq = devx_find(call, RESOURCE_SRQ, field_get32(call->in, number));
	if (request->srq && request->srq->domain)
		return decline(call->device, EINVAL, "the SRQ is for XRC; give an RMP");
	return request->srq ? 0 : -ENOENT;
}

/* A side that the queue pair lacks need not name a CQ. */
static int find_queues(struct devx_call *call, struct qp_request *request)
{
	const uint32_t send = field_get32(call->in, QP_SEND_CQ),
		       recv = field_get32(call->in, QP_RECV_CQ);
	const uint8_t receives = field_get8(call->in, QP_RECEIVES);
	const bool has_side = service_types[request->type].receives == RECEIVES_ATTACHED &&
			      receives != RECEIVES_ABSENT;

	request->send_cq = devx_find(call, RESOURCE_CQ,
				     send || !field_get(call->in, QP_LACKS_SENDS) ? send : recv);
	request->recv_cq = recv || has_side ? devx_find(call, RESOURCE_CQ, recv) : request->send_cq;
	if (!request->send_cq || !request->recv_cq)
		return -ENOENT;
	if (!has_side || receives == RECEIVES_OWN)
		return 0;
	return check_range(call->device, "rq_type", receives, RECEIVES_OWN, RECEIVES_SHARED)
		       ?: find_srq(call, QP_SRQ, request);
}

static int create_qp(struct devx_call *call)
{
	const uint8_t service = field_get8(call->in, QP_SERVICE);
	struct qp_request request = { .type = service < ARRAY_SIZE(services) ? services[service]
									     : 0 };
	struct qp_record *record;

	if (!request.type)
		return decline(call->device, EINVAL, "st is %#x; choose RC, UC, UD, XRC or DCI",
			       service);
	if (service == SERVICE_XRC && field_get(call->in, QP_LACKS_SENDS))
		return create_xrc_target(call);

	struct resource *pd = devx_find(call, RESOURCE_PD, field_get32(call->in, QP_PD));

	if (!pd)
		return -ENOENT;
	if (devx_check_unset(call, "send_dbr_mode", QP_RECORD_MODE) ||
	    devx_check_unset(call, "offload_type", QP_OFFLOAD) ||
	    devx_check_unset(call, "log_num_dci_stream_channels", QP_STREAMS_ORDER))
		return -EINVAL;

	int status = find_queues(call, &request) ?: place_rings(call, &request);

	if (!status)
		status = qp_create(pd, &request, &record);
	return status ?: devx_made(call, &record->resource);
}

/* Returns the least flow label that gives the path's UDP source port. */
static uint32_t read_flow_label(struct bytes path)
{
	return field_get16(path, PATH_SOURCE_PORT) & ~(uint32_t)DEVX_FIRST_SOURCE_PORT;
}

/* On RoCE a path has its own fields for what verbs keep in the SL and the traffic class. */
static struct ibv_ah_attr read_path(const struct port *port, struct bytes path, uint8_t port_number)
{
	const bool has_ip = port->traits.has_ip_gids;
	struct ibv_ah_attr address = { .dlid = has_ip ? 0 : field_get16(path, PATH_LID),
				       .sl = field_get8(path, has_ip ? PATH_PRIORITY : PATH_SL),
				       .src_path_bits = has_ip ? 0 : field_get8(path, PATH_BITS),
				       .is_global = has_ip || field_get(path, PATH_IS_GLOBAL),
				       .port_num = field_get8(path, PATH_PORT) ?: port_number };

	if (!address.is_global)
		return address;
	address.grh =
		(struct ibv_global_route){ .flow_label = field_get32(path, PATH_FLOW_LABEL),
					   .sgid_index = field_get8(path, PATH_GID_INDEX),
					   .hop_limit = field_get8(path, PATH_HOP_LIMIT),
					   .traffic_class = field_get8(path, PATH_TRAFFIC_CLASS) };
	field_get_bytes(path, PATH_GID, &address.grh.dgid, sizeof(address.grh.dgid));
	if (has_ip && field_get(path, PATH_DSCP))
		address.grh.traffic_class = (uint8_t)(field_get8(path, PATH_DSCP) << ECN_BITS);
	if (has_ip && !address.grh.flow_label)
		address.grh.flow_label = read_flow_label(path);
	return address;
}

static struct ibv_qp_attr read_attributes(const struct devx_call *call, const struct qp *qp,
					  uint32_t options)
{
	const struct bytes in = call->in, path = field_bytes(in, QP_PATH),
			   alternate = field_bytes(in, QP_ALTERNATE_PATH);
	const struct port *port = &call->device->hca->ports[0];

	return (struct ibv_qp_attr){
		.path_mtu = field_get8(in, QP_MTU),
		.path_mig_state = migration_states[field_get8(in, QP_MIGRATION)],
		.qkey = field_get32(in, QP_QKEY),
		.rq_psn = field_get32(in, QP_RECV_PSN),
		.sq_psn = field_get32(in, QP_SEND_PSN),
		.dest_qp_num = field_get32(in, QP_PEER),
		.qp_access_flags =
			change_access(qp->attr.qp_access_flags, field_get32(in, QP_ACCESS),
				      qp_state(qp) == IBV_QPS_RESET ? UINT32_MAX : options),
		.ah_attr = read_path(port, path, qp->attr.port_num),
		.alt_ah_attr = read_path(port, alternate, qp->attr.port_num),
		.pkey_index = field_get16(path, PATH_PKEY_INDEX),
		.alt_pkey_index = field_get16(alternate, PATH_PKEY_INDEX),
		.max_rd_atomic = (uint8_t)(1U << field_get8(in, QP_REQUESTER_ORDER)),
		.max_dest_rd_atomic = (uint8_t)(1U << field_get8(in, QP_RESPONDER_ORDER)),
		.min_rnr_timer = field_get8(in, QP_RNR_TIMER),
		.port_num = field_get8(path, PATH_PORT),
		.timeout = field_get8(path, PATH_TIMEOUT),
		.retry_cnt = field_get8(in, QP_RETRIES),
		.rnr_retry = field_get8(in, QP_RNR_RETRIES),
		.alt_port_num = field_get8(alternate, PATH_PORT),
		.alt_timeout = field_get8(alternate, PATH_TIMEOUT),
	};
}

/* The commands for a queue pair and those for a DC target do not take each other's objects. */
static int check_sort(const struct devx_call *call, bool wants_target)
{
	if ((subject_of(call)->qp->type == QPT_DCT) == wants_target)
		return 0;
	return decline(call->device, ENOENT,
		       "the object is %sa DC target; use the commands for its sort",
		       wants_target ? "not " : "");
}

static int modify_qp(struct devx_call *call)
{
	static const struct move {
		enum devx_opcode opcode;
		enum ibv_qp_state from, to;
	} moves[] = {
		{ DEVX_RST2INIT_QP, IBV_QPS_RESET, IBV_QPS_INIT },
		{ DEVX_INIT2INIT_QP, IBV_QPS_INIT, IBV_QPS_INIT },
		{ DEVX_INIT2RTR_QP, IBV_QPS_INIT, IBV_QPS_RTR },
		{ DEVX_RTR2RTS_QP, IBV_QPS_RTR, IBV_QPS_RTS },
		{ DEVX_RTS2RTS_QP, IBV_QPS_RTS, IBV_QPS_RTS },
		{ DEVX_SQERR2RTS_QP, IBV_QPS_SQE, IBV_QPS_RTS },
		{ DEVX_2ERR_QP, IBV_QPS_UNKNOWN, IBV_QPS_ERR },
		{ DEVX_2RST_QP, IBV_QPS_UNKNOWN, IBV_QPS_RESET },
	};
	const struct qp *qp = subject_of(call)->qp;
	const uint32_t options = field_get32(call->in, QP_OPTIONS);
	struct ibv_qp_attr attr = read_attributes(call, qp, options);
	const struct move *move = moves;
	uint32_t wished = 0;

	while (move->opcode != field_get16(call->in, COMMAND_OPCODE))
		move++;
	if (check_sort(call, false))
		return -ENOENT;
	if (move->from != IBV_QPS_UNKNOWN && move->from != qp_state(qp)) {
		call->status = FIRMWARE_BAD_RESOURCE_STATE;
		return decline(call->device, EINVAL,
			       "the queue pair is in %s, and not in %s; the order is RESET, INIT, "
			       "RTR, RTS, and from ERR back to RESET",
			       qp_state_word(qp_state(qp)), qp_state_word(move->from));
	}
	for (size_t bit = 0; bit < ARRAY_SIZE(optional_attributes); bit++)
		wished |= options >> bit & 1 ? optional_attributes[bit] : 0;
	attr.qp_state = move->to;
	return qp_modify(subject_of(call), &attr,
			 IBV_QP_STATE | qp_attributes_to_give(qp, move->to, wished));
}

static void write_path(struct writable_bytes path, const struct port *port,
		       const struct ibv_ah_attr *address)
{
	const bool has_ip = port->traits.has_ip_gids;

	field_set(path, PATH_IS_GLOBAL, !has_ip && address->is_global);
	field_set(path, PATH_BITS, address->src_path_bits);
	field_set(path, PATH_LID, address->dlid);
	field_set(path, PATH_GID_INDEX, address->grh.sgid_index);
	field_set(path, PATH_HOP_LIMIT, address->grh.hop_limit);
	field_set(path, PATH_TRAFFIC_CLASS, address->grh.traffic_class);
	field_set(path, PATH_FLOW_LABEL, address->grh.flow_label);
	field_set_bytes(path, PATH_GID, &address->grh.dgid, sizeof(address->grh.dgid));
	field_set(path, has_ip ? PATH_PRIORITY : PATH_SL, address->sl);
	if (!has_ip)
		return;
	field_set(path, PATH_DSCP, address->grh.traffic_class >> ECN_BITS);
	field_set(path, PATH_SOURCE_PORT, ibv_flow_label_to_udp_sport(address->grh.flow_label));
}

static void write_attributes(struct writable_bytes out, const struct port *port,
			     const struct ibv_qp_attr *attr)
{
	static const uint8_t states[] = {
		[IBV_QPS_INIT] = 1, [IBV_QPS_RTR] = 2, [IBV_QPS_RTS] = 3,
		[IBV_QPS_SQE] = 4,  [IBV_QPS_SQD] = 5, [IBV_QPS_ERR] = 6
	};
	static const uint8_t migration[] = {
		[IBV_MIG_ARMED] = 0, [IBV_MIG_REARM] = 1, [IBV_MIG_MIGRATED] = 3
	};
	const struct writable_bytes path = field_writable(out, QP_PATH),
				    alternate = field_writable(out, QP_ALTERNATE_PATH);

	field_set(out, QP_STATE, attr->sq_draining ? STATE_DRAINING : states[attr->qp_state]);
	field_set(out, QP_MIGRATION, migration[attr->path_mig_state]);
	field_set(out, QP_MTU, attr->path_mtu);
	field_set(out, QP_MESSAGE_ORDER, DEVX_MESSAGE_ORDER);
	field_set(out, QP_PEER, attr->dest_qp_num);
	field_set(out, QP_REQUESTER_ORDER, log2_ceil(attr->max_rd_atomic ?: 1));
	field_set(out, QP_RESPONDER_ORDER, log2_ceil(attr->max_dest_rd_atomic ?: 1));
	field_set(out, QP_RETRIES, attr->retry_cnt);
	field_set(out, QP_RNR_RETRIES, attr->rnr_retry);
	field_set(out, QP_SEND_PSN, attr->sq_psn);
	field_set(out, QP_RECV_PSN, attr->rq_psn);
	field_set(out, QP_ACCESS, access_field(attr->qp_access_flags));
	field_set(out, QP_RNR_TIMER, attr->min_rnr_timer);
	field_set(out, QP_QKEY, attr->qkey);
	write_path(path, port, &attr->ah_attr);
	field_set(path, PATH_PKEY_INDEX, attr->pkey_index);
	field_set(path, PATH_TIMEOUT, attr->timeout);
	field_set(path, PATH_PORT, attr->port_num);
	if (!attr->alt_port_num)
		return;
	write_path(alternate, port, &attr->alt_ah_attr);
	field_set(alternate, PATH_PKEY_INDEX, attr->alt_pkey_index);
	field_set(alternate, PATH_TIMEOUT, attr->alt_timeout);
	field_set(alternate, PATH_PORT, attr->alt_port_num);
}

static void write_counters(const struct devx_call *call, const struct queue *queue,
			   struct field done, struct field posted)
{
	field_set(call->out, done, queue_cursor(queue));
	field_set(call->out, posted,
		  queue_after(queue, queue_cursor(queue),
			      queue_peek_count(resource_view(call->resource), queue)));
}

static void write_queues(const struct devx_call *call, const struct qp_record *record)
{
	const struct queue *send = &record->qp->sender.queue,
			   *recv = &record->qp->own_queue.guarded.queue;
	const struct writable_bytes out = call->out;

	field_set(out, QP_PD, record->qp->pd);
	field_set(out, QP_USER_INDEX, send->place.user_index);
	field_set(out, QP_SEND_CQ, record->send_cq ? record->send_cq->resource.number : 0);
	field_set(out, QP_RECV_CQ, record->recv_cq ? record->recv_cq->resource.number : 0);
	field_set(out, QP_LACKS_SENDS, !send->place.doorbell);
	field_set(out, QP_RECEIVES,
		  recv->place.doorbell ? RECEIVES_OWN
		  : record->srq	       ? RECEIVES_SHARED
				       : RECEIVES_ABSENT);
	field_set(out, QP_SRQ, record->srq ? record->srq->resource.number : 0);
	if (send->place.doorbell) {
		field_set(out, QP_SEND_ORDER, log2_ceil(send->capacity));
		write_counters(call, send, QP_SENDS_DONE, QP_SENDS_POSTED);
	}
	if (recv->place.doorbell) {
		field_set(out, QP_RECV_ORDER, log2_ceil(recv->capacity));
		field_set(out, QP_RECV_SEGMENTS_ORDER,
			  recv->slot_order - log2_ceil(MLX5_SEGMENT_BYTES));
		write_counters(call, recv, QP_RECEIVES_TAKEN, QP_RECEIVES_POSTED);
	}
}

static int query_qp(struct devx_call *call)
{
	const struct qp_record *record = subject_of(call);
	const struct ibv_qp_attr attr = qp_query(record);
	uint8_t service = SERVICE_XRC;

	if (check_sort(call, false))
		return -ENOENT;
	for (size_t i = 0; i < ARRAY_SIZE(services); i++)
		if (services[i] == record->qp->type)
			service = (uint8_t)i;
	field_set(call->out, QP_SERVICE, service);
	write_attributes(call->out, &call->device->hca->ports[0], &attr);
	write_queues(call, record);
	return 0;
}

static int activate_target(const struct devx_call *call, struct qp_record *record)
{
	const struct bytes in = call->in;
	const uint8_t port = field_get8(in, DCT_PORT) ?: 1;
	struct ibv_qp_attr attr = {
		.path_mtu = field_get8(in, DCT_MTU),
		.qp_access_flags = change_access(0, field_get32(in, DCT_ACCESS), UINT32_MAX),
		.ah_attr = { .grh = { .flow_label = field_get32(in, DCT_FLOW_LABEL),
				      .sgid_index = field_get8(in, DCT_GID_INDEX),
				      .hop_limit = field_get8(in, DCT_HOP_LIMIT),
				      .traffic_class = field_get8(in, DCT_TRAFFIC_CLASS) },
			     .is_global = true,
			     .port_num = port },
		.pkey_index = field_get16(in, DCT_PKEY_INDEX),
		.min_rnr_timer = field_get8(in, DCT_RNR_TIMER),
		.port_num = port,
	};
	int status = 0;

	for (attr.qp_state = IBV_QPS_INIT; !status && attr.qp_state <= IBV_QPS_RTR; attr.qp_state++)
		status = qp_modify(record, &attr,
				   IBV_QP_STATE |
					   qp_attributes_to_give(record->qp, attr.qp_state, 0));
	return status;
}

/* One command does what takes verbs three calls. */
static int create_target(struct devx_call *call)
{
	struct resource *pd = devx_find(call, RESOURCE_PD, field_get32(call->in, DCT_PD));
	struct cq_record *cq = devx_find(call, RESOURCE_CQ, field_get32(call->in, DCT_CQ));
	const struct mlx5_ib_create_qp rings = { .uidx = field_get32(call->in, DCT_USER_INDEX) };
	struct qp_request request = { QPT_DCT, cq, cq, .access_key = field_get(call->in, DCT_KEY) };
	struct qp_record *record;

	if (!pd || !cq)
		return -ENOENT;

	int status = find_srq(call, DCT_SRQ, &request)
			     ?: devx_check_unset(call, "offload_type", DCT_OFFLOAD);

	if (!status)
		status = place(call, &rings, &request) ?: qp_create(pd, &request, &record);
	if (status)
		return status;
	status = activate_target(call, record);
	if (status)
		resource_destroy(&record->resource, &(struct events_read){ 0 });
	return status ?: devx_made(call, &record->resource);
}

static int drain_target(struct devx_call *call)
{
	const int status = check_sort(call, true)
				   ?: qp_modify(subject_of(call),
						&(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
						IBV_QP_STATE);

	if (!status && call->resource->owner)
		devx_notice_drained(call->resource->owner);
	return status;
}

static int arm_target(struct devx_call *call)
{
	const int status = check_sort(call, true);

	if (!status && call->resource->owner)
		container_of(call->resource->owner, struct devx_object, owner)->awaits_wrong_key =
			true;
	return status;
}

static int query_target(struct devx_call *call)
{
	const struct qp_record *record = subject_of(call);
	const struct ibv_qp_attr attr = qp_query(record);
	const struct writable_bytes out = call->out;

	if (check_sort(call, true))
		return -ENOENT;
	field_set(out, DCT_STATE, attr.qp_state == IBV_QPS_ERR ? DCT_DRAINED : 0);
	field_set(out, DCT_USER_INDEX, mlx5_id_user_index(record->qp->receiver.tag));
	field_set(out, DCT_CQ, record->recv_cq->resource.number);
	field_set(out, DCT_ACCESS, access_field(attr.qp_access_flags));
	field_set(out, DCT_RNR_TIMER, attr.min_rnr_timer);
	field_set(out, DCT_SRQ, record->srq->resource.number);
	field_set(out, DCT_PD, record->qp->pd);
	field_set(out, DCT_TRAFFIC_CLASS, attr.ah_attr.grh.traffic_class);
	field_set(out, DCT_FLOW_LABEL, attr.ah_attr.grh.flow_label);
	field_set(out, DCT_KEY, record->qp->dc.access_key);
	field_set(out, DCT_MTU, attr.path_mtu);
	field_set(out, DCT_PORT, attr.port_num);
	field_set(out, DCT_PKEY_INDEX, attr.pkey_index);
	field_set(out, DCT_GID_INDEX, attr.ah_attr.grh.sgid_index);
	field_set(out, DCT_HOP_LIMIT, attr.ah_attr.grh.hop_limit);
	field_set(out, DCT_KEY_VIOLATIONS, record->key_violations);
	return 0;
}

static int change_source_port(struct devx_call *call)
{
	struct qp_record *record = subject_of(call);
	struct ibv_ah_attr address = record->qp->path.address;

	if (!record->qp->service.is_connected || record->qp->service.is_dynamic ||
	    !call->device->hca->ports[0].traits.has_ip_gids)
		return decline(call->device, EINVAL,
			       "only a connection on RoCE has a UDP source port");
	if (!qp_quiesce(record))
		return -EINPROGRESS;
	address.grh.flow_label = read_flow_label(field_bytes(call->in, QP_PATH));
	path_set(call->device, &record->qp->path, &address);
	qp_resume(record);
	return 0;
}

static int modify_ready_qp(struct devx_call *call)
{
	return modify_qp(call)
		       ?: field_get(call->in, QP_CHANGES_SOURCE_PORT) ? change_source_port(call)
								      : 0;
}

#define MOVE(name, bytes)                                                                          \
	{                                                                                          \
		DEVX_COMMAND(name, MODIFIES, modify_qp), bytes, RESOURCE_QP                        \
	}

const struct devx_command devx_qp_commands[] = {
	{ DEVX_COMMAND(CREATE_QP, CREATES, create_qp), DEVX_CONTEXT_BYTES },
	MOVE(RST2INIT_QP, DEVX_CONTEXT_BYTES),
	MOVE(INIT2INIT_QP, DEVX_CONTEXT_BYTES),
	MOVE(INIT2RTR_QP, DEVX_CONTEXT_BYTES),
	MOVE(RTR2RTS_QP, DEVX_CONTEXT_BYTES),
	{ DEVX_COMMAND(RTS2RTS_QP, MODIFIES, modify_ready_qp), DEVX_CONTEXT_BYTES, RESOURCE_QP },
	MOVE(SQERR2RTS_QP, DEVX_CONTEXT_BYTES),
	MOVE(2ERR_QP, 0),
	MOVE(2RST_QP, 0),
	{ DEVX_COMMAND(QUERY_QP, QUERIES, query_qp), .kind = RESOURCE_QP },
	{ DEVX_COMMAND(CREATE_DCT, CREATES, create_target), DCT_COMMAND_BYTES },
	{ DEVX_COMMAND(DRAIN_DCT, MODIFIES, drain_target), .kind = RESOURCE_QP },
	{ DEVX_COMMAND(ARM_DCT_FOR_KEY_VIOLATION, MODIFIES, arm_target), .kind = RESOURCE_QP },
	{ DEVX_COMMAND(QUERY_DCT, QUERIES, query_target), .kind = RESOURCE_QP },
	{ 0 },
};
