/* What the mlx5 provider tells and is told. */
#include "providers/driver.h"
#include "core/registry.h"
#include "datapath/key.h"
#include "providers/driver_private_rings.h"
#include "providers/mlx5/driver_card.h"
#include "providers/mlx5/driver_devx.h"
#include "providers/mlx5/driver_memory.h"
#include "providers/mlx5/mlx5.h"

#include <errno.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <stdlib.h>
#include <unistd.h>

#define BLUE_FLAME_BYTES 512 /* UCX refuses any other size */
#define UAR_ORDER 12
#define SHORT_CQE_BYTES 64
#define LONG_CQE_BYTES 128
#define RECORD_BYTES sizeof(uint32_t)
#define DC_FLAGS (MLX5_QP_FLAG_TYPE_DCI | MLX5_QP_FLAG_TYPE_DCT)

struct mlx5_context {
	struct polled_context polled;
	uint32_t uars_made;
	struct devx devx;
};

static struct mlx5_context *extension_of(const struct ucontext *context)
{
	return container_of(context->extension, struct mlx5_context, polled.extension);
}

struct devx *devx_of(const struct ucontext *context)
{
	return &extension_of(context)->devx;
}

static void end_context(struct polled_context *polled)
{
	devx_end(devx_of(polled->context));
}

/* The provider has `room` for so many bytes. */
static struct mlx5_ib_alloc_ucontext_resp describe_context(const struct device *device, size_t room)
{
	return (struct mlx5_ib_alloc_ucontext_resp){
		.qp_tab_size = UINT32_C(1) << QPN_INDEX_BITS,
		.bf_reg_size = BLUE_FLAME_BYTES,
		.cache_line_size = CACHE_LINE,
		.max_sq_desc_sz = MLX5_MAX_SEND_BYTES,
		.max_rq_desc_sz = MLX5_MAX_RECV_BYTES,
		.max_send_wqebb = MLX5_MAX_RING,
		.max_recv_wr = MLX5_MAX_RING,
		.max_srq_recv_wr = device_limit(device, LIMIT_SRQ_WR) + 1,
		.num_ports = device->identity.port_count,
		.response_length = (uint32_t)MIN(sizeof(struct mlx5_ib_alloc_ucontext_resp), room),
		.cqe_version = 1,
		.comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_MKEY_UPDATE_TAG |
			     MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET |
			     MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_DUMP_FILL_MKEY,
		.hca_core_clock_offset =
			(uintptr_t)&device->hca->clock_register % (size_t)getpagesize(),
		.clock_info_versions = 1 << MLX5_IB_CLOCK_INFO_V1,
		.dump_fill_mkey = NULL_KEY,
		.cmds_supp_uhw =
			MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
		.log_uar_size = UAR_ORDER,
		.num_uars_per_page = (uint32_t)getpagesize() >> UAR_ORDER,
	};
}

static int respond_import(struct method_call *call)
{
	const uint16_t id = MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX;
	const struct mlx5_ib_alloc_ucontext_resp response = describe_context(
		call->udata->context->device, attribute_find(call->header, id)->len);

	return method_put(call, id, &response, sizeof(response));
}

static int respond_context(struct udata *udata)
{
	struct mlx5_ib_alloc_ucontext_req_v2 in;
	const struct device *device = udata->context->device;
	const struct mlx5_ib_alloc_ucontext_resp response =
		describe_context(device, udata->out.bytes);

	/* After a refusal the provider tries shorter requests, as for an older kernel. */
	if (udata_read(udata, &in, sizeof(in), sizeof(in)) || !(in.lib_caps & MLX5_LIB_CAP_DYN_UAR))
		return decline_probe(device, EINVAL);
	if (in.flags & ~(uint32_t)MLX5_IB_ALLOC_UCTX_DEVX)
		return -EOPNOTSUPP;

	struct mlx5_context *own = polled_context_create(udata->context, sizeof(*own));

	if (!own)
		return -ENOMEM;
	own->polled.end = end_context;
	devx_start(&own->devx, udata->context, in.flags & MLX5_IB_ALLOC_UCTX_DEVX);
	return udata_respond(udata, &response, sizeof(response));
}

static int respond_pd(struct udata *udata, const struct resource *pd)
{
	const struct mlx5_ib_alloc_pd_resp response = { .pdn = pd->number };

	return udata_respond(udata, &response, sizeof(response));
}

