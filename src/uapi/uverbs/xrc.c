/* The commands for XRC domains and their receive queue pairs. */
#include "core/xrc.h"

#include "providers/model.h"
#include "uapi/uverbs/command.h"
#include "uapi/uverbs/extra.h"

#include <errno.h>

int uverbs_open_xrcd(struct command *command)
{
	const struct ib_uverbs_open_xrcd *in = command->in;
	struct file_extra file;
	struct xrc_handle *handle;

	if (!adapter_has_xrc(command->context->device->hca))
		return -EOPNOTSUPP;
	if (command->call->extra_bytes != sizeof(file))
		return -EINVAL;
	memcpy(&file, command->call->extra, sizeof(file));

	const struct xrc_domain_request request = { .inode = { file.device, file.inode },
						    .flags = (int)in->oflags,
						    .pid = command->call->pid,
						    .fd = (int32_t)in->fd };
	const int status = xrc_open_domain(command->context, &request, &handle);

	if (status)
		return status;

	const struct ib_uverbs_open_xrcd_resp response = { .xrcd_handle = handle->number };

	return command_respond(command, &response, sizeof(response));
}

int uverbs_close_xrcd(struct command *command)
{
	const struct ib_uverbs_close_xrcd *in = command->in;
	struct xrc_handle *handle = xrc_find_domain(command->context, in->xrcd_handle);

	return handle ? xrc_close(handle, NULL) : -ENOENT;
}

static int respond_target(struct command *command, const struct xrc_handle *handle)
{
	const struct ib_uverbs_ex_create_qp_resp response = {
		.base = { .qp_handle = handle->number, .qpn = handle->target->qp->number },
		.response_length = command_response_length(command, sizeof(response)),
	};

	/* It has no rings, so the provider's part of the response is all zeros. */
	return command_respond(command, &response, sizeof(response))
		       ?: command_respond_driver(command, &response, 0);
}

int uverbs_create_target(struct command *command, const struct ib_uverbs_ex_create_qp *in)
{
	struct xrc_handle *domain = xrc_find_domain(command->context, in->pd_handle);
	struct xrc_handle *handle;
	const int status = domain ? xrc_create_target(domain, in->user_handle, &handle) : -ENOENT;

	return status ?: respond_target(command, handle);
}

int uverbs_open_qp(struct command *command)
{
	const struct ib_uverbs_open_qp *in = command->in;
	struct xrc_handle *domain = xrc_find_domain(command->context, in->pd_handle);
	struct xrc_handle *handle;

	if (!domain || in->qp_type != IBV_QPT_XRC_RECV)
		return -EINVAL;
	return xrc_open_target(domain, in->qpn, in->user_handle, &handle)
		       ?: respond_target(command, handle);
}
