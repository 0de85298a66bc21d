/* The commands for protection domains, regions and windows. */
#include "hca/control/region.h"
#include "uapi/uverbs/driver.h"
#include "uapi/uverbs/extra.h"

#include <errno.h>

int uverbs_alloc_pd(struct command *command)
{
	const struct resource *pd =
		resource_create(command->context, RESOURCE_PD, sizeof(*pd), NULL);

	if (!pd)
		return -ENOMEM;

	const struct ib_uverbs_alloc_pd_resp response = { .pd_handle = pd->number };

	return command_respond(command, &response, sizeof(response))
		       ?: DRIVER_CALL(command, pd, pd);
}

int uverbs_dealloc_pd(struct command *command)
{
	const struct ib_uverbs_dealloc_pd *in = command->in;

	return command_destroy(command, RESOURCE_PD, in->pd_handle, NULL);
}

int uverbs_reg_mr(struct command *command)
{
	const struct ib_uverbs_reg_mr *in = command->in;
	struct resource *pd = resource_find(command->context, RESOURCE_PD, in->pd_handle);
	struct region_extra extra;
	struct key_record *region;

	if (!pd || command->call->extra_bytes != sizeof(extra))
		return -EINVAL;
	memcpy(&extra, command->call->extra, sizeof(extra));

	const struct region_request request = { .address = in->start,
						.length = in->length,
						.iova = in->hca_va,
						.access = in->access_flags,
						.process = command->call->process,
						.pin_status = extra.pin_status ? -EFAULT : 0,
						.read_only = extra.pin_status == -EACCES,
						.shared = &extra.shared };
	const int status = region_register(pd, &request, &region);

	if (status)
		return status;

	const struct ib_uverbs_reg_mr_resp response = { .mr_handle = region->resource.number,
							.lkey = region->entry->key,
							.rkey = region->entry->key };

	return command_respond(command, &response, sizeof(response));
}

int uverbs_dereg_mr(struct command *command)
{
	const struct ib_uverbs_dereg_mr *in = command->in;

	return command_destroy(command, RESOURCE_MR, in->mr_handle, NULL);
}

int uverbs_alloc_mw(struct command *command)
{
	const struct ib_uverbs_alloc_mw *in = command->in;
	struct resource *pd = resource_find(command->context, RESOURCE_PD, in->pd_handle);
	struct key_record *window;
	const int status = pd ? window_allocate(pd, in->mw_type, &window) : -EINVAL;

	if (status)
		return status;

	const struct ib_uverbs_alloc_mw_resp response = { .mw_handle = window->resource.number,
							  .rkey = window->entry->key };

	return command_respond(command, &response, sizeof(response));
}

int uverbs_dealloc_mw(struct command *command)
{
	const struct ib_uverbs_dealloc_mw *in = command->in;

	return command_destroy(command, RESOURCE_MW, in->mw_handle, NULL);
}
