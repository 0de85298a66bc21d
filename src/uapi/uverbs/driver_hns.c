/* What the hns provider tells and is told. */
#include "hca/control/refusal.h"
#include "uapi/uverbs/driver.h"

#include <errno.h>
#include <rdma/hns-abi.h>

#define CQE_BYTES 64

static int respond_context(struct command *command)
{
	const struct hns_roce_ib_alloc_ucontext_resp response = {
		.qp_tab_size = 1U << QPN_INDEX_BITS,
		.cqe_size = CQE_BYTES,
		.srq_tab_size = 2 * HCA_MAX_SRQ,
	};

	return command_respond_driver(command, &response, sizeof(response));
}

static int respond_pd(struct command *command, const struct resource *pd)
{
	const struct hns_roce_ib_alloc_pd_resp response = { .pdn = pd->number };

	return command_respond_driver(command, &response, sizeof(response));
}

const struct uverbs_driver hns_driver = { .context = respond_context, .pd = respond_pd };
