/* proto/mad/rmpp.h: the header by which one message spans many datagrams (IBA 13.6). */
#pragma once

#include "proto/mad/mad.h"

enum {
	RMPP_VERSION_1 = 1,
	RMPP_HEADERS_SIZE = 36, /* with the common header */
	RMPP_NO_RESPONSE_TIME = 31,
};

enum rmpp_type {
	RMPP_TYPE_DATA = 1,
	RMPP_TYPE_ACK = 2,
	RMPP_TYPE_STOP = 3,
	RMPP_TYPE_ABORT = 4,
};

enum rmpp_status {
	RMPP_STATUS_NORMAL = 0,
	RMPP_STATUS_NO_RESOURCES = 1,
	RMPP_STATUS_TOO_SLOW = 118,
	RMPP_STATUS_BAD_LENGTH = 119,
	RMPP_STATUS_BAD_FIRST = 120,
	RMPP_STATUS_BAD_TYPE = 121,
	RMPP_STATUS_WINDOW_TOO_SMALL = 122,
	RMPP_STATUS_SEGMENT_TOO_BIG = 123,
	RMPP_STATUS_BAD_STATUS = 124,
	RMPP_STATUS_BAD_VERSION = 125,
	RMPP_STATUS_TOO_MANY_RETRIES = 126,
};

/* The last word is a length in data, and the window's last segment in an ACK. */
#define RMPP_FIELDS(X)                                                                             \
	X(RMPP_VERSION, 24, 0, 8, DECIMAL)                                                         \
	X(RMPP_TYPE, 25, 0, 8, DECIMAL)                                                            \
	X(RMPP_RESPONSE_TIME, 26, 0, 5, DECIMAL)                                                   \
	X(RMPP_LAST, 26, 5, 1, DECIMAL)                                                            \
	X(RMPP_FIRST, 26, 6, 1, DECIMAL)                                                           \
	X(RMPP_ACTIVE, 26, 7, 1, DECIMAL)                                                          \
	X(RMPP_STATUS, 27, 0, 8, DECIMAL)                                                          \
	X(RMPP_SEGMENT, 28, 0, 32, DECIMAL)                                                        \
	X(RMPP_LENGTH_OR_WINDOW, 32, 0, 32, DECIMAL)
DEFINE_LAYOUT(RMPP, RMPP_HEADERS_SIZE);

#define VENDOR_FIELDS(X) X(VENDOR_OUI, 37, 0, 24, HEX)
DEFINE_LAYOUT(VENDOR, 40);

static inline bool mad_class_has_oui(uint8_t class)
{
	return class >= MAD_CLASS_OUI_FIRST && class <= MAD_CLASS_OUI_LAST;
}

/* The size of the headers that each segment repeats. 0 for a class without RMPP. */
static inline uint32_t rmpp_data_offset(uint8_t class)
{
	switch (class) {
	case MAD_CLASS_SUBNET_ADMINISTRATION:
		return 56;
	case MAD_CLASS_DEVICE_MANAGEMENT:
	case MAD_CLASS_DEVICE_ADMINISTRATION:
	case MAD_CLASS_BOOT_INFORMATION:
		return 64;
	default:
		return mad_class_has_oui(class) ? (uint32_t)VENDOR_LAYOUT.size : 0;
	}
}

static inline bool rmpp_is_active(struct bytes mad)
{
	return rmpp_data_offset(field_get8(mad, MAD_CLASS)) && field_get(mad, RMPP_ACTIVE);
}