static int place_cq(struct udata *udata, struct ring_place *place)
{
	struct mlx5_ib_create_cq in;

	if (udata_read(udata, &in, sizeof(in), offsetof(__typeof__(in), cqe_comp_en)) ||
	    (in.cqe_size != SHORT_CQE_BYTES && in.cqe_size != LONG_CQE_BYTES))
		return -EINVAL;
	/* A card compresses entries only when its bus is congested, which ours never is. */
	if (in.cqe_comp_en && __builtin_popcount(in.cqe_comp_res_format) != 1)
		return decline(udata->context->device, EINVAL,
			       "cqe_comp_res_format is %#x; choose exactly one format",
			       in.cqe_comp_res_format);
	if (in.flags &
	    ~(MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX | MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD))
		return -EOPNOTSUPP;
	place->entries = in.buf_addr;
	place->doorbell = in.db_addr;
	place->process = udata->call->process;
	place->completion_bytes = (uint8_t)in.cqe_size;
	return private_ring_check(udata, place, SHORT_CQE_BYTES);
}

/* Both rings are pinned for a moment. */
static int place_resized_cq(struct udata *udata, uint32_t entries, struct ring_place *place)
{
	struct mlx5_ib_resize_cq in;

	if (udata_read(udata, &in, sizeof(in), sizeof(in)) ||
	    in.cqe_size != place->completion_bytes)
		return -EINVAL;
	place->entries = in.buf_addr;
	return private_ring_check(udata, place, SHORT_CQE_BYTES)
		       ?: memlock_check(
				  udata->context, call_pinner(udata->call),
				  memlock_pages(in.buf_addr, (entries + UINT64_C(1)) * in.cqe_size),
				  NULL);
}

static int respond_cq(struct udata *udata, const struct cq_record *record)
{
	const struct mlx5_ib_create_cq_resp response = { .cqn = record->resource.number };

	return private_rings_pin(udata, &record->resource, &record->cq->guarded.queue, NULL, 0)
		       ?: udata_respond(udata, &response, sizeof(response));
}

/* Only an XRC SRQ has a user index. The completions of any other carry their queue pair's. */
static int place_srq(struct udata *udata, struct ring_place *place)
{
	struct mlx5_ib_create_srq in;

	if (udata_read(udata, &in, sizeof(in), offsetof(__typeof__(in), uidx)))
		return -EINVAL;
	*place = (struct ring_place){ .entries = in.buf_addr,
				      .doorbell = in.db_addr,
				      .process = udata->call->process,
				      .user_index = in.uidx < MLX5_NUMBER_MASK ? in.uidx : 0,
				      .layout = MLX5_LAYOUT_LINKED };
	return private_ring_check(udata, place, SHORT_CQE_BYTES);
}

static int respond_srq(struct udata *udata, const struct srq_record *record)
{
	const struct mlx5_ib_create_srq_resp response = { .srqn = record->resource.number };

	return private_rings_pin(udata, &record->resource, &record->srq->guarded.queue, NULL, 0)
		       ?: udata_respond(udata, &response, sizeof(response));
}

static bool is_ring_size(uint32_t count)
{
	return count <= MLX5_MAX_RING && !(count & (count - 1));
}

/* One buffer holds the receive queue and then the send queue, and one record both counters. */
static int place_qp(struct udata *udata, struct qp_request *request)
{
	struct mlx5_ib_create_qp in;

	if (udata_read(udata, &in, sizeof(in), offsetof(__typeof__(in), bfreg_index)) ||
	    !is_ring_size(in.sq_wqe_count) || !is_ring_size(in.rq_wqe_count) ||
	    (in.rq_wqe_count && (in.rq_wqe_shift < log2_ceil(MLX5_SEGMENT_BYTES) ||
				 in.rq_wqe_shift > log2_ceil(MLX5_MAX_RECV_BYTES))))
		return -EINVAL;
	if (in.flags &
	    ~(uint32_t)(MLX5_QP_FLAG_SIGNATURE | MLX5_QP_FLAG_SCATTER_CQE |
			MLX5_QP_FLAG_ALLOW_SCATTER_CQE | MLX5_QP_FLAG_UAR_PAGE_INDEX | DC_FLAGS))
		return -EOPNOTSUPP;
	if (request->type == IBV_QPT_DRIVER) {
		if (__builtin_popcount(in.flags & DC_FLAGS) != 1)
			return -EINVAL;
		request->type = in.flags & MLX5_QP_FLAG_TYPE_DCI ? QPT_DCI : QPT_DCT;
		request->access_key = in.access_key;
	}

	const uint64_t recv_bytes = in.rq_wqe_count ? in.rq_wqe_count << in.rq_wqe_shift : 0;

	mlx5_undo_rounding(udata->context->device, &request->cap);
	request->recv_place = (struct ring_place){
		.entries = in.buf_addr,
		.doorbell = in.rq_wqe_count ? in.db_addr + MLX5_RCV_DBR * RECORD_BYTES : 0,
		.process = udata->call->process,
		.entry_count = in.rq_wqe_count,
		.entry_order = in.rq_wqe_count ? (uint8_t)in.rq_wqe_shift : 0,
		.layout = in.flags & MLX5_QP_FLAG_SIGNATURE ? MLX5_LAYOUT_SIGNED : 0,
	};
	request->send_place = (struct ring_place){
		.entries = in.buf_addr + recv_bytes,
		.doorbell = in.sq_wqe_count ? in.db_addr + MLX5_SND_DBR * RECORD_BYTES : 0,
		.process = udata->call->process,
		.entry_count = in.sq_wqe_count,
		.user_index = in.uidx & MLX5_NUMBER_MASK,
		.layout = (service_types[request->type].names_srq ? MLX5_LAYOUT_XRC : 0) |
			  (request->type == QPT_DCI ? MLX5_LAYOUT_DC : 0) |
			  (udata->context->device->hca->ports[0].traits.has_lids ? MLX5_LAYOUT_LIDS
										 : 0),
	};
	request->receive_tag = mlx5_request_id(0, 0, in.uidx & MLX5_NUMBER_MASK);
	return (in.sq_wqe_count ? private_ring_check(udata, &request->send_place, SHORT_CQE_BYTES)
				: 0)
		       ?: (in.rq_wqe_count ? private_ring_check(udata, &request->recv_place,
								SHORT_CQE_BYTES)
					   : 0);
}

