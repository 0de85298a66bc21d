/* What the hns provider is told. */
#include "uapi/uverbs/driver.h"

#include <rdma/hns-abi.h>

static int respond_pd(struct command *command, const struct resource *pd)
{
	const struct hns_roce_ib_alloc_pd_resp response = { .pdn = pd->number };

	return command_respond_driver(command, &response, sizeof(response));
}

const struct uverbs_driver hns_driver = { .pd = respond_pd };
