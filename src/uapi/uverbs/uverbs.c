#include "core/cq.h"
#include "core/registry.h"
#include "core/ucontext.h"
#include "uapi/file.h"
#include "uapi/uverbs/command.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define COMMAND_MAX_BYTES 256

struct handler {
	const char *name;
	int (*run)(struct command *command);
	size_t in_bytes;  /* the least */
	size_t out_bytes; /* the least; 0 for a command without a response */
};

#define ASKS(name)                                                                                 \
	{                                                                                          \
		"ibv_" #name, uverbs_##name, sizeof(struct ib_uverbs_##name),                      \
			sizeof(struct ib_uverbs_##name##_resp)                                     \
	}
#define TELLS(name)                                                                                \
	{                                                                                          \
		"ibv_" #name, uverbs_##name, sizeof(struct ib_uverbs_##name), 0                    \
	}

/* Polling and arming never get here, and few posts do: they happen inside the program. */
static const struct handler handlers[] = {
	[IB_USER_VERBS_CMD_GET_CONTEXT] = ASKS(get_context),
	[IB_USER_VERBS_CMD_QUERY_DEVICE] = ASKS(query_device),
	[IB_USER_VERBS_CMD_QUERY_PORT] = ASKS(query_port),
	[IB_USER_VERBS_CMD_ALLOC_PD] = ASKS(alloc_pd),
	[IB_USER_VERBS_CMD_DEALLOC_PD] = TELLS(dealloc_pd),
	[IB_USER_VERBS_CMD_CREATE_AH] = ASKS(create_ah),
	[IB_USER_VERBS_CMD_DESTROY_AH] = TELLS(destroy_ah),
	[IB_USER_VERBS_CMD_REG_MR] = ASKS(reg_mr),
	[IB_USER_VERBS_CMD_REREG_MR] = ASKS(rereg_mr),
	[IB_USER_VERBS_CMD_DEREG_MR] = TELLS(dereg_mr),
	[IB_USER_VERBS_CMD_ALLOC_MW] = ASKS(alloc_mw),
	[IB_USER_VERBS_CMD_DEALLOC_MW] = TELLS(dealloc_mw),
	[IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL] = ASKS(create_comp_channel),
	[IB_USER_VERBS_CMD_CREATE_CQ] = ASKS(create_cq),
	[IB_USER_VERBS_CMD_RESIZE_CQ] = ASKS(resize_cq),
	[IB_USER_VERBS_CMD_DESTROY_CQ] = ASKS(destroy_cq),
	[IB_USER_VERBS_CMD_CREATE_QP] = ASKS(create_qp),
	[IB_USER_VERBS_CMD_QUERY_QP] = ASKS(query_qp),
	[IB_USER_VERBS_CMD_MODIFY_QP] = TELLS(modify_qp),
	[IB_USER_VERBS_CMD_DESTROY_QP] = ASKS(destroy_qp),
	[IB_USER_VERBS_CMD_POST_SEND] = TELLS(post_send),
	[IB_USER_VERBS_CMD_ATTACH_MCAST] = TELLS(attach_mcast),
	[IB_USER_VERBS_CMD_DETACH_MCAST] = TELLS(detach_mcast),
	[IB_USER_VERBS_CMD_CREATE_SRQ] = ASKS(create_srq),
	[IB_USER_VERBS_CMD_MODIFY_SRQ] = TELLS(modify_srq),
	[IB_USER_VERBS_CMD_QUERY_SRQ] = ASKS(query_srq),
	[IB_USER_VERBS_CMD_DESTROY_SRQ] = ASKS(destroy_srq),
	[IB_USER_VERBS_CMD_OPEN_XRCD] = ASKS(open_xrcd),
	[IB_USER_VERBS_CMD_CLOSE_XRCD] = TELLS(close_xrcd),
	[IB_USER_VERBS_CMD_OPEN_QP] = { "ibv_open_qp", uverbs_open_qp,
					sizeof(struct ib_uverbs_open_qp),
					sizeof(struct ib_uverbs_create_qp_resp) },
	[IB_USER_VERBS_CMD_CREATE_XSRQ] = { "ibv_create_srq_ex", uverbs_create_xsrq,
					    sizeof(struct ib_uverbs_create_xsrq),
					    sizeof(struct ib_uverbs_create_srq_resp) },
};

static const struct handler extended_handlers[] = {
	[IB_USER_VERBS_EX_CMD_QUERY_DEVICE] = { "ibv_query_device_ex", uverbs_query_device,
						sizeof(struct ib_uverbs_ex_query_device),
						offsetof(struct ib_uverbs_ex_query_device_resp,
							 odp_caps) },
	[IB_USER_VERBS_EX_CMD_CREATE_CQ] = { "ibv_create_cq_ex", uverbs_create_cq_ex,
					     offsetof(struct ib_uverbs_ex_create_cq, flags),
					     sizeof(struct ib_uverbs_ex_create_cq_resp) },
	[IB_USER_VERBS_EX_CMD_CREATE_QP] = { "ibv_create_qp_ex", uverbs_create_qp,
					     offsetof(struct ib_uverbs_ex_create_qp, create_flags),
					     sizeof(struct ib_uverbs_ex_create_qp_resp) },
	[IB_USER_VERBS_EX_CMD_MODIFY_QP] = TELLS(modify_qp),
	[IB_USER_VERBS_EX_CMD_MODIFY_CQ] = { "ibv_modify_cq", uverbs_modify_cq,
					     sizeof(struct ib_uverbs_ex_modify_cq), 0 },
};

int command_respond(struct command *command, const void *response, size_t bytes)
{
	return call_respond(command->call, command->out, response, bytes);
}

/* Only these three kinds have events. */
static enum debtor debtor_of(enum resource_kind kind)
{
	if (kind == RESOURCE_CQ)
		return DEBTOR_CQ;
	return kind == RESOURCE_QP ? DEBTOR_QP : DEBTOR_SRQ;
}

int command_destroy(struct command *command, enum resource_kind kind, uint32_t handle,
		    struct events_read *events)
{
	struct resource *resource = resource_find(command->context, kind, handle);
	struct events_read ignored;

	if (!resource)
		return -ENOENT;

	const uint64_t object = resource->user_handle;
	const int status = resource_destroy(resource, events ? events : &ignored);

	if (!status && events)
		command->call->debt = (struct event_debt){ debtor_of(kind),
							   object,
							   handle,
							   command->context->device->hca->index,
							   events->asynchronous,
							   events->completion };
	return status;
}

/* Each of these two returns the size of the command's own part, which follows the headers. */
static ssize_t split_plain(struct command *command, const struct handler *handler,
			   const struct ib_uverbs_cmd_hdr *header)
{
	const size_t out_bytes = header->out_words * 4UL;

	if (header->in_words * 4UL != command->call->in_bytes)
		return -EINVAL;
	if (command->call->in_bytes < sizeof(*header) + handler->in_bytes ||
	    (handler->out_bytes && out_bytes < handler->out_bytes))
		return -ENOSPC;
	command->in = header + 1;
	command->udata.in_bytes = command->call->in_bytes - sizeof(*header) - handler->in_bytes;
	if (handler->out_bytes) {
		memcpy(&command->out.address, command->in, sizeof(command->out.address));
		command->out.bytes = handler->out_bytes;
		command->udata.out.bytes = out_bytes - handler->out_bytes;
	}
	return (ssize_t)handler->in_bytes;
}

static ssize_t split_extended(struct command *command, const struct handler *handler,
			      const struct ib_uverbs_cmd_hdr *header)
{
	const struct ib_uverbs_ex_cmd_hdr *extension = (const void *)(header + 1);
	const size_t headers = sizeof(*header) + sizeof(*extension);
	const size_t in_bytes = header->in_words * 8UL;

	if (command->call->in_bytes < headers || extension->cmd_hdr_reserved ||
	    command->call->in_bytes != headers + in_bytes + extension->provider_in_words * 8UL)
		return -EINVAL;
	if (in_bytes < handler->in_bytes || header->out_words * 8UL < handler->out_bytes)
		return -ENOSPC;
	command->in = extension + 1;
	command->udata.in_bytes = extension->provider_in_words * 8UL;
	command->out = (struct user_buffer){ extension->response, header->out_words * 8UL };
	command->udata.out.bytes = extension->provider_out_words * 8UL;
	return (ssize_t)in_bytes;
}

static const struct handler *find_handler(uint32_t word)
{
	const bool extended = word & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	const uint32_t number = word & IB_USER_VERBS_CMD_COMMAND_MASK;

	if (number >= (extended ? ARRAY_SIZE(extended_handlers) : ARRAY_SIZE(handlers)))
		return NULL;

	const struct handler *handler = extended ? &extended_handlers[number] : &handlers[number];

	return handler->run ? handler : NULL;
}

static bool serves_lost_context(const struct handler *handler)
{
	static int (*const cleaners[])(struct command *) = {
		uverbs_dealloc_pd, uverbs_destroy_ah, uverbs_dereg_mr,	  uverbs_dealloc_mw,
		uverbs_destroy_cq, uverbs_destroy_qp, uverbs_destroy_srq, uverbs_detach_mcast,
		uverbs_query_qp,   uverbs_close_xrcd, uverbs_post_send,
	};

	for (size_t i = 0; i < ARRAY_SIZE(cleaners); i++)
		if (handler->run == cleaners[i])
			return true;
	return false;
}

static int run_handler(struct command *command, const struct handler *handler)
{
	const struct ib_uverbs_cmd_hdr *header = command->call->in;
	const ssize_t bytes = command->extended ? split_extended(command, handler, header)
						: split_plain(command, handler, header);

	/* libibverbs finds out whether the ioctl works with a query that has no room for an answer.
	 */
	if (bytes == -ENOSPC && handler->run == uverbs_query_device)
		return decline_probe(command->file->file.device, ENOSPC);
	if (bytes < 0)
		return (int)bytes;
	if (bytes > COMMAND_MAX_BYTES)
		return -EOPNOTSUPP;
	if (handler->out_bytes && !command->out.address)
		return -EFAULT;
	if (!command->context != (handler->run == uverbs_get_context))
		return -EINVAL;
	if (command->context && !serves_lost_context(handler) &&
	    ucontext_check_alive(command->context))
		return -EIO;

	uint64_t padded[COMMAND_MAX_BYTES / sizeof(uint64_t)] = { 0 };

	command->udata.in = (const uint8_t *)command->in + bytes;
	command->udata.out.address = command->out.address + command->out.bytes;
	command->in = memcpy(padded, command->in, (size_t)bytes);

	const int status = handler->run(command);

	command->in = NULL;
	return status;
}

/* Leaves the name of the call in `failed`. */
static int dispatch(struct uverbs_file *file, struct call *call, struct failed_call *failed)
{
	const struct ib_uverbs_cmd_hdr *header = call->in;

	if (!call->in_bytes)
		return methods_execute(file, call, failed);
	if (call->in_bytes < sizeof(*header) ||
	    header->command & ~(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_CMD_COMMAND_MASK))
		return -EINVAL;

	const struct handler *handler = find_handler(header->command);
	struct command command = { .file = file,
				   .context = file->context,
				   .call = call,
				   .extended = header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED };

	if (!handler)
		return -EOPNOTSUPP;

	const int status = run_handler(&command, handler);

	failed->name = handler->name;
	failed->qpn = command.qpn;
	return status;
}

static int write_command(struct ufile *file, struct call *call)
{
	struct uverbs_file *own = container_of(file, struct uverbs_file, file);
	struct failed_call failed = { .name = "a verbs command", .pid = call->pid };

	failure_forget(file);
	failed.status = dispatch(own, call, &failed);
	failed.is_injected = failed.status == -EIO && own->context && own->context->is_lost;
	if (failed.status && !failure_explain_limit(file, &failed, call))
		failure_explain(file, &failed);
	return failed.status;
}

/* The program gets a listening socket, on which the kernel fails every read, write and mapping. Our
 * connection fills its backlog, is never accepted, and hangs up when the socket goes. */
static int open_inert_pair(int *our_end)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	struct sockaddr *address = (struct sockaddr *)&name;
	socklen_t length = sizeof(name);
	const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	*our_end = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (*our_end >= 0 && !bind(fd, address, sizeof(name.sun_family)) &&
	    !getsockname(fd, address, &length) && !listen(fd, 0) &&
	    !connect(*our_end, address, length))
		return fd;

	const int status = -errno;

	if (*our_end >= 0)
		close(*our_end);
	close(fd);
	return status;
}

