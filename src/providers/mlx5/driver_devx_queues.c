/* The commands for domains, completion queues and shared receive queues. */
#include "core/xrc.h"
#include "providers/driver_private_rings.h"
#include "providers/mlx5/driver_devx.h"
#include "providers/mlx5/mlx5.h"

#include <fcntl.h>

/* A query's output has a context where the creation's input has it. */
#define CQ_FIELDS(X)                                                                               \
	X(CQ_CHANGES, 0x0c, 0, 32, HEX)                                                            \
	X(CQ_STATUS, 0x10, 0, 4, HEX)                                                              \
	X(CQ_ENTRY_SIZE, 0x11, 0, 3, DECIMAL)                                                      \
	X(CQ_IS_COLLAPSED, 0x11, 3, 1, DECIMAL)                                                    \
	X(CQ_IGNORES_OVERRUN, 0x11, 6, 1, DECIMAL)                                                 \
	X(CQ_RECORD_UMEM, 0x14, 0, 32, HEX)                                                        \
	X(CQ_ORDER, 0x1c, 3, 5, DECIMAL)                                                           \
	X(CQ_PERIOD, 0x20, 4, 12, DECIMAL)                                                         \
	X(CQ_COUNT, 0x22, 0, 16, DECIMAL)                                                          \
	X(CQ_EVENT_QUEUE, 0x27, 0, 8, DECIMAL)                                                     \
	X(CQ_CONSUMER, 0x39, 0, 24, DECIMAL)                                                       \
	X(CQ_PRODUCER, 0x3d, 0, 24, DECIMAL)                                                       \
	X(CQ_RECORD_OFFSET, 0x48, 0, 64, HEX)                                                      \
	X(CQ_RING_OFFSET, 0x50, 0, 64, HEX)                                                        \
	X(CQ_RING_UMEM, 0x58, 0, 32, HEX)
CQ_FIELDS(FIELD_CONSTANT)

#define RMP_FIELDS(X)                                                                              \
	X(RMP_CHANGES_LIMIT, 0x17, 7, 1, DECIMAL)                                                  \
	X(RMP_STATE, 0x21, 0, 4, DECIMAL)                                                          \
	X(RMP_IS_PLAIN, 0x24, 0, 1, DECIMAL)                                                       \
	X(RMP_TYPE, 0x50, 0, 4, DECIMAL)                                                           \
	X(RMP_LIMIT, 0x56, 0, 16, DECIMAL)                                                         \
	X(RMP_PD, 0x59, 0, 24, HEX)                                                                \
	X(RMP_RECORD_OFFSET, 0x60, 0, 64, HEX)                                                     \
	X(RMP_TAKEN, 0x68, 0, 32, DECIMAL)                                                         \
	X(RMP_POSTED, 0x6c, 0, 32, DECIMAL)                                                        \
	X(RMP_STRIDE_ORDER, 0x71, 4, 4, DECIMAL)                                                   \
	X(RMP_ORDER, 0x73, 3, 5, DECIMAL)                                                          \
	X(RMP_RECORD_UMEM, 0x78, 0, 32, HEX)                                                       \
	X(RMP_RING_UMEM, 0x7c, 0, 32, HEX)                                                         \
	X(RMP_RING_OFFSET, 0x80, 0, 64, HEX)
RMP_FIELDS(FIELD_CONSTANT)

#define XRC_FIELDS(X)                                                                              \
	X(XRC_NEW_LIMIT, 0x0e, 0, 16, DECIMAL)                                                     \
	X(XRC_ORDER, 0x10, 4, 4, DECIMAL)                                                          \
	X(XRC_SEGMENTS_ORDER, 0x14, 5, 3, DECIMAL)                                                 \
	X(XRC_DOMAIN, 0x15, 0, 24, HEX)                                                            \
	X(XRC_CQ, 0x19, 0, 24, HEX)                                                                \
	X(XRC_RECORD_UMEM, 0x1c, 0, 32, HEX)                                                       \
	X(XRC_INDEX_IS_NUMBER, 0x20, 0, 1, DECIMAL)                                                \
	X(XRC_USER_INDEX, 0x21, 0, 24, HEX)                                                        \
	X(XRC_PD, 0x29, 0, 24, HEX)                                                                \
	X(XRC_LIMIT, 0x2c, 0, 16, DECIMAL)                                                         \
	X(XRC_TAKEN, 0x2e, 0, 16, DECIMAL)                                                         \
	X(XRC_RECORD_OFFSET, 0x38, 0, 64, HEX)                                                     \
	X(XRC_RING_OFFSET, 0x50, 0, 64, HEX)                                                       \
	X(XRC_RING_UMEM, 0x58, 0, 32, HEX)
