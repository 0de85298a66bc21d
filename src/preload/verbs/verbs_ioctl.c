/* The program's side of RDMA_VERBS_IOCTL, and ibv_advise_mr, which faults in the pages of on-demand
 * regions ahead of their use. */
#include "datapath/key.h"
#include "preload/attachment.h"
#include "preload/devices/devices.h"
#include "preload/memory/pins.h"
#include "preload/verbs/verbs.h"
#include "proto/service/uverbs_abi.h"

#include <rdma/ib_user_verbs.h>
#include <stdalign.h>
#include <stdlib.h>

/* Finds where the entry's bytes lie in this process. */
static int locate(const struct key_user *user, const struct ibv_sge *sge, uint64_t *address)
{
	const struct key_entry *entry = key_find(&attachment.view, user->hca, sge->lkey);
	int status = 0;

	/* A prefetch changes no data, so a verdict that has just become stale does no harm. */
	switch (entry && sge->lkey ? key_judge(entry, user, sge->lkey, sge->addr, sge->length)
				   : KEY_UNKNOWN) {
	case KEY_OK:
		*address = entry->range.address + (sge->addr - entry->range.iova);
		if (!entry->range.umem.on_demand ||
		    entry->range.umem.process != attachment.view.self)
			status = -EINVAL;
		break;
	case KEY_UNKNOWN:
		status = -ENOENT;
		break;
	case KEY_OUT_OF_BOUNDS:
		status = -EFAULT;
		break;
	default:
		status = -EPERM;
	}
	return status;
}

/* Returns 0 or -errno. */
static int advice_follow(const struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	const struct ib_uverbs_attr *list = attribute_find(header, UVERBS_ATTR_ADVISE_MR_SGE_LIST);
	const struct ibv_sge *sges = attribute_bytes(list);
	const uint64_t advice = attribute_number(header, UVERBS_ATTR_ADVISE_MR_ADVICE);
	const uint64_t flags = attribute_number(header, UVERBS_ATTR_ADVISE_MR_FLAGS);
	const bool writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	int status = attributes_check(header, FIRST_ATTRIBUTES(4), FIRST_ATTRIBUTES(4)) ?: attach();

	if (status)
		return status;
	if (!list->len || list->len % sizeof(*sges) || flags & ~(uint64_t)IBV_ADVISE_MR_FLAG_FLUSH)
		return -EINVAL;
	if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return -EOPNOTSUPP;

	const struct key_user user = {
		.hca = view_hca(&attachment.view, file->device),
		.pd = (uint32_t)attribute_number(header, UVERBS_ATTR_ADVISE_MR_PD_HANDLE),
		.access = writing ? IBV_ACCESS_LOCAL_WRITE : 0,
	};

	for (size_t i = 0; !status && i < list->len / sizeof(*sges); i++) {
		uint64_t address = 0;

		status = locate(&user, &sges[i], &address);
		/* Without the flag the call would have returned before any page failed. */
		if (!status && advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT &&
		    region_prefetch(address, sges[i].length, writing) && flags)
			status = -EFAULT;
	}
	return status;
}

/* Several times the longest command, or response, with its provider's part. */
#define WRITE_MAX_BYTES 1024

/* The core's and the driver's part of the input, or of the output, of INVOKE_WRITE. */
struct parts {
	const struct ib_uverbs_attr *core, *driver;
};

static size_t parts_bytes(struct parts parts)
{
	return (size_t)parts.core->len + parts.driver->len;
}

/* Writes the headers that `write` would have had, and returns their size. */
static size_t put_headers(uint8_t *frame, uint32_t number, struct parts in, struct parts out,
			  uint64_t response)
{
	struct ib_uverbs_cmd_hdr header = { .command = number };

	if (!(number & IB_USER_VERBS_CMD_FLAG_EXTENDED)) {
		header.in_words = (uint16_t)((sizeof(header) + parts_bytes(in)) / 4);
		header.out_words = (uint16_t)(parts_bytes(out) / 4);
		memcpy(frame, &header, sizeof(header));
		return sizeof(header);
	}

	const struct ib_uverbs_ex_cmd_hdr extension = { .response = response,
							.provider_in_words = in.driver->len / 8,
							.provider_out_words = out.driver->len / 8 };

	header.in_words = in.core->len / 8;
	header.out_words = out.core->len / 8;
	memcpy(frame, &header, sizeof(header));
	memcpy(frame + sizeof(header), &extension, sizeof(extension));
	return sizeof(header) + sizeof(extension);
}

