#include "preload/verbs/verbs.h"

#include "check/check.h"
#include "datapath/direct.h"
#include "preload/attachment.h"
#include "preload/devices/devices.h"
#include "preload/hns.h"
#include "preload/library.h"
#include "preload/rxe_provider.h"
#include "preload/usnic.h"
#include "preload/verbs/poller.h"
#include "proto/service/uverbs_abi.h"

#include <errno.h>
#include <rdma/ib_user_verbs.h>
#include <sys/stat.h>

#define EXTENDED(command) (IB_USER_VERBS_CMD_FLAG_EXTENDED | (command))
#define HEADER_BYTES sizeof(struct ib_uverbs_cmd_hdr)

/* Sends a command that has no response. A signal handler on a small stack may be posting. */
static RARE int ask_service(const struct file *file, uint32_t number, const void *body,
			    size_t bytes)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_post_send body;
	} command = { .header = { number, sizeof(command) / 4 } };
	struct rpc rpc = { .request = { .kind = REQUEST_WRITE,
					.process = attachment.view.self,
					.target = file->id },
			   .class = COMMAND_QUERY,
			   .payload = { &command, sizeof(command) } };

	memcpy(&command.body, body, bytes);
	return attach() ?: rpc_call(&rpc);
}

inline int verbs_ring(const struct file *file, struct qp *qp, uint32_t handle, bool may_be_refused)
{
	struct view *view = &attachment.view;
	int status = 0;

	QUIET_BEGIN();
	if (unlikely(may_be_refused || (qp->checked && !inspect_quietly(view, qp))))
		status = ask_service(file, IB_USER_VERBS_CMD_POST_SEND,
				     &(struct ib_uverbs_post_send){ .qp_handle = handle },
				     sizeof(struct ib_uverbs_post_send));
	if (likely(!status && qp))
		doorbell_ring(view, qp);
	QUIET_END();
	return status;
}

/* The rxe provider's doorbell is a post of no requests. */
static int ring_doorbell(const struct file *file, const uint8_t *command, size_t length)
{
	struct ib_uverbs_post_send post;

	if (unlikely(length < HEADER_BYTES + sizeof(post)))
		return -ENOSPC;
	memcpy(&post, command + HEADER_BYTES, sizeof(post));

	struct qp *qp = verbs_own_qp(file, post.qp_handle);

	if (unlikely(qp && post.wr_count))
		return -EINVAL;

	const bool may_be_refused = !qp || state_precedes_rts(qp_state(qp)) ||
				    call_is_intercepted(attachment.view.root, INTERCEPT_POST_SEND);

	return attach() ?: verbs_ring(file, qp, post.qp_handle, may_be_refused);
}

struct cq *verbs_cq_to_arm(const struct file *file, const void *body)
{
	struct view *view = &attachment.view;
	struct ib_uverbs_req_notify_cq request;

	memcpy(&request, body, sizeof(request));

	struct cq *cq = cq_find(view, view_hca(view, file->device), request.cq_handle);

	return cq && cq->context == file->id ? cq : NULL;
}

int verbs_arm(const struct file *file, const void *body)
{
	struct view *view = &attachment.view;
	struct cq *cq = verbs_cq_to_arm(file, body);
	struct ib_uverbs_req_notify_cq request;

	memcpy(&request, body, sizeof(request));
	if (!cq) {
		explain_refused_arming(file);
		return -ENOENT;
	}

	const int status =
		call_is_intercepted(view->root, INTERCEPT_ARMING)
			? ask_service(file, IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, body, sizeof(request))
			: 0;

	if (likely(!status))
		cq_arm(cq, request.solicited_only);
	return status;
}

static enum command_class class_of(uint32_t command)
{
	switch (command & IB_USER_VERBS_CMD_COMMAND_MASK) {
	case IB_USER_VERBS_CMD_QUERY_DEVICE:
	case IB_USER_VERBS_CMD_QUERY_PORT:
	case IB_USER_VERBS_CMD_QUERY_QP:
	case IB_USER_VERBS_CMD_QUERY_SRQ:
		return COMMAND_QUERY;
	case IB_USER_VERBS_CMD_DEALLOC_MW:
	case IB_USER_VERBS_CMD_MODIFY_QP:
		return COMMAND_TEARDOWN;
	default:
		return COMMAND_CHANGE;
	}
}

