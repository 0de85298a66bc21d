/* proto/mad/mad.h: what all management datagrams have in common (IBA 13.4). */
#pragma once

#include "proto/field.h"

enum {
	MAD_SIZE = 256,
	MAD_HEADER_SIZE = 24,
	MAD_DATA_SIZE = MAD_SIZE - MAD_HEADER_SIZE,
	MAD_BASE_VERSION_IB = 1,
};

#define MAD_OUI_MAX UINT32_C(0xffffff)
#define SMI_QPN 0
#define GSI_QKEY UINT32_C(0x80010000)

enum mad_class {
	MAD_CLASS_SUBNET = 0x01,
	MAD_CLASS_SUBNET_ADMINISTRATION = 0x03,
	MAD_CLASS_PERFORMANCE = 0x04,
	MAD_CLASS_BASEBOARD = 0x05,
	MAD_CLASS_DEVICE_MANAGEMENT = 0x06,
	MAD_CLASS_CM = 0x07,
	MAD_CLASS_DEVICE_ADMINISTRATION = 0x10,
	MAD_CLASS_BOOT_INFORMATION = 0x12,
	MAD_CLASS_OUI_FIRST = 0x30,
	MAD_CLASS_OUI_LAST = 0x4f,
	MAD_CLASS_SUBNET_DIRECTED = 0x81,
};

enum mad_method {
	MAD_METHOD_GET = 0x01,
	MAD_METHOD_SET = 0x02,
	MAD_METHOD_SEND = 0x03,
	MAD_METHOD_TRAP = 0x05,
	MAD_METHOD_REPORT = 0x06,
	MAD_METHOD_TRAP_REPRESS = 0x07,
	MAD_METHOD_RESPONSE_BIT = 0x80,
	MAD_METHOD_GET_RESPONSE = 0x81,
	MAD_METHOD_REPORT_RESPONSE = 0x86,
};

enum mad_status {
	MAD_STATUS_OK = 0x00,
	MAD_STATUS_BUSY = 0x01,
	MAD_STATUS_REDIRECT = 0x02,
	MAD_STATUS_BAD_VERSION = 0x04,
	MAD_STATUS_BAD_METHOD = 0x08,
	MAD_STATUS_BAD_ATTRIBUTE = 0x0c,
	MAD_STATUS_BAD_VALUE = 0x1c,
};

#define MAD_FIELDS(X)                                                                              \
	X(MAD_BASE_VERSION, 0, 0, 8, DECIMAL)                                                      \
	X(MAD_CLASS, 1, 0, 8, HEX)                                                                 \
	X(MAD_CLASS_VERSION, 2, 0, 8, DECIMAL)                                                     \
	X(MAD_METHOD, 3, 0, 8, HEX)                                                                \
	X(MAD_STATUS, 4, 0, 16, HEX)                                                               \
	X(MAD_CLASS_SPECIFIC, 6, 0, 16, HEX)                                                       \
	X(MAD_TRANSACTION_ID, 8, 0, 64, HEX)                                                       \
	X(MAD_ATTRIBUTE, 16, 0, 16, HEX)                                                           \
	X(MAD_MODIFIER, 20, 0, 32, HEX)
DEFINE_LAYOUT(MAD, MAD_HEADER_SIZE);

static inline bool mad_class_is_subnet(uint8_t class)
{
	return class == MAD_CLASS_SUBNET || class == MAD_CLASS_SUBNET_DIRECTED;
}

struct mad_header {
	uint8_t base_version, class, class_version, method;
	uint64_t transaction;
	uint16_t attribute;
	uint32_t modifier;
};

/* Leaves the status as it is. */
static inline void mad_write_header(struct writable_bytes mad, struct mad_header header)
{
	field_set(mad, MAD_BASE_VERSION, header.base_version);
	field_set(mad, MAD_CLASS, header.class);
	field_set(mad, MAD_CLASS_VERSION, header.class_version);
	field_set(mad, MAD_METHOD, header.method);
	field_set(mad, MAD_TRANSACTION_ID, header.transaction);
	field_set(mad, MAD_ATTRIBUTE, header.attribute);
	field_set(mad, MAD_MODIFIER, header.modifier);
}

static inline struct bytes mad_data(struct bytes mad)
{
	return bytes_after(mad, MAD_HEADER_SIZE);
}

/* Whether it carries on another's transaction. */
static inline bool mad_is_response(struct bytes mad)
{
	const uint8_t method = field_get8(mad, MAD_METHOD);

	return method & MAD_METHOD_RESPONSE_BIT || method == MAD_METHOD_TRAP_REPRESS ||
	       (field_get8(mad, MAD_CLASS) == MAD_CLASS_BASEBOARD &&
		field_get(mad, MAD_MODIFIER) & 1);
}
