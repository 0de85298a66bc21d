/* proto/opa/mad.h: Omni-Path's management datagrams, which have the common header of mad.h and
 * are as long as their contents. An SMP keeps InfiniBand's M_Key, direction, status, hop pointer
 * and hop count; a directed one has its route ahead of the data. */
#pragma once

#include "proto/mad/mad.h"

enum {
	MAD_BASE_VERSION_OPA = 0x80,
	OPA_CLASS_VERSION = 0x80,
	OPA_MAD_SIZE = 2048, /* at most */
	OPA_SMP_LID_DATA_OFFSET = 32,
	OPA_SMP_DIRECTED_DATA_OFFSET = 176,
	OPA_SMP_DIRECTED_DATA_SIZE = OPA_MAD_SIZE - OPA_SMP_DIRECTED_DATA_OFFSET,
	OPA_PKEY_FULL_MANAGEMENT = 0xffff,
	OPA_PKEY_LIMITED_MANAGEMENT = 0x7fff,
};

#define OPA_DIRECTED_PERMISSIVE_LID UINT32_C(0xffffffff)

#define OPA_DIRECTED_FIELDS(X)                                                                     \
	X(OPA_DIRECTED_SLID, 32, 0, 32, DECIMAL)                                                   \
	X(OPA_DIRECTED_DLID, 36, 0, 32, DECIMAL)                                                   \
	X(OPA_DIRECTED_INITIAL_PATH, 40, 0, 512, BYTES)                                            \
	X(OPA_DIRECTED_RETURN_PATH, 104, 0, 512, BYTES)
DEFINE_LAYOUT(OPA_DIRECTED, OPA_SMP_DIRECTED_DATA_OFFSET);

static inline bool mad_is_opa(struct bytes mad)
{
	return field_get(mad, MAD_BASE_VERSION) == MAD_BASE_VERSION_OPA;
}

/* The most that one datagram of this one's base version holds. */
static inline uint32_t mad_size_limit(struct bytes mad)
{
	return mad_is_opa(mad) ? OPA_MAD_SIZE : MAD_SIZE;
}

static inline uint32_t opa_smp_data_offset(struct bytes smp)
{
	return field_get(smp, MAD_CLASS) == MAD_CLASS_SUBNET_DIRECTED ? OPA_SMP_DIRECTED_DATA_OFFSET
								      : OPA_SMP_LID_DATA_OFFSET;
}

/* As much as was sent, which for a Get is often nothing. */
static inline struct bytes opa_smp_data(struct bytes smp)
{
	return bytes_after(smp, opa_smp_data_offset(smp));
}

/* `smp` holds OPA_MAD_SIZE bytes, and has its class. */
static inline struct writable_bytes opa_smp_writable_data(uint8_t *smp)
{
	const uint32_t offset = opa_smp_data_offset((struct bytes){ smp, OPA_MAD_SIZE });

	return (struct writable_bytes){ smp + offset, OPA_MAD_SIZE - offset };
}
