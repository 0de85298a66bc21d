#include "preload/verbs/verbs.h"

#include "check/check.h"
#include "datapath/direct.h"
#include "preload/attachment.h"
#include "preload/devices/devices.h"
#include "preload/library.h"
#include "preload/memory/pins.h"
#include "preload/slow_calls.h"
#include "preload/timed.h"
#include "preload/unwind.h"
#include "preload/verbs/hooks.h"
#include "preload/verbs/poller.h"
#include "preload/verbs/quarantine.h"
#include "preload/verbs/timing.h"
#include "proto/service/uverbs_abi.h"

#include <errno.h>
#include <rdma/ib_user_verbs.h>
#include <sys/stat.h>

#define EXTENDED(command) (IB_USER_VERBS_CMD_FLAG_EXTENDED | (command))
#define HEADER_BYTES sizeof(struct ib_uverbs_cmd_hdr)

static inline struct qp *own_qp(const struct file *file, uint32_t handle)
{
	return qp_of_context(&attachment.view, view_hca(&attachment.view, file->device), file->id,
			     handle);
}

/* A signal handler on a small stack may be posting. */
static RARE int show_post_to_service(const struct file *file, uint32_t handle)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_post_send body;
	} command = { { IB_USER_VERBS_CMD_POST_SEND, sizeof(command) / 4, 0 },
		      { .qp_handle = handle } };
	struct rpc rpc = { .request = { .kind = REQUEST_WRITE,
					.process = attachment.view.self,
					.target = file->id,
					.stack = unwind_capture() },
			   .class = COMMAND_QUERY,
			   .payload = { &command, sizeof(command) } };

	return attach() ?: rpc_call(&rpc);
}

/* Rings a queue pair's doorbell. The service sees the post first if it `may_be_refused`, as it must
 * be if `qp` is NULL, or if --check has something to say. Returns 0 or -errno. */
static inline int verbs_ring(const struct file *file, struct qp *qp, uint32_t handle,
			     bool may_be_refused)
{
	struct view *view = &attachment.view;
	int status = 0;

	QUIET_BEGIN();
	if (unlikely(may_be_refused || (qp->checked && !inspect_quietly(view, qp))))
		status = show_post_to_service(file, handle);
	if (likely(!status && qp)) {
		if (unlikely(qp->sender.queue.is_stamped) && !view->root->is_abandoned)
			timing_post(qp);
		else
			doorbell_ring(view, qp);
	}
	QUIET_END();
	return status;
}

/* `qp` is NULL if the handle is none of this file's. */
static inline int ring_by_command(const struct file *file, struct qp *qp, uint32_t handle)
{
	if (unlikely(qp && qp->checked))
		stack_note_sends(&attachment.view, qp, unwind_capture());

	const bool may_be_refused = !qp || state_precedes_rts(qp_state(qp));

	return attach() ?: verbs_ring(file, qp, handle, may_be_refused);
}

