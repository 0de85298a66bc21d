#include "proto/service/call.h"

#include <errno.h>
#include <string.h>

int call_put(struct call *call, uint64_t address, const void *data, size_t length)
{
	const struct patch patch = { address, length };
	const size_t padded = align_up(length, sizeof(uint64_t));

	if (!length)
		return 0;
	if (!address)
		return -EFAULT;
	if (length > CALL_MAX_BYTES || sizeof(patch) + padded > CALL_MAX_BYTES - call->out_bytes)
		return -ENOSPC;

	uint8_t *out = call->out + call->out_bytes;

	memcpy(out, &patch, sizeof(patch));
	memcpy(out + sizeof(patch), data, length);
	memset(out + sizeof(patch) + length, 0, padded - length);
	call->out_bytes += sizeof(patch) + padded;
	return 0;
}

void call_give_fd(struct call *call, int fd, enum fd_role role, uint32_t id, uint64_t address)
{
	call->fd = fd;
	call->fd_role = role;
	call->fd_id = id;
	call->fd_address = address;
}

int call_respond(struct call *call, struct user_buffer buffer, const void *response, size_t bytes)
{
	static const uint8_t zeros[1024];
	const size_t stored = MIN(bytes, buffer.bytes);
	const int status = call_put(call, buffer.address, response, stored);

	/* A newer library's longer response is zero where we know nothing. */
	return status ? status
		      : call_put(call, buffer.address + stored, zeros,
				 MIN(buffer.bytes - stored, sizeof(zeros)));
}
