/* What the hns provider tells and is told. */
#include "core/registry.h"
#include "datapath/private_ring.h"
#include "providers/hns/hns.h"
#include "providers/hns/stopped.h"
#include "uapi/uverbs/driver.h"

#include <errno.h>
#include <rdma/hns-abi.h>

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

/* Of what the provider asks for, receives that arrive inline are not granted. */
static int respond_context(struct command *command)
{
	uint32_t asked;
	const int status = driver_read(command, &asked, sizeof(asked), 0);
	const uint64_t inline_limit = device_limit(command->context->device, LIMIT_INLINE);
	const struct context_response response = {
		.qp_table_size = UINT32_C(1) << QPN_INDEX_BITS,
		.cqe_bytes = CQE_BYTES,
		.srq_table_size = 2 * HCA_MAX_SRQ,
		.config = asked & EXTENDED_INLINE,
		.max_inline = (uint32_t)power_of_two_below(inline_limit),
	};

	command->file->driver_flags = response.config;
	return status ?: hns_watch_for_stops(command->context) ?: command_respond_driver(command, &response, sizeof(response));
}

static int respond_pd(struct command *command, const struct resource *pd)
{
	const struct hns_roce_ib_alloc_pd_resp response = { .pdn = pd->number };

	return command_respond_driver(command, &response, sizeof(response));
}

static int check_address(const struct command *command, const char *what, uint64_t address,
			 uint64_t alignment)
{
	const struct device *device = command->context->device;
	const struct queue queue = { .place.process = command->call->process };
	uint32_t word;

	if (address % alignment)
		return decline(device, EINVAL,
			       "the provider's %s at %#jx is not aligned to %ju bytes; use the "
			       "stock hns provider",
			       what, (uintmax_t)address, (uintmax_t)alignment);

	const enum copy_result result = private_ring_read(&queue, &device->registry->view.executor,
							  address, &word, sizeof(word));

	if (result == COPY_DONE || result == COPY_BUSY)
		return 0;
	return decline(device, EFAULT,
		       "the provider's %s at %#jx cannot be read; use the stock hns provider", what,
		       (uintmax_t)address);
}

static int check_ring(const struct command *command, const struct ring_place *place)
{
	return check_address(command, "ring", place->entries, HNS_PAGE_BYTES)
		       ?: check_address(command, "record doorbell", place->doorbell,
					sizeof(uint32_t));
}

static uint64_t ring_pages(const struct queue *queue)
{
	return memlock_pages(queue->place.entries, queue->bytes);
}

/* The sizes are known only once the queues are made, so a refusal destroys them again. */
static int pin_rings(struct command *command, const struct resource *made, uint64_t pages,
		     const uint64_t doorbells[2])
{
	struct resource *resource = resource_find(command->context, made->kind, made->number);
	const int status =
		memlock_charge_rings(resource, command_pinner(command), pages, doorbells);

	if (status)
		resource_destroy(resource, &(struct events_read){ 0 });
	return status;
}

static int place_cq(struct command *command, struct ring_place *place)
{
	struct hns_roce_ib_create_cq in;

	if (driver_read(command, &in, sizeof(in), offsetof(__typeof__(in), cqe_size)) ||
	    (in.cqe_size && in.cqe_size != SHORT_CQE_BYTES && in.cqe_size != CQE_BYTES))
		return -EINVAL;
	*place = (struct ring_place){ .entries = in.buf_addr,
				      .doorbell = in.db_addr,
				      .process = command->call->process,
				      .completion_bytes =
					      (uint8_t)(in.cqe_size ?: SHORT_CQE_BYTES) };
	return check_ring(command, place);
}

static int respond_cq(struct command *command, const struct cq_record *record)
{
	const struct hns_roce_ib_create_cq_resp response = { .cqn = record->resource.number,
							     .cap_flags =
								     HNS_ROCE_CQ_FLAG_RECORD_DB };
	const struct queue *queue = &record->cq->guarded.queue;

	return pin_rings(command, &record->resource, ring_pages(queue),
			 (uint64_t[2]){ queue->place.doorbell })
		       ?: command_respond_driver(command, &response, sizeof(response));
}

