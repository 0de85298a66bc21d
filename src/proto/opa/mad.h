/* proto/opa/mad.h: Omni-Path's management datagrams, which have the common header of mad.h and
 * are as long as their contents. An SMP keeps InfiniBand's M_Key, direction, status, hop pointer
 * and hop count; a directed one has its route ahead of the data. */
#pragma once

#include "proto/ib/packet.h"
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

/* The attributes of Omni-Path's performance management. A response has a head,
 * then a record for each chosen port, and each record ends in a row for each chosen lane. */

enum opa_perf_attribute {
	OPA_PERF_PORT_STATUS = 0x0040,
	OPA_PERF_CLEAR_PORT_STATUS = 0x0041,
	OPA_PERF_DATA_COUNTERS = 0x0042,
	OPA_PERF_ERROR_COUNTERS = 0x0043,
	OPA_PERF_ERROR_INFO = 0x0044,
};

enum opa_perf_status {
	OPA_PERF_STATUS_TOO_LARGE = 0x0100,
	OPA_PERF_STATUS_WRONG_PORT_COUNT = 0x0200,
};

enum {
	OPA_CLASS_PORT_INFO_SIZE = 80,
	OPA_PERF_PORT_COUNT_SHIFT = 24, /* in the attribute modifier */
	OPA_PERF_ERROR_INFO_SIZE = 72,
	OPA_LINK_QUALITY_EXCELLENT = 5,
	/* A resolution other than 0 drops this many more bits from the summary of errors. */
	OPA_INTEGRITY_RESOLUTION_BASE = 8,
	OPA_RECOVERY_RESOLUTION_BASE = 2,
};

/* In the order of every record, and of the bits that clear them, from the top one down. */
enum opa_counter {
	OPA_XMIT_DATA,
	OPA_RCV_DATA,
	OPA_XMIT_PACKETS,
	OPA_RCV_PACKETS,
	OPA_MULTICAST_XMIT_PACKETS,
	OPA_MULTICAST_RCV_PACKETS,
	OPA_XMIT_WAIT,
	OPA_CONGESTION_DISCARDS,
	OPA_RCV_FECN,
	OPA_RCV_BECN,
	OPA_XMIT_TIME_CONGESTED,
	OPA_XMIT_WASTED_BANDWIDTH,
	OPA_XMIT_WAIT_DATA,
	OPA_RCV_BUBBLE,
	OPA_MARK_FECN,
	OPA_RCV_CONSTRAINT_ERRORS,
	OPA_RCV_SWITCH_RELAY_ERRORS,
	OPA_XMIT_DISCARDS,
	OPA_XMIT_CONSTRAINT_ERRORS,
	OPA_RCV_REMOTE_PHYSICAL_ERRORS,
	OPA_LINK_INTEGRITY_ERRORS,
	OPA_RCV_ERRORS,
	OPA_BUFFER_OVERRUNS,
	OPA_CONFIGURATION_ERRORS,
	OPA_LINK_RECOVERIES,
	OPA_LINK_DOWNED,
	OPA_UNCORRECTABLE_ERRORS,
	OPA_COUNTERS,
	OPA_FIRST_ERROR = OPA_RCV_CONSTRAINT_ERRORS,
};

static inline uint32_t opa_counter_bits(enum opa_counter counter)
{
	if (counter == OPA_UNCORRECTABLE_ERRORS)
		return 8;
	return counter == OPA_LINK_RECOVERIES || counter == OPA_LINK_DOWNED ? 32 : 64;
}

/* The head of PortStatus. */
#define OPA_PERF_ONE_FIELDS(X)                                                                     \
	X(OPA_PERF_ONE_PORT, 0, 0, 8, DECIMAL)                                                     \
	X(OPA_PERF_ONE_LANES, 4, 0, 32, HEX)
DEFINE_LAYOUT(OPA_PERF_ONE, 8);

/* The head of the others. Port 0 is the last bit. SELECT chooses lanes, or what to clear. */
#define OPA_PERF_MANY_FIELDS(X)                                                                    \
	X(OPA_PERF_MANY_PORTS, 0, 0, 256, BYTES)                                                   \
	X(OPA_PERF_MANY_SELECT, 32, 0, 32, HEX)                                                    \
	X(OPA_PERF_MANY_INTEGRITY_RESOLUTION, 39, 0, 4, DECIMAL)                                   \
	X(OPA_PERF_MANY_RECOVERY_RESOLUTION, 39, 4, 4, DECIMAL)
DEFINE_LAYOUT(OPA_PERF_MANY, 40);