static int respond_qp(struct udata *udata, const struct qp_record *record)
{
	const struct mlx5_ib_create_qp_resp response = { 0 };

	return private_rings_pin(udata, &record->resource, &record->qp->sender.queue,
				 &record->qp->own_queue.guarded.queue, 0)
		       ?: udata_respond(udata, &response, sizeof(response));
}

static int respond_modified_qp(struct udata *udata, const struct qp_record *record)
{
	const struct mlx5_ib_modify_qp_resp response = {
		.response_length = (uint32_t)MIN(sizeof(response), udata->out.bytes),
		.dctn = record->qp->number,
	};

	return record->qp->type == QPT_DCT ? udata_respond(udata, &response, sizeof(response)) : 0;
}

/* Every store to a UAR repeats a record, so each is a page that nobody reads. */
static int allocate_uar(struct method_call *call)
{
	const uint32_t number = ++extension_of(call->udata->context)->uars_made;
	const uint32_t length = (uint32_t)getpagesize();
	const uint64_t offset = ((uint64_t)MLX5_MAP_FIRST_UAR << MLX5_MAP_INDEX_BITS) * length;

	return method_put(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, &offset, sizeof(offset))
		       ?: method_put(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, &length,
				     sizeof(length))
		       ?: method_put(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, &number,
				     sizeof(number))
		       ?: method_put_handle(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, number);
}

static int query_pd(struct method_call *call)
{
	const uint64_t handle = attribute_number(call->header, MLX5_IB_ATTR_QUERY_PD_HANDLE);
	const struct resource *pd =
		resource_find(call->udata->context, RESOURCE_PD, (uint32_t)MIN(handle, UINT32_MAX));

	call->name = "ibv_import_pd";
	return pd ? method_put(call, MLX5_IB_ATTR_QUERY_PD_RESP_PDN, &pd->number,
			       sizeof(pd->number))
		  : -ENOENT;
}

/* Only a port of an embedded switch has anything to tell. */
static int query_port(struct method_call *call)
{
	const struct device *device = call->udata->context->device;
	const uint64_t port = attribute_number(call->header, MLX5_IB_ATTR_QUERY_PORT_PORT_NUM);
	const struct mlx5_ib_uapi_query_port response = { 0 };

	call->name = "mlx5dv_query_port";
	if (check_range(device, "the port", port, 1, device->identity.port_count))
		return -EINVAL;
	return method_put(call, MLX5_IB_ATTR_QUERY_PORT, &response, sizeof(response));
}

static int execute_method(struct method_call *call)
{
	if (call->header->object_id == UVERBS_OBJECT_PD &&
	    call->header->method_id == MLX5_IB_METHOD_PD_QUERY)
		return query_pd(call);
	if (call->header->object_id == UVERBS_OBJECT_DEVICE &&
	    call->header->method_id == MLX5_IB_METHOD_QUERY_PORT)
		return query_port(call);
	if (call->header->object_id == UVERBS_OBJECT_DM)
		return mlx5_memory_method(call);
	if (call->header->object_id != MLX5_IB_OBJECT_UAR)
		return devx_execute_method(call);
	return call->header->method_id == MLX5_IB_METHOD_UAR_OBJ_ALLOC ? allocate_uar(call) : 0;
}

const struct driver mlx5_driver = {
	.place_cq = place_cq,
	.place_resized_cq = place_resized_cq,
	.place_srq = place_srq,
	.place_qp = place_qp,
	.context = respond_context,
	.imported = respond_import,
	.pd = respond_pd,
	.cq = respond_cq,
	.srq = respond_srq,
	.qp = respond_qp,
	.qp_modified = respond_modified_qp,
	.device_memory = mlx5_respond_memory,
	.ah = mlx5_respond_ah,
	.device = mlx5_respond_device,
	.counters = &mlx5_counters,
	.method = execute_method,
	.name_method = devx_name_method,
};
