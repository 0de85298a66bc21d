/* proto/field.h: wire formats as tables of named fields, reached with a bounds check.
 * With a constant field, an access compiles to one comparison and a few loads and shifts. */
#pragma once

#include "base/util.h"

#include <assert.h>

#define FIELD_INLINE static inline __attribute__((always_inline))

struct bytes {
	const uint8_t *data;
	size_t length;
};

struct writable_bytes {
	uint8_t *data;
	size_t length;
};

enum field_kind {
	/* Numbers of 1 to 64 bits. */
	FIELD_DECIMAL,
	FIELD_LITTLE_DECIMAL, /* little-endian, of up to 32 bits: bit 0 is the first byte's lowest
			       */
	FIELD_LITTLE_HEX,
	FIELD_HEX,
	/* Arrays of whole bytes. */
	FIELD_GID,
	FIELD_BYTES,
};

struct field {
	const char *name;
	uint32_t offset, width; /* in bits; bit 0 is the top bit of the first byte */
	enum field_kind kind;
};

struct layout {
	const char *name; /* each field's name begins with this and an underscore */
	size_t size;	  /* in bytes */
	size_t field_count;
	const struct field *const *fields;
};

/* Given a list macro NAME_FIELDS(X) with rows X(NAME_FIELD, byte, bit, width, KIND), this defines
 * the constant NAME_FIELD for each row, and NAME_LAYOUT. */
#define DEFINE_LAYOUT(name, size)                                                                  \
	name##_FIELDS(FIELD_CONSTANT) static const struct field *const name##_TABLE[] = {          \
		name##_FIELDS(FIELD_POINTER)                                                       \
	};                                                                                         \
	static const struct layout name##_LAYOUT = { #name, size, ARRAY_SIZE(name##_TABLE),        \
						     name##_TABLE }

#define FIELD_CONSTANT(name, byte, bit, width, kind)                                               \
	static_assert(FIELD_##kind <= FIELD_HEX ? (width) <= 64 : ((bit) | (width)) % 8 == 0,      \
		      #name " is too wide for a number, or is an array of broken bytes");          \
	static const struct field name = { #name, 8 * (byte) + (bit), width, FIELD_##kind };
#define FIELD_POINTER(name, ...) &(name),

/* What follows the first `count` bytes: nothing, if there are fewer. */
static inline struct bytes bytes_after(struct bytes bytes, size_t count)
{
	count = MIN(count, bytes.length);
	return (struct bytes){ bytes.data + count, bytes.length - count };
}

FIELD_INLINE bool field_fits(struct field field, size_t length)
{
	return (field.offset + field.width + 7) / 8 <= length;
}

/* Unchecked, and for at most 32 bits, so that the bytes they touch fit one word. */
FIELD_INLINE uint64_t bits_load(const uint8_t *data, uint32_t offset, uint32_t width)
{
	const uint32_t end = offset + width;
	uint64_t word = 0;

#pragma GCC unroll 5
	for (uint32_t byte = offset / 8; byte < (end + 7) / 8; byte++)
		word = word << 8 | data[byte];
	return word >> (-end % 8) & ((UINT64_C(1) << width) - 1);
}

FIELD_INLINE void bits_store(uint8_t *data, uint32_t offset, uint32_t width, uint64_t value)
{
	const uint32_t end = offset + width;
	uint64_t mask = ((UINT64_C(1) << width) - 1) << (-end % 8);

	value = value << (-end % 8) & mask;
#pragma GCC unroll 5
	for (uint32_t byte = (end + 7) / 8; byte > offset / 8; byte--, mask >>= 8, value >>= 8)
		data[byte - 1] = (uint8_t)((data[byte - 1] & ~mask) | value);
}

FIELD_INLINE bool field_is_little(struct field field)
{
	return field.kind == FIELD_LITTLE_DECIMAL || field.kind == FIELD_LITTLE_HEX;
}

FIELD_INLINE uint64_t little_bits_load(const uint8_t *data, uint32_t offset, uint32_t width)
{
	uint64_t word = 0;

	for (uint32_t byte = (offset + width + 7) / 8; byte > offset / 8; byte--)
		word = word << 8 | data[byte - 1];
	return word >> offset % 8 & ((UINT64_C(1) << width) - 1);
}

FIELD_INLINE void little_bits_store(uint8_t *data, uint32_t offset, uint32_t width, uint64_t value)
{
	uint64_t mask = ((UINT64_C(1) << width) - 1) << offset % 8;

	value = value << offset % 8 & mask;
	for (uint32_t byte = offset / 8; mask; byte++, mask >>= 8, value >>= 8)
		data[byte] = (uint8_t)((data[byte] & ~mask) | value);
}

/* A field that does not fit reads as 0, so check a packet's length against its layout on entry. */
FIELD_INLINE uint64_t field_get(struct bytes from, struct field field)
{
	assert(field.width <= 64);
	if (!field_fits(field, from.length))
		return 0;
	if (field_is_little(field))
		return little_bits_load(from.data, field.offset, MIN(field.width, 32));
	if (field.width <= 32)
		return bits_load(from.data, field.offset, field.width);
	return bits_load(from.data, field.offset, field.width - 32) << 32 |
	       bits_load(from.data, field.offset + field.width - 32, 32);
}

FIELD_INLINE uint32_t field_get32(struct bytes from, struct field field)
{
	assert(field.width <= 32);
	return (uint32_t)field_get(from, field);
}

FIELD_INLINE uint16_t field_get16(struct bytes from, struct field field)
{
	assert(field.width <= 16);
	return (uint16_t)field_get(from, field);
}

FIELD_INLINE uint8_t field_get8(struct bytes from, struct field field)
{
	assert(field.width <= 8);
	return (uint8_t)field_get(from, field);
}

/* Stores the value's low bits. False, with nothing written, if the field does not fit. */
FIELD_INLINE bool field_set(struct writable_bytes to, struct field field, uint64_t value)
{
	const uint32_t low = MIN(field.width, 32);

	assert(field.width <= 64);
	if (!field_fits(field, to.length))
		return false;
	if (field_is_little(field)) {
		little_bits_store(to.data, field.offset, low, value);
		return true;
	}
	if (field.width > low)
		bits_store(to.data, field.offset, field.width - low, value >> low);
	bits_store(to.data, field.offset + field.width - low, low, value);
	return true;
}

/* An array where it lies. Empty if the field does not fit. */
FIELD_INLINE struct bytes field_bytes(struct bytes from, struct field field)
{
	if (!field_fits(field, from.length))
		return (struct bytes){ from.data, 0 };
	return (struct bytes){ from.data + field.offset / 8, field.width / 8 };
}

FIELD_INLINE struct writable_bytes field_writable(struct writable_bytes in, struct field field)
{
	if (!field_fits(field, in.length))
		return (struct writable_bytes){ in.data, 0 };
	return (struct writable_bytes){ in.data + field.offset / 8, field.width / 8 };
}

/* Copies an array into `size` bytes, and pads them with zeros. */
void field_get_bytes(struct bytes from, struct field field, void *to, size_t size);
/* Pads with zeros. False, with nothing written, if the field or the data does not fit. */
bool field_set_bytes(struct writable_bytes to, struct field field, const void *data, size_t length);
