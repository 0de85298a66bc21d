/* core/counters.h: what each port has carried, and what went wrong there.
 * Posters count in their own queue pair, and device_update_counters moves that to the port.
 * Whatever the service carries itself, it adds to the port at once. A switch's port can have the
 * same structure. */
#pragma once

#include "datapath/traffic.h"

struct device;
struct path;
struct qp_record;
struct registry;
struct trail;

/* Those of PortCounters and PortCountersExtended (16.1.3.5, 16.1.4.11). */
enum port_counter {
	COUNTER_XMIT_BYTES,
	COUNTER_RCV_BYTES,
	COUNTER_XMIT_PACKETS,
	COUNTER_RCV_PACKETS,
	COUNTER_UNICAST_XMIT_PACKETS,
	COUNTER_UNICAST_RCV_PACKETS,
	COUNTER_MULTICAST_XMIT_PACKETS,
	COUNTER_MULTICAST_RCV_PACKETS,
	COUNTER_SYMBOL_ERRORS,
	COUNTER_LINK_RECOVERIES,
	COUNTER_LINK_DOWNED,
	COUNTER_RCV_ERRORS,
	COUNTER_RCV_REMOTE_PHYSICAL_ERRORS,
	COUNTER_RCV_SWITCH_RELAY_ERRORS,
	COUNTER_XMIT_DISCARDS,
	COUNTER_XMIT_CONSTRAINT_ERRORS,
	COUNTER_RCV_CONSTRAINT_ERRORS,
	COUNTER_LINK_INTEGRITY_ERRORS,
	COUNTER_BUFFER_OVERRUNS,
	COUNTER_VL15_DROPPED,
	COUNTER_XMIT_WAIT,
	COUNTER_QP1_DROPPED,
	PORT_COUNTERS
};

/* Omni-Path's congestion marks. */
enum mark_counter {
	MARK_FECN_SET,
	MARK_FECN_RECEIVED,
	MARK_BECN_RECEIVED,
	MARK_COUNTERS
};

/* Bytes run from the link header to the ICRC. Narrower counters and units are the reader's job. */
struct port_counters {
	uint64_t values[PORT_COUNTERS];
	uint64_t marks[MARK_COUNTERS];
	bool has_carried_data; /* management datagrams reach every port, so they do not count */
};

/* Readers give data in words of four bytes. */
static inline uint64_t port_counter_unit(enum port_counter counter)
{
	return counter == COUNTER_XMIT_BYTES || counter == COUNTER_RCV_BYTES ? 4 : 1;
}

enum cast {
	UNICAST,
	MULTICAST,
	MANAGEMENT, /* unicast, to QP0 or QP1 */
};

void port_count_sent(struct port_counters *counters, struct traffic traffic, enum cast cast);
void port_count_received(struct port_counters *counters, struct traffic traffic, enum cast cast);

/* Ports count from 1. To read it, call device_update_counters first. */
struct port_counters *device_port_counters(const struct device *device, uint8_t port);

/* Never waits, and visits only the queue pairs that were active since the call before last. */
void device_update_counters(const struct device *device);
/* The same for one queue pair. It must come before a change of its port or its path. */
void qp_update_counters(struct qp_record *record);
/* For all devices, since any of them may have sent through a switch. */
void registry_update_counters(const struct registry *registry);

/* Counts what has gone along the path's old trail, and takes over the new one, which may be NULL.
 */
void path_set_trail(const struct device *device, const struct path *path, struct trail *trail);
