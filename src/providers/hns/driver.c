/* What the hns provider tells and is told. */
#include "providers/driver.h"
#include "core/registry.h"
#include "core/ucontext.h"
#include "providers/driver_private_rings.h"
#include "providers/hns/hns.h"

#include <errno.h>
#include <rdma/hns-abi.h>
#include <stdlib.h>

#define CQE_BYTES 64
#define SHORT_CQE_BYTES 32
/* The oldest headers that we build with end these structures sooner, or lack the names. */
#define EXTENDED_INLINE UINT32_C(1)
#define SRQ_RECORD_DOORBELL UINT32_C(1)

struct context_response {
	uint32_t qp_table_size, cqe_bytes, srq_table_size, reserved;
	uint32_t config, max_inline;
};

struct srq_input {
	uint64_t entries, doorbell, indexes;
	uint32_t capabilities, reserved;
};

struct srq_response {
	uint32_t number, capabilities;
};

struct hns_context {
	struct polled_context polled;
	bool extended_inline; /* the provider has been granted EXTENDED_INLINE */
};

static int extend_context(struct ucontext *context, bool extended_inline)
{
	struct hns_context *own = polled_context_create(context, sizeof(*own));

	if (!own)
		return -ENOMEM;
	own->extended_inline = extended_inline;
	return 0;
}

/* Of what the provider asks for, receives that arrive inline are not granted. */
static int respond_context(struct udata *udata)
{
	uint32_t asked;
	const int status = udata_read(udata, &asked, sizeof(asked), 0);
	const uint64_t inline_limit = device_limit(udata->context->device, LIMIT_INLINE);
	const struct context_response response = {
		.qp_table_size = UINT32_C(1) << QPN_INDEX_BITS,
		.cqe_bytes = CQE_BYTES,
		.srq_table_size = 2 * HCA_MAX_SRQ,
		.config = asked & EXTENDED_INLINE,
		.max_inline = (uint32_t)power_of_two_below(inline_limit),
	};

	if (status)
		return status;
	return extend_context(udata->context, response.config)
		       ?: udata_respond(udata, &response, sizeof(response));
}

static int respond_pd(struct udata *udata, const struct resource *pd)
{
	const struct hns_roce_ib_alloc_pd_resp response = { .pdn = pd->number };

	return udata_respond(udata, &response, sizeof(response));
}

static int check_ring(const struct udata *udata, const struct ring_place *place)
{
	return private_ring_check(udata, place, HNS_PAGE_BYTES);
}

static int place_cq(struct udata *udata, struct ring_place *place)
{
	struct hns_roce_ib_create_cq in;

	if (udata_read(udata, &in, sizeof(in), offsetof(__typeof__(in), cqe_size)) ||
	    (in.cqe_size && in.cqe_size != SHORT_CQE_BYTES && in.cqe_size != CQE_BYTES))
		return -EINVAL;
	*place = (struct ring_place){ .entries = in.buf_addr,
				      .doorbell = in.db_addr,
				      .process = udata->call->process,
				      .completion_bytes =
					      (uint8_t)(in.cqe_size ?: SHORT_CQE_BYTES) };
	return check_ring(udata, place);
}

static int respond_cq(struct udata *udata, const struct cq_record *record)
{
	const struct hns_roce_ib_create_cq_resp response = { .cqn = record->resource.number,
							     .cap_flags =
								     HNS_ROCE_CQ_FLAG_RECORD_DB };

	return private_rings_pin(udata, &record->resource, &record->cq->guarded.queue, NULL, 0)
		       ?: udata_respond(udata, &response, sizeof(response));
}