static int open_file(struct ufile *file, uint32_t unit)
{
	if (unit >= file->node->device_count)
		return -ENXIO;
	file->device = file->node->devices[unit];
	container_of(file, struct uverbs_file, file)->events_fd = -1;
	return open_inert_pair(&file->our_end);
}

static void forget_fd(struct ufile *ufile, uint32_t id)
{
	const struct ucontext *context = container_of(ufile, struct uverbs_file, file)->context;
	struct channel *channel = context ? channel_find(context, id) : NULL;

	if (channel)
		channel_close(channel);
}

static int close_file(struct ufile *ufile)
{
	struct uverbs_file *file = container_of(ufile, struct uverbs_file, file);

	if (file->events_fd >= 0)
		close(file->events_fd);
	file->events_fd = -1;
	if (!file->closing)
		close(ufile->our_end);
	if (file->context && !file->closing) {
		explain_failed_probe(file->context);
		warn_of_leftovers(file->context);
	}
	file->closing = true;
	return file->context ? ucontext_close(file->context) : 0;
}

const struct ufile_ops uverbs_ops = {
	.name = "uverbs",
	.bytes = sizeof(struct uverbs_file),
	.open = open_file,
	.write = write_command,
	.forget_fd = forget_fd,
	.close = close_file,
};