static int pass_on(struct file *file, uint32_t number, const void *command, size_t length)
{
	return device_write(file, (struct iovec){ (void *)command, length }, (struct iovec){ 0 },
			    class_of(number));
}

/* The service knows a channel by its id, not by our descriptor. */
static int create_cq(struct file *file, uint32_t number, const void *command, size_t length,
		     size_t channel_at)
{
	uint8_t copy[512];
	int32_t channel;

	if (length < channel_at + sizeof(channel) || length > sizeof(copy))
		return -EINVAL;
	memcpy(copy, command, length);
	memcpy(&channel, copy + channel_at, sizeof(channel));
	if (channel >= 0) {
		const struct file *pipe = descriptor_find(channel);

		channel = pipe ? (int32_t)pipe->part : CHANNEL_ID_BAD;
		memcpy(copy + channel_at, &channel, sizeof(channel));
	}
	return pass_on(file, number, copy, length);
}

static int open_xrcd(struct file *file, const void *command, size_t length)
{
	struct ib_uverbs_open_xrcd request;
	struct stat status = { 0 };

	if (length < HEADER_BYTES + sizeof(request))
		return -ENOSPC;
	memcpy(&request, (const uint8_t *)command + HEADER_BYTES, sizeof(request));
	if ((int)request.fd != -1 && fstat((int)request.fd, &status))
		return -errno;

	struct file_extra extra = { status.st_dev, status.st_ino };

	return device_write(file, (struct iovec){ (void *)command, length },
			    (struct iovec){ &extra, sizeof(extra) }, COMMAND_CHANGE);
}

/* A provider may free the rings although the service has gone, so neither the polling thread nor
 * the guardian may look at them again. */
static int destroy_qp(struct file *file, const void *command, size_t length)
{
	const int status = destroy_event_source(file, RESOURCE_QP, command, length);
	struct ib_uverbs_destroy_qp request;

	if (status != -EIO || length < HEADER_BYTES + sizeof(request) ||
	    !device_service_has_gone(file->id))
		return status;
	memcpy(&request, (const uint8_t *)command + HEADER_BYTES, sizeof(request));
	poller_forget(file, request.qp_handle);

	struct qp *qp = verbs_own_qp(file, request.qp_handle);

	if (qp)
		atomic_store(&qp->number, 0);
	return status;
}

static __attribute__((noinline)) int execute(struct file *file, uint32_t number,
					     const void *command, size_t length)
{
	if (view_hca(&attachment.view, file->device)->kind == ADAPTER_USNIC) {
		if (number == IB_USER_VERBS_CMD_CREATE_QP)
			return usnic_create_qp(file, command, length);
		if (number == IB_USER_VERBS_CMD_DESTROY_CQ)
			return usnic_destroy_cq(file, command, length);
	}
	switch (number) {
	case IB_USER_VERBS_CMD_REQ_NOTIFY_CQ:
		if (length < HEADER_BYTES + sizeof(struct ib_uverbs_req_notify_cq))
			return -ENOSPC;
		return verbs_arm(file, (const uint8_t *)command + HEADER_BYTES);
	case IB_USER_VERBS_CMD_REG_MR:
		return registration_add(file, command, length);
	case IB_USER_VERBS_CMD_REREG_MR:
		return registration_change(file, command, length);
	case IB_USER_VERBS_CMD_DEREG_MR:
		return registration_remove(file, command, length);
	case IB_USER_VERBS_CMD_OPEN_XRCD:
		return open_xrcd(file, command, length);
	case IB_USER_VERBS_CMD_DESTROY_CQ:
		return destroy_event_source(file, RESOURCE_CQ, command, length);
	case IB_USER_VERBS_CMD_DESTROY_QP:
		return destroy_qp(file, command, length);
	case IB_USER_VERBS_CMD_DESTROY_SRQ:
		return destroy_event_source(file, RESOURCE_SRQ, command, length);
	case IB_USER_VERBS_CMD_CREATE_CQ:
		return create_cq(file, number, command, length,
				 HEADER_BYTES + offsetof(struct ib_uverbs_create_cq, comp_channel));
	case EXTENDED(IB_USER_VERBS_EX_CMD_CREATE_CQ):
		return create_cq(file, number, command, length,
				 HEADER_BYTES + sizeof(struct ib_uverbs_ex_cmd_hdr) +
					 offsetof(struct ib_uverbs_ex_create_cq, comp_channel));
	default:
		return pass_on(file, number, command, length);
	}
}