XRC_FIELDS(FIELD_CONSTANT)

enum {
	CQ_CHANGES_PERIOD = 1 << 0,
	CQ_CHANGES_COUNT = 1 << 1,
	CQ_STATUS_OVERRUN = 0x9,
	CQE_ORDER = 6, /* of the shorter entry */
	RMP_READY = 1,
	RMP_LINKED = 0,
	RMP_CYCLIC = 1,
};

static int allocate_pd(struct devx_call *call)
{
	return devx_made(
		call, resource_create(call->context, RESOURCE_PD, sizeof(struct resource), NULL));
}

static int allocate_xrc_domain(struct devx_call *call)
{
	struct xrc_handle *handle;
	const int status = xrc_open_domain(
		call->context, &(struct xrc_domain_request){ .flags = O_CREAT, .fd = -1 }, &handle);

	if (status)
		return status;
	call->handle = devx_handle(DEVX_KIND_XRC, handle->number);
	field_set(call->out, COMMAND_NUMBER, handle->number);
	return 0;
}

struct xrc_handle *devx_find_xrc_domain(const struct devx_call *call, uint32_t number)
{
	struct xrc_handle *domain = xrc_find_domain(call->context, number);

	if (!domain)
		decline(call->device, ENOENT,
			"this context has no XRC domain %#x; give the number from ALLOC_XRCD",
			number);
	return domain;
}

/* Verbs ask for one entry less than the ring will have. */
static uint32_t entries_to_ask(const struct ring_place *place)
{
	return MAX(place->entry_count - 1, 1U);
}

static int locate_cq_ring(struct devx_call *call, struct ring_place *place)
{
	place->entry_count = UINT32_C(1) << field_get8(call->in, CQ_ORDER);
	return devx_locate(call, "ring", field_get32(call->in, CQ_RING_UMEM),
			   field_get(call->in, CQ_RING_OFFSET),
			   (uint64_t)place->entry_count * place->completion_bytes, &place->entries);
}

static struct cq_moderation read_moderation(struct bytes in)
{
	return (struct cq_moderation){ field_get16(in, CQ_COUNT), field_get16(in, CQ_PERIOD) };
}

/* A CQ that raises no event may leave its event queue out. */
static int create_cq(struct devx_call *call)
{
	const uint8_t size = field_get8(call->in, CQ_ENTRY_SIZE);
	const uint32_t event_queue = field_get8(call->in, CQ_EVENT_QUEUE) ?: DEVX_FIRST_EVENT_QUEUE;
	struct ring_place place = { .process = call->udata->call->process,
				    .completion_bytes = (uint8_t)(1U << (CQE_ORDER + (size != 0))),
				    .layout = field_get(call->in, CQ_IS_COLLAPSED)
						      ? MLX5_LAYOUT_COLLAPSED
						      : 0,
				    .ignores_overrun = field_get(call->in, CQ_IGNORES_OVERRUN) };
	struct cq_record *record;

	if (check_range(call->device, "cqe_sz", size, 0, 2) ||
	    check_range(call->device, "c_eqn, from mlx5dv_devx_query_eqn,", event_queue,
			DEVX_FIRST_EVENT_QUEUE,
			DEVX_FIRST_EVENT_QUEUE + device_comp_vectors(call->device) - 1))
		return -EINVAL;

	int status = locate_cq_ring(call, &place)
			     ?: devx_locate_record(call, CQ_RECORD_UMEM, CQ_RECORD_OFFSET,
						   &place.doorbell);

	if (!status)
		status = private_ring_check(call->udata, &place, 1U << CQE_ORDER)
				 ?: cq_create(call->context, entries_to_ask(&place), NULL, 0,
					      &place, &record);
	if (status)
		return status;
	record->comp_vector = event_queue - DEVX_FIRST_EVENT_QUEUE;
	record->cq->channel = CHANNEL_OF_DRIVER;
	record->cq->moderation = read_moderation(call->in);
	return devx_made(call, &record->resource);
}

