#include "preload/hns.h"

#include "preload/devices/devices.h"
#include "preload/verbs/poller.h"
#include "preload/verbs/verbs.h"

#include <rdma/hns-abi.h>
#include <rdma/ib_user_verbs.h>

/* Either form of a command. */
struct parts {
	uint32_t number;
	uint64_t response;
	size_t driver_at; /* of a queue pair's creation */
};

static struct parts split(const void *command, size_t length)
{
	struct {
		struct ib_uverbs_cmd_hdr plain;
		struct ib_uverbs_ex_cmd_hdr extended; /* a plain body also opens with `response` */
	} head = { 0 };

	memcpy(&head, command, MIN(length, sizeof(head)));
	return (struct parts){
		.number = head.plain.command & IB_USER_VERBS_CMD_COMMAND_MASK,
		.response = head.extended.response,
		.driver_at = head.plain.command & IB_USER_VERBS_CMD_FLAG_EXTENDED
				     ? sizeof(head) + head.plain.in_words * sizeof(uint64_t)
				     : sizeof(head.plain) + sizeof(struct ib_uverbs_create_qp),
	};
}

static void ring(const struct doorbell *doorbell)
{
	struct qp *qp = doorbell->object;

	/* The provider refuses posts before RTS, so such a change is a reset's. Any other post has
	 * returned already, so nothing can refuse it. */
	if (qp->context == doorbell->file->id && qp_state(qp) >= IBV_QPS_RTS)
		verbs_ring(doorbell->file, qp, doorbell->handle, false);
}

static void destroy_qp(struct file *file, uint32_t handle)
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

static int watch_qp(struct file *file, const uint8_t *command, size_t length, struct parts parts)
{
	struct hns_roce_ib_create_qp driver;

	if (length < parts.driver_at + sizeof(driver))
		return 0;
	memcpy(&driver, command + parts.driver_at, sizeof(driver));

	const uint32_t handle =
		((const struct ib_uverbs_create_qp_resp *)parts.response)->qp_handle;
	const struct doorbell doorbell = { file, handle, ring, verbs_own_qp(file, handle) };

	if (!driver.sdb_addr || !doorbell.object)
		return 0;

	const int status = poller_watch((const uint32_t *)driver.sdb_addr, &doorbell);

	if (status)
		destroy_qp(file, handle);
	return status;
}

int hns_after_command(struct file *file, const void *command, size_t length)
{
	const struct parts parts = split(command, length);
	struct ib_uverbs_destroy_qp destroyed;

	switch (parts.number) {
	case IB_USER_VERBS_CMD_CREATE_QP:
		return watch_qp(file, command, length, parts);
	case IB_USER_VERBS_CMD_DESTROY_QP:
		memcpy(&destroyed, (const struct ib_uverbs_cmd_hdr *)command + 1,
		       sizeof(destroyed));
		poller_forget(file, destroyed.qp_handle);
		return 0;
	case IB_USER_VERBS_CMD_MODIFY_QP:
		poller_expect_work();
		return 0;
	default:
		return 0;
	}
}
