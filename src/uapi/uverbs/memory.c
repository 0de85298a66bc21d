/* The commands for protection domains, regions and windows. */
#include "core/refusal.h"
#include "core/region.h"
#include "providers/model.h"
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

/* `request` points into `extra` afterwards. */
static int read_request(const struct command *command, const struct ib_uverbs_reg_mr *in,
			struct region_extra *extra, struct region_request *request)
{
	const struct device *device = command->context->device;

	if (command->call->extra_bytes != sizeof(*extra))
		return -EINVAL;
	if (in->access_flags & IBV_ACCESS_ON_DEMAND &&
	    !adapter_model_of(device->hca)->pages_on_demand)
		return decline(
			device, EOPNOTSUPP,
			"this adapter has no on-demand paging; leave out IBV_ACCESS_ON_DEMAND");
	memcpy(extra, command->call->extra, sizeof(*extra));
	*request = (struct region_request){ .address = in->start,
					    .length = in->length,
					    .iova = in->hca_va,
					    .access = in->access_flags,
					    .pinner = command_pinner(command),
					    .pin_status = extra->pin_status ? -EFAULT : 0,
					    .read_only = extra->pin_status == -EACCES,
					    .shared = &extra->shared };
	return 0;
}

int uverbs_reg_mr(struct command *command)
{
	const struct ib_uverbs_reg_mr *in = command->in;
	struct resource *pd = resource_find(command->context, RESOURCE_PD, in->pd_handle);
	struct region_extra extra;
	struct region_request request;
	struct key_record *region;
	const int status = (pd ? read_request(command, in, &extra, &request) : -ENOENT)
				   ?: region_register(pd, &request, &region);

	if (status)
		return status;

	const struct ib_uverbs_reg_mr_resp response = { .mr_handle = region->resource.number,
							.lkey = region->entry->key,
							.rkey = region->entry->key };

	return command_respond(command, &response, sizeof(response));
}

int uverbs_rereg_mr(struct command *command)
{
	const struct ib_uverbs_rereg_mr *in = command->in;
	struct key_record *region = resource_find(command->context, RESOURCE_MR, in->mr_handle);

	if (!in->flags || in->flags & ~(uint32_t)IBV_REREG_MR_FLAGS_SUPPORTED)
		return -EINVAL;
	if (!region)
		return -ENOENT;

	struct resource *pd = in->flags & IBV_REREG_MR_CHANGE_PD
				      ? resource_find(command->context, RESOURCE_PD, in->pd_handle)
				      : region->resource.pd;
	struct ib_uverbs_reg_mr whole;
	const struct ib_uverbs_rereg_mr_resp response = { region->entry->key, region->entry->key };
	struct region_extra extra;
	struct region_request request;
	const bool keeps_pages = region_after_change(region->entry, in, &whole);
	int status = pd ? read_request(command, &whole, &extra, &request) : -ENOENT;

	request.keeps_pages = keeps_pages;
	status = status ?: region_change(region, pd, &request);
	return status ?: command_respond(command, &response, sizeof(response));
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
	const int status = pd ? mw_allocate(pd, in->mw_type, &window) : -ENOENT;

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