static int resize_cq(struct devx_call *call, struct cq_record *record)
{
	struct ring_place place = record->cq->guarded.queue.place;

	if (!record->resource.owner || place.layout & MLX5_LAYOUT_COLLAPSED)
		return decline(
			call->device, EINVAL,
			"this CQ is collapsed, or one of verbs; use ibv_resize_cq on the latter");

	const int status = locate_cq_ring(call, &place)
				   ?: private_ring_check(call->udata, &place, 1U << CQE_ORDER);

	return status ?: cq_resize(record, entries_to_ask(&place), &place);
}

static int modify_cq(struct devx_call *call)
{
	struct cq_record *record = (struct cq_record *)call->resource;
	const uint32_t changes = field_get32(call->in, CQ_CHANGES);
	struct cq_moderation moderation = read_moderation(call->in);

	if (field_get(call->in, COMMAND_MODIFIER) == DEVX_MODIFIER_RESIZES)
		return resize_cq(call, record);
	if (changes & ~(uint32_t)(CQ_CHANGES_PERIOD | CQ_CHANGES_COUNT))
		return decline(
			call->device, EINVAL,
			"modify_field_select is %#x, but only the period and the count can change",
			changes);
	if (!(changes & CQ_CHANGES_PERIOD))
		moderation.period_us = record->cq->moderation.period_us;
	if (!(changes & CQ_CHANGES_COUNT))
		moderation.count = record->cq->moderation.count;
	return cq_moderate(record, moderation);
}

static int query_cq(struct devx_call *call)
{
	const struct cq_record *record = (const struct cq_record *)call->resource;
	const struct queue *queue = &record->cq->guarded.queue;

	field_set(call->out, CQ_STATUS, record->cq->overrun ? CQ_STATUS_OVERRUN : 0);
	field_set(call->out, CQ_ENTRY_SIZE, queue->slot_order - CQE_ORDER);
	field_set(call->out, CQ_IS_COLLAPSED, (queue->place.layout & MLX5_LAYOUT_COLLAPSED) != 0);
	field_set(call->out, CQ_IGNORES_OVERRUN, queue->place.ignores_overrun);
	field_set(call->out, CQ_ORDER, log2_ceil(queue->capacity));
	field_set(call->out, CQ_PERIOD, record->cq->moderation.period_us);
	field_set(call->out, CQ_COUNT, record->cq->moderation.count);
	field_set(call->out, CQ_EVENT_QUEUE, DEVX_FIRST_EVENT_QUEUE + record->comp_vector);
	field_set(call->out, CQ_CONSUMER, queue_cursor(queue) - cq_count_unpolled(record));
	field_set(call->out, CQ_PRODUCER, queue_cursor(queue));
	return 0;
}

/* Where the two kinds of SRQ have what they share. */
struct srq_fields {
	const struct field *pd, *order, *limit, *ring_umem, *ring_offset, *record_umem,
		*record_offset;
};

#define SRQ_FIELDS_OF(kind)                                                                        \
	(struct srq_fields)                                                                        \
	{                                                                                          \
		&kind##_PD, &kind##_ORDER, &kind##_LIMIT, &kind##_RING_UMEM, &kind##_RING_OFFSET,  \
			&kind##_RECORD_UMEM, &kind##_RECORD_OFFSET                                 \
	}