/* Version 44's provider names a record doorbell, but never writes it. */
static int place_srq(struct command *command, struct ring_place *place)
{
	struct srq_input in;

	if (driver_read(command, &in, sizeof(in), offsetof(struct srq_input, capabilities)))
		return -EINVAL;
	*place =
		(struct ring_place){ .entries = in.entries,
				     .doorbell = in.capabilities & SRQ_RECORD_DOORBELL ? in.doorbell
										       : 0,
				     .extension = in.indexes,
				     .process = command->call->process };

	const int status = in.capabilities & SRQ_RECORD_DOORBELL
				   ? check_ring(command, place)
				   : check_address(command, "ring", in.entries, HNS_PAGE_BYTES);

	return status ?: check_address(command, "index queue", in.indexes, HNS_PAGE_BYTES);
}

static int respond_srq(struct command *command, const struct srq_record *record)
{
	const struct queue *queue = &record->srq->guarded.queue;
	const struct srq_response response = { .number = record->resource.number,
					       .capabilities = queue->place.doorbell
								       ? SRQ_RECORD_DOORBELL
								       : 0 };
	const uint64_t pages =
		ring_pages(queue) +
		memlock_pages(queue->place.extension, queue->capacity * sizeof(uint32_t));

	return pin_rings(command, &record->resource, pages, (uint64_t[2]){ queue->place.doorbell })
		       ?: command_respond_driver(command, &response, sizeof(response));
}

static int place_qp(struct command *command, struct qp_request *request)
{
	struct hns_roce_ib_create_qp in;

	if (driver_read(command, &in, sizeof(in),
			offsetof(__typeof__(in), sdb_addr) + sizeof(in.sdb_addr)))
		return -EINVAL;

	const struct hns_qp_buffer buffer = {
		.address = in.buf_addr,
		.send_doorbell = in.sdb_addr,
		.recv_doorbell = in.db_addr,
		.process = command->call->process,
		.is_datagram = request->type == IBV_QPT_UD,
		.sized_for_inline = command->file->driver_flags & EXTENDED_INLINE,
	};

	/* Programs find out how much fits by asking for more and more. */
	if (!hns_place_qp(&buffer, &request->cap, &request->send_place, &request->recv_place))
		return decline_probe(command->context->device, EINVAL);
	return (request->cap.max_send_wr ? check_ring(command, &request->send_place) : 0)
		       ?: (request->cap.max_recv_wr && !request->srq
				   ? check_ring(command, &request->recv_place)
				   : 0);
}

static int respond_qp(struct command *command, const struct qp_record *record)
{
	const struct hns_roce_ib_create_qp_resp response = {
		.cap_flags = HNS_ROCE_QP_CAP_RQ_RECORD_DB | HNS_ROCE_QP_CAP_SQ_RECORD_DB
	};
	const struct queue *send = &record->qp->sender.queue,
			   *recv = &record->qp->own_queue.guarded.queue;
	const uint64_t extension_bytes = send->place.extension_count * sizeof(struct hns_segment);
	const uint64_t pages = (send->place.doorbell ? ring_pages(send) : 0) +
			       (recv->place.doorbell ? ring_pages(recv) : 0) +
			       memlock_pages(send->place.extension, extension_bytes);

	return pin_rings(command, &record->resource, pages,
			 (uint64_t[2]){ send->place.doorbell, recv->place.doorbell })
		       ?: command_respond_driver(command, &response, sizeof(response));
}

/* An address handle gets no data, so the provider finds the peer's MAC address itself. */
const struct uverbs_driver hns_driver = {
	.place_cq = place_cq,
	.place_srq = place_srq,
	.place_qp = place_qp,
	.context = respond_context,
	.pd = respond_pd,
	.cq = respond_cq,
	.srq = respond_srq,
	.qp = respond_qp,
};
