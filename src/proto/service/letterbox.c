#include "proto/service/letterbox.h"

#include <errno.h>
#include <string.h>

bool letterbox_put(struct letterbox *letterbox, _Atomic uint32_t *slot, const struct iovec *parts,
		   size_t part_count)
{
	size_t length = 0;

	if (atomic_load(slot) != LETTERBOX_OPEN)
		return false;
	for (size_t i = 0; i < part_count; length += parts[i++].iov_len) {
		if (parts[i].iov_len > LETTERBOX_BYTES - length)
			return false;
		if (parts[i].iov_len)
			memcpy(letterbox->bytes + length, parts[i].iov_base, parts[i].iov_len);
	}
	atomic_store_explicit(&letterbox->length, (uint32_t)length, memory_order_relaxed);
	return atomic_compare_exchange_strong(slot, &(uint32_t){ LETTERBOX_OPEN },
					      LETTERBOX_FILLED);
}

ssize_t letterbox_take(const struct letterbox *letterbox, const struct iovec *parts,
		       size_t part_count)
{
	const size_t length = atomic_load_explicit(&letterbox->length, memory_order_relaxed);
	size_t done = 0;

	for (size_t i = 0; length <= LETTERBOX_BYTES && i < part_count; i++) {
		const size_t bytes = MIN(parts[i].iov_len, length - done);

		if (bytes)
			memcpy(parts[i].iov_base, letterbox->bytes + done, bytes);
		done += bytes;
	}
	return done == length ? (ssize_t)length : -EMSGSIZE;
}