/* Version 44's provider names a record doorbell, but never writes it. */
static int place_srq(struct udata *udata, struct ring_place *place)
{
	struct srq_input in;

	if (udata_read(udata, &in, sizeof(in), offsetof(struct srq_input, capabilities)))
		return -EINVAL;
	*place =
		(struct ring_place){ .entries = in.entries,
				     .doorbell = in.capabilities & SRQ_RECORD_DOORBELL ? in.doorbell
										       : 0,
				     .extension = in.indexes,
				     .process = udata->call->process };

	const int status =
		in.capabilities & SRQ_RECORD_DOORBELL
			? check_ring(udata, place)
			: private_address_check(udata, "ring", in.entries, HNS_PAGE_BYTES);

	return status ?: private_address_check(udata, "index queue", in.indexes, HNS_PAGE_BYTES);
}

static int respond_srq(struct udata *udata, const struct srq_record *record)
{
	const struct queue *queue = &record->srq->guarded.queue;
	const struct srq_response response = { .number = record->resource.number,
					       .capabilities = queue->place.doorbell
								       ? SRQ_RECORD_DOORBELL
								       : 0 };
	const uint64_t pages =
		memlock_pages(queue->place.extension, queue->capacity * sizeof(uint32_t));

	return private_rings_pin(udata, &record->resource, queue, NULL, pages)
		       ?: udata_respond(udata, &response, sizeof(response));
}

/* Linux makes a queue pair whose rings have too little room for its inline data, and then the posts
 * fail. So do we, but we say how much fits. The smallest kind is refused instead, since programs
 * find the limit by asking for more and more with that. */
static bool may_grant_less_inline(const struct device *device, const struct ibv_qp_cap *asked)
{
	return asked->max_send_sge > 1 &&
	       asked->max_inline_data <= device_limit(device, LIMIT_INLINE);
}

static int place_qp(struct udata *udata, struct qp_request *request)
{
	struct context_extension *extension = udata->context->extension;
	struct hns_roce_ib_create_qp in;

	if (udata_read(udata, &in, sizeof(in),
		       offsetof(__typeof__(in), sdb_addr) + sizeof(in.sdb_addr)))
		return -EINVAL;

	const struct hns_qp_buffer buffer = {
		.address = in.buf_addr,
		.send_doorbell = in.sdb_addr,
		.recv_doorbell = in.db_addr,
		.process = udata->call->process,
		.is_datagram = request->type == IBV_QPT_UD,
		.sized_for_inline =
			extension && container_of(extension, struct hns_context, polled.extension)
					     ->extended_inline,
	};

	const struct ibv_qp_cap asked = request->cap;

	hns_place_qp(&buffer, &request->cap, &request->send_place, &request->recv_place);
	if (request->cap.max_inline_data < asked.max_inline_data &&
	    !may_grant_less_inline(udata->context->device, &asked))
		return decline_probe(udata->context->device, EINVAL);
	return (request->cap.max_send_wr ? check_ring(udata, &request->send_place) : 0)
		       ?: (request->cap.max_recv_wr && !request->srq
				   ? check_ring(udata, &request->recv_place)
				   : 0);
}

static int respond_qp(struct udata *udata, const struct qp_record *record)
{
	const struct hns_roce_ib_create_qp_resp response = {
		.cap_flags = HNS_ROCE_QP_CAP_RQ_RECORD_DB | HNS_ROCE_QP_CAP_SQ_RECORD_DB
	};
	const struct queue *send = &record->qp->sender.queue,
			   *recv = &record->qp->own_queue.guarded.queue;
	const uint64_t extension_bytes = send->place.extension_count * sizeof(struct hns_segment);

	return private_rings_pin(udata, &record->resource, send, recv,
				 memlock_pages(send->place.extension, extension_bytes))
		       ?: udata_respond(udata, &response, sizeof(response));
}

/* An address handle gets no data, so the provider finds the peer's MAC address itself. */
const struct driver hns_driver = {
	.place_cq = place_cq,
	.place_srq = place_srq,
	.place_qp = place_qp,
	.context = respond_context,
	.pd = respond_pd,
	.cq = respond_cq,
	.srq = respond_srq,
	.qp = respond_qp,
};