/* A provider that asks the kernel to ring its doorbell, as rxe's does, posts no requests. */
static int ring_doorbell(const struct file *file, const uint8_t *command, size_t length)
{
	struct ib_uverbs_post_send post;

	if (unlikely(length < HEADER_BYTES + sizeof(post)))
		return -ENOSPC;
	memcpy(&post, command + HEADER_BYTES, sizeof(post));

	struct qp *qp = own_qp(file, post.qp_handle);

	return qp && post.wr_count ? -EINVAL : ring_by_command(file, qp, post.qp_handle);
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
	struct cq *cq = verbs_cq_to_arm(file, body);
	struct ib_uverbs_req_notify_cq request;

	memcpy(&request, body, sizeof(request));
	if (!cq) {
		explain_refused_arming(file);
		return -ENOENT;
	}
	cq_arm(cq, request.solicited_only);
	return 0;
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

/* A provider frees an object although the service has gone. */
static bool has_taken_effect(const struct file *file, int status)
{
	return !status || (status == -EIO && device_service_has_gone(file->id));
}

/* A provider may free the rings although the service has gone, so then too neither the polling
 * thread nor the guardian may look at them again. */
void verbs_forget_records(struct file *file, enum resource_kind kind, uint32_t handle,
			  uint64_t mark, int status)
{
	if (!has_taken_effect(file, status))
		return;
	if (kind == RESOURCE_CQ)
		arming_forget(file, handle, mark);
	if (kind != RESOURCE_QP)
		return;
	poller_forget(file, handle, mark);

	struct qp *qp = status ? own_qp(file, handle) : NULL;

	if (qp)
		atomic_store(&qp->number, 0);
}

static int destroy_qp(struct file *file, const void *command, size_t length)
{
	struct ib_uverbs_destroy_qp request;
	const uint64_t mark = poller_mark();
	uint64_t ticket = 0;
	const int status = device_write_early(file, (struct iovec){ (void *)command, length },
					      (struct iovec){ 0 }, COMMAND_TEARDOWN, &ticket);

	if (length < HEADER_BYTES + sizeof(request))
		return status;
	memcpy(&request, (const uint8_t *)command + HEADER_BYTES, sizeof(request));
	verbs_forget_records(file, RESOURCE_QP, request.qp_handle, mark, status);
	device_await_acknowledgements(ticket);
	return status;
}

static __attribute__((noinline)) int execute(struct file *file, const void *command, size_t length)
{
	uint32_t number;

	memcpy(&number, command, sizeof(number));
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
	case IB_USER_VERBS_CMD_DESTROY_QP:
		return destroy_qp(file, command, length);
	case IB_USER_VERBS_CMD_DESTROY_CQ:
		return arming_destroy_cq(file, command, length);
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

static void ring_polled(const struct doorbell *doorbell)
{
	struct qp *qp = doorbell->object;

	/* The provider refuses posts before RTS, so such a change is a reset's. Any other post has
	 * returned already, so nothing can refuse it. */
	if (qp->context == doorbell->file->id && !state_precedes_rts(qp_state(qp)))
		verbs_ring(doorbell->file, qp, doorbell->handle, false);
}

static void undo_create_qp(struct file *file, uint32_t handle)
{
	struct ib_uverbs_destroy_qp_resp response;
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_destroy_qp body;
	} command = {
		{ IB_USER_VERBS_CMD_DESTROY_QP, sizeof(command) / 4, sizeof(response) / 4 },
		{ .response = (uintptr_t)&response, .qp_handle = handle },
	};

	device_write(file, (struct iovec){ &command, sizeof(command) }, (struct iovec){ 0 },
		     COMMAND_TEARDOWN);
}

static int watch_doorbell(struct file *file, uint32_t handle, const uint32_t *word)
{
	const struct doorbell doorbell = { file, handle, ring_polled, own_qp(file, handle), false };
	const int status = doorbell.object ? poller_watch(word, &doorbell) : 0;

	if (status)
		undo_create_qp(file, handle);
	return status;
}

static void ring_register(const struct doorbell *doorbell)
{
	struct view *view = &attachment.view;
	struct qp *qp = doorbell->object;

	if (qp->context == doorbell->file->id)
		program_part_of(qp_hca(view, qp))->ring_register(view, qp);
}

/* Without the watch, the service still finds each post. */
static void watch_register(struct file *file, struct qp *qp, uint32_t handle, const uint32_t *word)
{
	poller_watch(word,
		     &(struct doorbell){ file, handle, ring_register, qp, .is_optional = true });
}

static bool has_descriptor(const struct file *file, int fd)
{
	return descriptor_find(fd) == file;
}

static struct open_device device_of(struct file *file);

static int pass_method(struct file *file, const struct ib_uverbs_ioctl_hdr *header,
		       const struct method_inputs *inputs)
{
	const struct open_device device = device_of(file);
	const uint64_t ring =
		inputs->handle ? shared_ring_of(&device, inputs->kind, inputs->handle) : 0;
	const uint64_t mark = poller_mark();

	if (inputs->makes_unseen_region)
		share_stop();
	slow_call_enter(inputs->verb);

	const int status = verbs_pass_method(file, header, inputs);

	if (inputs->destroys)
		verbs_forget_records(file, inputs->kind, inputs->handle, mark, status);
	if (ring && has_taken_effect(file, status))
		share_end_ring(ring);
	slow_call_return(inputs->verb);
	return status;
}

static struct open_device device_of(struct file *file)
{
	return (struct open_device){ .file = file,
				     .view = &attachment.view,
				     .hca = view_hca(&attachment.view, file->device),
				     .id = file->id,
				     .state = &file->part,
				     .execute = execute,
				     .pass_method = pass_method,
				     .watch_doorbell = watch_doorbell,
				     .watch_register = watch_register,
				     .watch_arming = arming_watch,
				     .share_ring = shared_ring_adopt,
				     .check_memory = region_check,
				     .has_descriptor = has_descriptor };
}

/* VERB_NONE for a command that --chaos does not slow. */
static enum verb slow_verb_of(uint32_t number)
{
	static const enum verb verbs[IB_USER_VERBS_CMD_COMMAND_MASK + 1] = {
		[IB_USER_VERBS_CMD_REG_MR] = VERB_reg_mr,
		[IB_USER_VERBS_CMD_DEREG_MR] = VERB_dereg_mr,
		[IB_USER_VERBS_CMD_CREATE_AH] = VERB_create_ah,
		[IB_USER_VERBS_CMD_CREATE_CQ] = VERB_create_cq,
		[IB_USER_VERBS_CMD_CREATE_QP] = VERB_create_qp,
		[IB_USER_VERBS_CMD_MODIFY_QP] = VERB_modify_qp,
		[IB_USER_VERBS_CMD_DESTROY_QP] = VERB_destroy_qp,
	};

	return verbs[number & IB_USER_VERBS_CMD_COMMAND_MASK];
}

/* A command must not overtake a post that the polling thread has yet to see. */
static int execute_in_order(struct file *file, uint32_t number, const void *command, size_t length)
{
	const struct open_device device = device_of(file);
	const enum verb slow_verb = slow_verb_of(number);
	const uint64_t ring = shared_ring_ended_by(&device, command, length);

	/* --check gives a request no time to get ahead of the end of its region. */
	const bool costs_later = number == IB_USER_VERBS_CMD_DEREG_MR && settings_get()->check;

	poller_catch_up();
	if (number != IB_USER_VERBS_CMD_REQ_NOTIFY_CQ && !costs_later)
		timing_await_command(class_of(number));
	if (slow_verb)
		slow_call_enter(slow_verb);

	const int status =
		quarantine_check(&device, command, length)
			?: program_part_of(device.hca)->execute(&device, command, length);

	if (costs_later)
		timing_await_command(class_of(number));
	provider_mmap_reclaim();
	if ((number & IB_USER_VERBS_CMD_COMMAND_MASK) == IB_USER_VERBS_CMD_CREATE_QP)
		library_refusals_note_qp(status);
	if (ring && has_taken_effect(file, status))
		share_end_ring(ring);
	if (!status) {
		shared_ring_begin(&device, command, length);
		hooks_install(&device, command, length);
		quarantine_expect(&device, command, length);
	}
	if (!status && (number & IB_USER_VERBS_CMD_COMMAND_MASK) == IB_USER_VERBS_CMD_MODIFY_QP)
		poller_expect_work();
	if (slow_verb)
		slow_call_return(slow_verb);
	return status;
}

int verbs_execute_method(struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	const struct open_device device = device_of(file);
	const struct program_part *part = program_part_of(device.hca);

	poller_catch_up();
	timing_await_command(COMMAND_CHANGE);

	const int status = part->method
				   ? part->method(&device, header)
				   : verbs_pass_method(file, header, &(struct method_inputs){ 0 });

	provider_mmap_reclaim();
	poller_expect_work();
	return status;
}

int verbs_execute(struct file *file, const void *command, size_t length)
{
	uint32_t number;

	memcpy(&number, command, sizeof(number));
	return number == IB_USER_VERBS_CMD_POST_SEND
		       ? ring_doorbell(file, command, length)
		       : execute_in_order(file, number, command, length);
}

/* Each step through the tables waits for the one before, and a thread mostly stays with one queue
 * pair. Its entry never moves, but may have become another's. */
struct qp *verbs_posted_qp(const struct file *file, uint32_t handle)
{
	static _Thread_local struct qp *last __attribute__((tls_model("initial-exec")));
	struct qp *qp = last;

	if (likely(qp && qp->number && qp->context == file->id &&
		   qp->service_flags.service_request.number == handle))
		return qp;
	return last = own_qp(file, handle);
}

/* The live queue pair of this file for which the provider writes exactly that, or NULL. The fields
 * are read one by one, since a wider load would wait for the provider's stores. */
static inline struct qp *find_rung_qp(const struct file *file, const void *data, size_t length)
{
	const struct __attribute__((packed, may_alias)) {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_post_send body;
	} *post = data;

	return length == sizeof(*post) && post &&
			       post->header.command == IB_USER_VERBS_CMD_POST_SEND &&
			       post->header.in_words == sizeof(*post) / 4 && !post->body.wr_count
		       ? verbs_posted_qp(file, post->body.qp_handle)
		       : NULL;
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

	struct qp *qp = find_rung_qp(file, data, length);

	if (likely(qp))
		return ring_by_command(file, qp, qp->service_flags.service_request.number)
			       ?: (ssize_t)length;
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

static int open_file(struct file *file, int fd UNUSED, int flags UNUSED)
{
	const struct hca *hca = view_hca(&attachment.view, file->device);

	provider_mmap_find(hca);
	clock_hook_install(hca);
	quarantine_start(hca);
	library_refusals_watch();
	timing_start();
	if (program_part_of(hca)->has_inline_posters || timed_calls())
		ucx_progress_watch();
	if (program_part_of(hca)->libfabric_provider)
		libfabric_progress_watch(program_part_of(hca)->libfabric_provider);
	return 0;
}

static void *map(struct file *file, const struct map_request *request)
{
	const struct open_device device = device_of(file);

	return program_part_of(device.hca)->map(&device, request);
}

static void release(struct file *file)
{
	poller_forget_file(file);
	if (file->opener == getpid())
		timing_await_command(COMMAND_TEARDOWN);
	device_release(file);
	registrations_release(file);
}

const struct file_ops verbs_file_ops = {
	.open = open_file,
	.read = device_refuse_read,
	.write_at_once = write_at_once,
	.write = write_command,
	.ioctl_at_once = verbs_ioctl_at_once,
	.ioctl = verbs_ioctl,
	.mmap = map,
	.flush = poller_catch_up,
	.release = release,
};