static int locate_srq(struct devx_call *call, struct srq_fields fields, struct ring_place *place)
{
	const int status =
		devx_locate(call, "ring", field_get32(call->in, *fields.ring_umem),
			    field_get(call->in, *fields.ring_offset),
			    (uint64_t)place->entry_count << place->entry_order, &place->entries)
			?: devx_locate_record(call, *fields.record_umem, *fields.record_offset,
					      &place->doorbell);

	return status ?: private_ring_check(call->udata, place, MLX5_SEGMENT_BYTES);
}

/* `place` has the order of an entry and the layout. */
static int create_srq(struct devx_call *call, struct srq_fields fields, struct ring_place place)
{
	struct resource *pd = devx_find(call, RESOURCE_PD, field_get32(call->in, *fields.pd));
	const uint32_t opening = mlx5_opening_segments(&place);
	const uint32_t limit = field_get16(call->in, *fields.limit);
	struct srq_record *record;

	place.process = call->udata->call->process;
	place.entry_count = UINT32_C(1) << field_get8(call->in, *fields.order);

	const struct ibv_srq_attr attr = {
		.max_wr = entries_to_ask(&place),
		.max_sge = (1U << place.entry_order) / MLX5_SEGMENT_BYTES - opening
	};

	if (!pd)
		return -ENOENT;
	if (check_range(call->device, "an entry's size in bytes", 1U << place.entry_order,
			(uint64_t)MLX5_SEGMENT_BYTES << opening, MLX5_MAX_RECV_BYTES) ||
	    check_range(call->device, "lwm", limit, 0, place.entry_count))
		return -EINVAL;

	const int status =
		locate_srq(call, fields, &place) ?: srq_create(pd, &attr, 0, &place, &record);

	if (status)
		return status;
	record->srq->limit = limit;
	return devx_made(call, &record->resource);
}

static int check_ready(const struct devx_call *call)
{
	return check_range(call->device, "state", field_get(call->in, RMP_STATE), RMP_READY,
			   RMP_READY);
}

/* Unless a cyclic ring is plain, each receive opens with a link that the card does not follow. */
static int create_rmp(struct devx_call *call)
{
	const uint8_t type = field_get8(call->in, RMP_TYPE);
	struct ring_place place = { .entry_order = field_get8(call->in, RMP_STRIDE_ORDER),
				    .layout = MLX5_LAYOUT_LINKED };

	if (type == RMP_CYCLIC)
		place.layout = field_get(call->in, RMP_IS_PLAIN) ? 0 : MLX5_LAYOUT_SIGNED;
	if (check_range(call->device, "wq_type", type, RMP_LINKED, RMP_CYCLIC) || check_ready(call))
		return -EINVAL;
	return create_srq(call, SRQ_FIELDS_OF(RMP), place);
}

static int create_xrc_srq(struct devx_call *call)
{
	struct xrc_handle *domain = devx_find_xrc_domain(call, field_get32(call->in, XRC_DOMAIN));
	struct cq_record *cq =
		domain ? devx_find(call, RESOURCE_CQ, field_get32(call->in, XRC_CQ)) : NULL;
	const struct ring_place place = { .entry_order = (uint8_t)(log2_ceil(MLX5_SEGMENT_BYTES) +
								   field_get8(call->in,
									      XRC_SEGMENTS_ORDER)),
					  .user_index = field_get32(call->in, XRC_USER_INDEX),
					  .layout = MLX5_LAYOUT_LINKED };
	const int status = cq ? create_srq(call, SRQ_FIELDS_OF(XRC), place) : -ENOENT;
	struct srq_record *record = (struct srq_record *)call->resource;

	if (status)
		return status;
	if (field_get(call->in, XRC_INDEX_IS_NUMBER))
		record->srq->guarded.queue.place.user_index = record->resource.number;
	xrc_attach_srq(record, domain, cq);
	return 0;
}

static int arm_srq(struct devx_call *call, struct field limit)
{
	return srq_modify((struct srq_record *)call->resource,
			  &(struct ibv_srq_attr){ .srq_limit = field_get16(call->in, limit) },
			  IBV_SRQ_LIMIT);
}

