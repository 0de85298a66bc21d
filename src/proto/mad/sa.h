/* proto/mad/sa.h: what the datagrams of subnet administration have in common (IBA 15.2.1). */
#pragma once

#include "proto/mad/mad.h"

enum {
	SA_CLASS_VERSION = 2,
	SA_HEADER_SIZE = 56, /* with the MAD and RMPP headers */
	SA_DATA_SIZE = MAD_SIZE - SA_HEADER_SIZE,
};

/* Beside those of enum mad_method. */
enum sa_method {
	SA_METHOD_GET_TABLE = 0x12,
	SA_METHOD_GET_TRACE_TABLE = 0x13,
	SA_METHOD_GET_MULTI = 0x14,
	SA_METHOD_DELETE = 0x15,
};

enum sa_status {
	SA_STATUS_NO_RESOURCES = 0x0100,
	SA_STATUS_REQUEST_INVALID = 0x0200,
	SA_STATUS_NO_RECORDS = 0x0300,
	SA_STATUS_TOO_MANY_RECORDS = 0x0400,
	SA_STATUS_INVALID_GID = 0x0500,
	SA_STATUS_INSUFFICIENT_COMPONENTS = 0x0600,
	SA_STATUS_DENIED = 0x0700,
};

enum sa_attribute {
	SA_ATTRIBUTE_CLASS_PORT_INFO = 0x01,
	SA_ATTRIBUTE_NOTICE = 0x02,
	SA_ATTRIBUTE_INFORM_INFO = 0x03,
	SA_ATTRIBUTE_NODE_RECORD = 0x11,
	SA_ATTRIBUTE_PORT_INFO_RECORD = 0x12,
	SA_ATTRIBUTE_SL_TO_VL_RECORD = 0x13,
	SA_ATTRIBUTE_SWITCH_INFO_RECORD = 0x14,
	SA_ATTRIBUTE_LINEAR_RECORD = 0x15,
	SA_ATTRIBUTE_RANDOM_RECORD = 0x16,
	SA_ATTRIBUTE_MULTICAST_RECORD = 0x17,
	SA_ATTRIBUTE_SM_INFO_RECORD = 0x18,
	SA_ATTRIBUTE_LINK_RECORD = 0x20,
	SA_ATTRIBUTE_GUID_INFO_RECORD = 0x30,
	SA_ATTRIBUTE_SERVICE_RECORD = 0x31,
	SA_ATTRIBUTE_PKEY_RECORD = 0x33,
	SA_ATTRIBUTE_PATH_RECORD = 0x35,
	SA_ATTRIBUTE_ARBITRATION_RECORD = 0x36,
	SA_ATTRIBUTE_MCMEMBER_RECORD = 0x38,
	SA_ATTRIBUTE_INFORM_INFO_RECORD = 0xf3,
};

/* How a record's MTU, rate or packet lifetime compares with the value that is given. */
enum sa_selector {
	SA_SELECTOR_GREATER,
	SA_SELECTOR_LESS,
	SA_SELECTOR_EXACTLY,
	SA_SELECTOR_BEST,
};

/* Offsets count from the start of the MAD. The attribute offset is in units of 8 bytes. */
#define SA_FIELDS(X)                                                                               \
	X(SA_SM_KEY, 36, 0, 64, HEX)                                                               \
	X(SA_ATTRIBUTE_OFFSET, 44, 0, 16, DECIMAL)                                                 \
	X(SA_COMPONENT_MASK, 48, 0, 64, HEX)
DEFINE_LAYOUT(SA, SA_HEADER_SIZE);

/* A record's rows are its components in order, reserved ones too. Beside the layout, this defines
 * each row's place in the component mask, for SA_COMPONENT. */
#define DEFINE_RECORD(name, size)                                                                  \
	enum {                                                                                     \
		name##_FIELDS(SA_COMPONENT_INDEX)                                                  \
	};                                                                                         \
	DEFINE_LAYOUT(name, size)
#define SA_COMPONENT_INDEX(name, ...) name##_COMPONENT,
#define SA_COMPONENT(field) (UINT64_C(1) << field##_COMPONENT)

static inline struct bytes sa_data(struct bytes mad)
{
	return bytes_after(mad, SA_HEADER_SIZE);
}
