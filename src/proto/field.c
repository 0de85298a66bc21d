#include "proto/field.h"

static void copy_padded(uint8_t *to, size_t size, const void *from, size_t length)
{
	if (length)
		memcpy(to, from, length);
	memset(to + length, 0, size - length);
}

void field_get_bytes(struct bytes from, struct field field, void *to, size_t size)
{
	const struct bytes array = field_bytes(from, field);

	copy_padded(to, size, array.data, MIN(array.length, size));
}

bool field_set_bytes(struct writable_bytes to, struct field field, const void *data, size_t length)
{
	if (!field_fits(field, to.length) || length > field.width / 8)
		return false;
	copy_padded(to.data + field.offset / 8, field.width / 8, data, length);
	return true;
}
