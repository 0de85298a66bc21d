/* What the rxe provider is told. */
#include "uapi/uverbs/driver.h"

#include <rdma/rdma_user_rxe.h>

/* The command descriptor is the fabric's memory, so the provider maps a ring at its own offset. */
static struct mminfo mapping_of(const struct queue *queue)
{
	return (struct mminfo){ .offset = queue->offset, .size = queue->bytes };
}

static int respond_cq(struct command *command, const struct cq_record *record)
{
	const struct rxe_create_cq_resp response = { mapping_of(&record->cq->guarded.queue) };

	return command_respond_driver(command, &response, sizeof(response));
}

static int respond_srq(struct command *command, const struct srq_record *record)
{
	const struct rxe_create_srq_resp response = { .mi = mapping_of(&record->srq->guarded.queue),
						      .srq_num = record->resource.number };

	return command_respond_driver(command, &response, sizeof(response));
}

static int respond_srq_resized(struct command *command, const struct srq_record *record)
{
	const struct mminfo mapping = mapping_of(&record->srq->guarded.queue);
	struct rxe_modify_srq_cmd request;

	return driver_read(command, &request, sizeof(request), sizeof(request))
		       ?: call_put(command->call, request.mmap_info_addr, &mapping,
				   sizeof(mapping));
}

static int respond_qp(struct command *command, const struct qp_record *record)
{
	const struct rxe_create_qp_resp response = {
		.rq_mi = mapping_of(&record->qp->own_queue.guarded.queue),
		.sq_mi = mapping_of(&record->qp->sender.queue),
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
