#include "fuzz/preload/devices.h"

#include "fuzz/choices.h"
#include "preload/devices/devices.h"
#include "preload/verbs/verbs.h"
#include "proto/mad/mad.h"
#include "proto/service/uverbs_abi.h"

#include <assert.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

/* RDMA_VERBS_IOCTL. Each attribute that has a length has a buffer of just that size. */

int verbs_execute(struct file *file UNUSED, const void *command, size_t length)
{
	struct ib_uverbs_cmd_hdr header;
	struct ib_uverbs_ex_cmd_hdr extension;

	assert(length >= sizeof(header));
	memcpy(&header, command, sizeof(header));
	if (!(header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED)) {
		assert(header.in_words == length / 4);
		return 0;
	}
	memcpy(&extension, (const char *)command + sizeof(header), sizeof(extension));
	assert(sizeof(header) + sizeof(extension) +
		       (size_t)8 * (header.in_words + extension.provider_in_words) <=
	       length);
	memset((void *)extension.response, 1,
	       (size_t)8 * (header.out_words + extension.provider_out_words));
	return 0;
}

void invoke_method(void)
{
	const uint16_t count = take8() % 20;
	const size_t bytes =
		sizeof(struct ib_uverbs_ioctl_hdr) + count * sizeof(struct ib_uverbs_attr);
	struct ib_uverbs_ioctl_hdr *header = calloc(1, bytes);
	void *buffers[20] = { 0 };

	if (!attachment.view.root)
		attachment.view.root = calloc(1, sizeof(*attachment.view.root));
	assert(header);
	header->length = (uint16_t)take_near(bytes);
	header->num_attrs = count;
	header->object_id = take8() % 20;
	header->method_id = take8() % 8;
	for (uint16_t i = 0; i < count; i++) {
		struct ib_uverbs_attr *attr = &header->attrs[i];

		attr->attr_id = take_rarely() ? UVERBS_ATTR_UHW_IN + take_flag() : i ^ take8() / 32;
		attr->flags = take_flag();
		attr->len = (uint16_t)take_size(take8() / 8 * 4U, MAX_BYTES);
		buffers[i] = attr->len && !take_rarely() ? calloc(1, attr->len) : NULL;
		attr->data = attr->len ? (uintptr_t)buffers[i] : take_near(take8());
	}
	if (verbs_ioctl_at_once(NULL, RDMA_VERBS_IOCTL, header) == NOT_RECOGNIZED)
		assert(verbs_ioctl(NULL, -1, RDMA_VERBS_IOCTL, header) <= 0);
	for (uint16_t i = 0; i < count; i++)
		free(buffers[i]);
	free(header);
}

/* umad: only a whole MAD of a registered agent passes the service by. */

static size_t umad_bytes;

int device_write(struct file *file UNUSED, struct iovec written, struct iovec extra,
		 enum command_class class UNUSED)
{
	const struct umad_command *command = written.iov_base;

	if (command->operation == UMAD_GET_TERMS)
		*(struct umad_terms *)command->address =
			(struct umad_terms){ 3, 1,	  sizeof(struct ib_user_mad_hdr),
					     2, MAD_SIZE, .port = 1 };
	umad_bytes += extra.iov_len;
	return 0;
}

void write_mad(void)
{
	struct file file = { 0 };

	assert(!umad_file_ops.open(&file, -1, 0));
	assert(!umad_file_ops.ioctl(&file, -1, IB_USER_MAD_ENABLE_PKEY, NULL));
	umad_bytes = 0;
	if (umad_file_ops.write(&file, -1, input, input_bytes) == -EBADF)
		assert(input_bytes == UMAD_RECORD_MAX && *(const uint32_t *)(void *)input < 2);
	else
		assert(umad_bytes == input_bytes);
	umad_file_ops.release(&file);
}
