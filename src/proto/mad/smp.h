/* proto/mad/smp.h: subnet management packets (IBA 14.2). The attributes are in smp_*.h, and their
 * offsets count from the start of smp_data(). */
#pragma once

#include "proto/mad/mad.h"

enum {
	SMP_CLASS_VERSION = 1,
	SMP_DATA_OFFSET = 64,
	SMP_DATA_SIZE = 64,
};

enum smp_attribute {
	SMP_ATTRIBUTE_NOTICE = 0x0002,
	SMP_ATTRIBUTE_NODE_DESCRIPTION = 0x0010,
	SMP_ATTRIBUTE_NODE_INFO = 0x0011,
	SMP_ATTRIBUTE_SWITCH_INFO = 0x0012,
	SMP_ATTRIBUTE_GUID_INFO = 0x0014,
	SMP_ATTRIBUTE_PORT_INFO = 0x0015,
	SMP_ATTRIBUTE_PKEY_TABLE = 0x0016,
	SMP_ATTRIBUTE_SL_TO_VL = 0x0017,
	SMP_ATTRIBUTE_VL_ARBITRATION = 0x0018,
	SMP_ATTRIBUTE_LINEAR_FORWARDING = 0x0019,
	SMP_ATTRIBUTE_RANDOM_FORWARDING = 0x001a,
	SMP_ATTRIBUTE_MULTICAST_FORWARDING = 0x001b,
	SMP_ATTRIBUTE_SM_INFO = 0x0020,
	SMP_ATTRIBUTE_VENDOR_DIAG = 0x0030,
	SMP_ATTRIBUTE_LED_INFO = 0x0031,
	SMP_ATTRIBUTE_PORT_INFO_EXTENDED = 0x0033,
	SMP_ATTRIBUTE_PORT_GROUPS = 0xff21,
	SMP_ATTRIBUTE_ADAPTIVE_LID_MASK = 0xff22,
	SMP_ATTRIBUTE_MELLANOX_PORT_INFO = 0xff90,
};

#define SMP_FIELDS(X) X(SMP_M_KEY, 24, 0, 64, HEX)
DEFINE_LAYOUT(SMP, MAD_SIZE);

/* `smp` holds MAD_SIZE bytes. */
static inline struct bytes smp_data(const uint8_t *smp)
{
	return (struct bytes){ smp + SMP_DATA_OFFSET, SMP_DATA_SIZE };
}

static inline struct writable_bytes smp_writable_data(uint8_t *smp)
{
	return (struct writable_bytes){ smp + SMP_DATA_OFFSET, SMP_DATA_SIZE };
}