static void store_output(const struct ib_uverbs_attr *attr, const uint8_t *bytes)
{
	if (!attr->len)
		return;
	memcpy((void *)attr->data, bytes, attr->len);
	((struct ib_uverbs_attr *)attr)->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

static bool lacks_buffer(const struct ib_uverbs_attr *attr)
{
	return attr->len && !attr->data;
}

static __attribute__((noinline)) int invoke_write(struct file *file,
						  const struct ib_uverbs_ioctl_hdr *header)
{
	const uint32_t number = (uint32_t)attribute_number(header, UVERBS_ATTR_WRITE_CMD);
	const struct parts in = { attribute_find(header, UVERBS_ATTR_CORE_IN),
				  attribute_find(header, UVERBS_ATTR_UHW_IN) };
	const struct parts out = { attribute_find(header, UVERBS_ATTR_CORE_OUT),
				   attribute_find(header, UVERBS_ATTR_UHW_OUT) };
	const int status =
		attributes_check(header, FIRST_ATTRIBUTES(3), ATTRIBUTE(UVERBS_ATTR_WRITE_CMD));
	uint8_t frame[sizeof(struct ib_uverbs_cmd_hdr) + sizeof(struct ib_uverbs_ex_cmd_hdr) +
		      WRITE_MAX_BYTES];
	/* `write` has one buffer for both outputs. */
	alignas(uint64_t) uint8_t response[WRITE_MAX_BYTES];
	const uint64_t response_address = (uintptr_t)response;

	if (status || parts_bytes(in) > WRITE_MAX_BYTES || parts_bytes(out) > WRITE_MAX_BYTES)
		return status ?: -EINVAL;
	if (lacks_buffer(out.core) || lacks_buffer(out.driver))
		return -EFAULT;

	const size_t headers = put_headers(frame, number, in, out, response_address);

	memcpy(frame + headers, attribute_bytes(in.core), in.core->len);
	if (in.driver->len)
		memcpy(frame + headers + in.core->len, attribute_bytes(in.driver), in.driver->len);
	if (out.core->len) {
		memset(response, 0, parts_bytes(out));
		/* A plain command that has a response begins with its address. */
		if (!(number & IB_USER_VERBS_CMD_FLAG_EXTENDED))
			memcpy(frame + headers, &response_address, sizeof(response_address));
	}

	const int result = verbs_execute(file, frame, headers + parts_bytes(in));

	if (!result && out.core->len) {
		store_output(out.core, response);
		store_output(out.driver, response + out.core->len);
	}
	return result;
}

static bool invokes_write(const struct ib_uverbs_ioctl_hdr *header)
{
	return header->object_id == UVERBS_OBJECT_DEVICE &&
	       header->method_id == UVERBS_METHOD_INVOKE_WRITE;
}

/* Programs arm a CQ once for each message, so libibverbs's way of asking skips the general one. */
int verbs_ioctl_at_once(struct file *file, unsigned long request, void *argument)
{
	const struct ib_uverbs_ioctl_hdr *header = argument;

	if ((uint32_t)request != RDMA_VERBS_IOCTL || !header || ioctl_check_header(header))
		return NOT_RECOGNIZED;

	const struct ib_uverbs_attr *attrs = header->attrs;

	if (invokes_write(header) && header->num_attrs == 2 &&
	    attrs[0].attr_id == UVERBS_ATTR_WRITE_CMD &&
	    attrs[0].data == IB_USER_VERBS_CMD_REQ_NOTIFY_CQ &&
	    attrs[1].attr_id == UVERBS_ATTR_CORE_IN &&
	    attrs[1].len == sizeof(struct ib_uverbs_req_notify_cq) &&
	    verbs_cq_to_arm(file, attribute_bytes(&attrs[1])))
		return verbs_arm(file, attribute_bytes(&attrs[1]));
	return NOT_RECOGNIZED;
}

/* The other objects' methods make and destroy them, which their `write` commands do here. Refusing
 * those at once saves a round trip, and leaves the wait to the command with the right time-out. */
static bool may_be_served(const struct ib_uverbs_ioctl_hdr *header)
{
	return method_is_vendors(header) || header->object_id == UVERBS_OBJECT_DEVICE ||
	       header->object_id == UVERBS_OBJECT_ASYNC_EVENT ||
	       (header->object_id == UVERBS_OBJECT_MR &&
		header->method_id != UVERBS_METHOD_MR_DESTROY);
}

static __attribute__((noinline)) int pass_on(struct file *file,
					     const struct ib_uverbs_ioctl_hdr *header)
{
	const struct ib_uverbs_attr *input = attribute_find(header, UVERBS_ATTR_UHW_IN);
	const size_t trailing = attribute_is_inline(input) ? 0 : input->len;
	const size_t bytes = sizeof(struct ioctl_extra) + header->length + trailing;
	struct ioctl_extra *extra = malloc(bytes);

	if (!extra)
		return -ENOMEM;
	extra->address = (uintptr_t)header;
	memcpy(mempcpy(extra + 1, header, header->length), attribute_bytes(input), trailing);

	const int status = device_write(file, (struct iovec){ 0 }, (struct iovec){ extra, bytes },
					COMMAND_QUERY);

	free(extra);
	return status;
}

int verbs_ioctl(struct file *file, int fd UNUSED, unsigned long request, void *argument)
{
	const struct ib_uverbs_ioctl_hdr *header = argument;

	if ((uint32_t)request != RDMA_VERBS_IOCTL)
		return -ENOTTY;

	const int status = header ? ioctl_check_header(header) : -EFAULT;

	if (status)
		return status;
	if (invokes_write(header))
		return invoke_write(file, header);
	if (header->object_id == UVERBS_OBJECT_MR && header->method_id == UVERBS_METHOD_ADVISE_MR)
		return (call_is_intercepted(attachment.view.root, INTERCEPT_ADVICE)
				? pass_on(file, header)
				: 0)
			       ?: advice_follow(file, header);
	return may_be_served(header) ? pass_on(file, header) : -EPROTONOSUPPORT;
}