/* A command must not overtake a post that the polling thread has yet to see. */
static int execute_in_order(struct file *file, uint32_t number, const void *command, size_t length)
{
	poller_catch_up();

	const int status = execute(file, number, command, length);

	provider_mmap_reclaim();
	if (status)
		return status;

	const enum adapter_kind kind = view_hca(&attachment.view, file->device)->kind;

	if (kind == ADAPTER_RXE &&
	    (number & IB_USER_VERBS_CMD_COMMAND_MASK) == IB_USER_VERBS_CMD_CREATE_QP)
		rxe_provider_mend(file, command, length);
	return kind == ADAPTER_HNS ? hns_after_command(file, command, length) : 0;
}

int verbs_execute(struct file *file, const void *command, size_t length)
{
	uint32_t number;

	memcpy(&number, command, sizeof(number));
	return number == IB_USER_VERBS_CMD_POST_SEND
		       ? ring_doorbell(file, command, length)
		       : execute_in_order(file, number, command, length);
}

/* Exactly what the provider writes, for a live queue pair of this file. */
static inline bool is_doorbell(const struct file *file, const void *data, size_t length)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_post_send body;
	} post;

	if (length != sizeof(post) || !data)
		return false;
	memcpy(&post, data, sizeof(post));
	return post.header.command == IB_USER_VERBS_CMD_POST_SEND &&
	       post.header.in_words == sizeof(post) / 4 && !post.body.wr_count &&
	       verbs_own_qp(file, post.body.qp_handle);
}

static inline bool is_arming(const struct file *file, const void *data, size_t length)
{
	struct ib_uverbs_cmd_hdr header;

	if (length != HEADER_BYTES + sizeof(struct ib_uverbs_req_notify_cq) || !data)
		return false;
	memcpy(&header, data, sizeof(header));
	return header.command == IB_USER_VERBS_CMD_REQ_NOTIFY_CQ && header.in_words == length / 4 &&
	       verbs_cq_to_arm(file, (const uint8_t *)data + HEADER_BYTES);
}

static ssize_t write_at_once(struct file *file, const void *data, size_t length)
{
	if (unlikely(file->opener != descriptor_owner))
		return NOT_RECOGNIZED;
	if (likely(is_doorbell(file, data, length)))
		return ring_doorbell(file, data, length) ?: (ssize_t)length;
	if (is_arming(file, data, length))
		return verbs_execute(file, data, length) ?: (ssize_t)length;
	return NOT_RECOGNIZED;
}

static ssize_t write_command(struct file *file, int fd UNUSED, const void *data, size_t length)
{
	const int status = device_check_writer(file);

	if (status || length < HEADER_BYTES)
		return status ?: -EINVAL;
	return data ? verbs_execute(file, data, length) ?: (ssize_t)length : -EFAULT;
}

static int open_device(struct file *file, int fd UNUSED, int flags UNUSED)
{
	provider_mmap_find(view_hca(&attachment.view, file->device)->kind);
	return 0;
}

static void release(struct file *file)
{
	poller_forget_file(file);
	device_release(file);
	registrations_release(file);
}

const struct file_ops verbs_file_ops = {
	.open = open_device,
	.read = device_refuse_read,
	.write_at_once = write_at_once,
	.write = write_command,
	.ioctl_at_once = verbs_ioctl_at_once,
	.ioctl = verbs_ioctl,
	.mmap = verbs_mmap,
	.flush = poller_catch_up,
	.release = release,
};
