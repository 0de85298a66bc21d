/* What the rxe provider is told. */
#include "proto/service/uverbs_abi.h"
#include "uapi/uverbs/driver.h"

#include <rdma/rdma_user_rxe.h>

static struct mminfo offer(const struct command *command, struct queue *queue, enum ring_kind kind,
			   const struct resource *owner)
{
	if (!queue->offset)
		return (struct mminfo){ 0 };
	queue->offered_to = command->file->file.id;
	return (struct mminfo){ .offset = ring_name(kind, owner->number), .size = queue->bytes };
}

static int respond_cq(struct command *command, const struct cq_record *record)
{
	const struct rxe_create_cq_resp response = { offer(command, &record->cq->guarded.queue,
							   RING_CQ, &record->resource) };

	return command_respond_driver(command, &response, sizeof(response));
}

static int respond_srq(struct command *command, const struct srq_record *record)
{
	const struct rxe_create_srq_resp response = {
		.mi = offer(command, &record->srq->guarded.queue, RING_SRQ, &record->resource),
		.srq_num = record->resource.number
	};

	return command_respond_driver(command, &response, sizeof(response));
}

static int respond_srq_resized(struct command *command, const struct srq_record *record)
{
	const struct mminfo mapping =
		offer(command, &record->srq->guarded.queue, RING_SRQ, &record->resource);
	struct rxe_modify_srq_cmd request;

	return driver_read(command, &request, sizeof(request), sizeof(request))
		       ?: call_put(command->call, request.mmap_info_addr, &mapping,
				   sizeof(mapping));
}

static int respond_qp(struct command *command, const struct qp_record *record)
{
	const struct rxe_create_qp_resp response = {
		.rq_mi = offer(command, &record->qp->own_queue.guarded.queue, RING_RECV,
			       &record->resource),
		.sq_mi = offer(command, &record->qp->sender.queue, RING_SEND, &record->resource),
	};

	return command_respond_driver(command, &response, sizeof(response));
}

static int respond_ah(struct command *command, const struct resource *ah)
{
	const struct rxe_create_ah_resp response = { .ah_num = ah->number };

	return command_respond_driver(command, &response, sizeof(response));
}

const struct uverbs_driver rxe_driver = {
	.cq = respond_cq,
	.srq = respond_srq,
	.srq_resized = respond_srq_resized,
	.qp = respond_qp,
	.ah = respond_ah,
};
