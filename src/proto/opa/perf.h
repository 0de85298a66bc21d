/* proto/opa/perf.h: the attributes of Omni-Path's performance management. A response has a head,
 * then a record for each chosen port, and each record ends in a row for each chosen lane. */
#pragma once

#include "proto/ib/sizes.h"
#include "proto/opa/mad.h"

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