static int modify_rmp(struct devx_call *call)
{
	if (check_ready(call))
		return -EINVAL;
	return field_get(call->in, RMP_CHANGES_LIMIT) ? arm_srq(call, RMP_LIMIT) : 0;
}

static int arm_xrc_srq(struct devx_call *call)
{
	return arm_srq(call, XRC_NEW_LIMIT);
}

static const struct queue *describe_srq(struct devx_call *call, struct srq_fields fields)
{
	const struct srq *srq = ((const struct srq_record *)call->resource)->srq;

	field_set(call->out, *fields.pd, srq->pd);
	field_set(call->out, *fields.order, log2_ceil(srq->guarded.queue.capacity));
	field_set(call->out, *fields.limit, srq->limit);
	return &srq->guarded.queue;
}

static int query_rmp(struct devx_call *call)
{
	const struct queue *queue = describe_srq(call, SRQ_FIELDS_OF(RMP));
	const uint32_t waiting = queue_peek_count(resource_view(call->resource), queue);

	field_set(call->out, RMP_STATE, RMP_READY);
	field_set(call->out, RMP_IS_PLAIN, !queue->place.layout);
	field_set(call->out, RMP_TYPE,
		  queue->place.layout & MLX5_LAYOUT_LINKED ? RMP_LINKED : RMP_CYCLIC);
	field_set(call->out, RMP_STRIDE_ORDER, queue->slot_order);
	field_set(call->out, RMP_TAKEN, queue_cursor(queue));
	field_set(call->out, RMP_POSTED, queue_after(queue, queue_cursor(queue), waiting));
	return 0;
}

static int query_xrc_srq(struct devx_call *call)
{
	const struct srq_record *record = (const struct srq_record *)call->resource;

	if (!record->domain)
		return decline(call->device, ENOENT, "this SRQ is not for XRC; use QUERY_RMP");

	const struct queue *queue = describe_srq(call, SRQ_FIELDS_OF(XRC));

	field_set(call->out, XRC_SEGMENTS_ORDER, queue->slot_order - log2_ceil(MLX5_SEGMENT_BYTES));
	field_set(call->out, XRC_DOMAIN, record->domain->number);
	field_set(call->out, XRC_CQ, record->cq->resource.number);
	field_set(call->out, XRC_USER_INDEX, queue->place.user_index);
	field_set(call->out, XRC_TAKEN, queue_cursor(queue));
	return 0;
}

const struct devx_command devx_queue_commands[] = {
	{ DEVX_COMMAND(ALLOC_PD, CREATES, allocate_pd) },
	{ DEVX_COMMAND(ALLOC_XRCD, CREATES, allocate_xrc_domain) },
	{ DEVX_COMMAND(CREATE_CQ, CREATES, create_cq), DEVX_CONTEXT_BYTES, RESOURCE_CQ },
	{ DEVX_COMMAND(MODIFY_CQ, MODIFIES, modify_cq), DEVX_CONTEXT_BYTES, RESOURCE_CQ },
	{ DEVX_COMMAND(QUERY_CQ, QUERIES, query_cq), .kind = RESOURCE_CQ },
	{ DEVX_COMMAND(CREATE_RMP, CREATES, create_rmp), DEVX_CONTEXT_BYTES, RESOURCE_SRQ },
	{ DEVX_COMMAND(MODIFY_RMP, MODIFIES, modify_rmp), DEVX_CONTEXT_BYTES, RESOURCE_SRQ },
	{ DEVX_COMMAND(QUERY_RMP, QUERIES, query_rmp), .kind = RESOURCE_SRQ },
	{ DEVX_COMMAND(CREATE_XRC_SRQ, CREATES, create_xrc_srq), DEVX_CONTEXT_BYTES, RESOURCE_SRQ },
	{ DEVX_COMMAND(ARM_XRC_SRQ, MODIFIES, arm_xrc_srq), .kind = RESOURCE_SRQ },
	{ DEVX_COMMAND(QUERY_XRC_SRQ, QUERIES, query_xrc_srq), .kind = RESOURCE_SRQ },
	{ 0 },
};
