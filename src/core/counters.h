/* core/counters.h: what each port has carried, and what went wrong there.
 * Posters count in their own queue pair, and device_update_counters moves that to the port.
 * Whatever the service carries itself, it adds to the port at once. A switch's port can have the
 * same structure. */
#pragma once

#include "datapath/qp.h"
#include "datapath/traffic.h"
#include "proto/ib/codec.h"

struct device;
struct qp_record;
struct registry;

/* A trail is the ports that a path's direct traffic passes on its way.
 * It is laid with each route and lasts until the next, so traffic is counted where it went,
 * however late that happens and whatever has become of the switches' tables.
 * The fabric makes it, as the start of one block for free(). */
struct trail {
	void (*count)(const struct trail *trail, struct traffic traffic);
};

/* `trail` may be NULL. */
static inline void trail_count(const struct trail *trail, struct traffic traffic)
{
	if (trail && traffic.packets)
		trail->count(trail, traffic);
}

/* What each queue pair has carried on both paths, also once it has ended. */

#define ENDED_QPS_KEPT 1024

/* Bytes are those that a port counts. */
struct usage {
	struct traffic sent, received;
	uint64_t errors, retransmissions;
};

/* The port and the peer are the last that it had, so they outlast a reset or a lost route. */
struct qp_summary {
	struct usage usage;
	const struct device *device;
	const struct device *peer; /* NULL if unknown, or outside the fabric */
	uint32_t qpn, peer_qpn;
	int32_t pid;
	enum ibv_qp_type type;
	enum ibv_qp_state state;
	uint8_t port;
	double ended_s; /* since the epoch; 0 while it lives */
};

/* A ring of the last queue pairs to end that had counted anything. */
struct ended_qps {
	uint64_t count; /* ever */
	struct qp_summary kept[ENDED_QPS_KEPT];
};

static inline uint64_t usage_bytes(const struct usage *usage)
{
	return usage->sent.bytes + usage->received.bytes;
}

static inline bool usage_is_empty(const struct usage *usage)
{
	return !usage_bytes(usage) && !usage->errors && !usage->retransmissions;
}

static inline struct traffic packet_traffic(const struct packet *packet)
{
	const uint32_t headers = (framing_is_roce(packet->network.framing) ? ETHERNET_BYTES : 0U) +
				 network_wire_bytes(&packet->network);

	return (struct traffic){ 1, headers + packet_transport_bytes(packet) };
}

static inline void traffic_add_packets(struct traffic *traffic, const struct packet *packets,
				       uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		traffic_add(traffic, 1, packet_traffic(&packets[i]).bytes);
}

void usage_add(struct usage *sum, const struct usage *part);

/* Brings the record's summary up to date, but for traffic, which qp_update_counters adds. */
void qp_summarize(struct qp_record *record);
/* Keeps the summary of a queue pair that is being destroyed. */
void qp_note_end(struct qp_record *record);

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

/* The congestion marks of InfiniBand and Omni-Path. */
enum mark_counter {
	MARK_FECN_SET,
	MARK_FECN_RECEIVED,
	MARK_BECN_RECEIVED,
	MARK_COUNTERS
};

/* What an Ethernet port has done about congestion. */
enum buffer_counter {
	BUFFER_PAUSES_SENT, /* frames that resume do not count */
	BUFFER_PAUSES_RECEIVED,
	BUFFER_ECN_MARKS,
	BUFFER_PFC_STORMS,
	BUFFER_COUNTERS
};

/* Those of PortRcvErrorDetails and PortXmitDiscardDetails, in their order (16.1.4.1, 16.1.4.2). */
enum error_cause {
	CAUSE_OTHER,
	CAUSE_LOCAL_PHYSICAL,
	CAUSE_MALFORMED,
	CAUSE_BUFFER_OVERRUN,
	CAUSE_DLID_MAPPING,
	CAUSE_VL_MAPPING,
	CAUSE_LOOPING,
	CAUSE_INACTIVE,
	CAUSE_NEIGHBOR_MTU,
	CAUSE_SWITCH_LIFETIME,
	CAUSE_HOQ_LIFETIME,
	CAUSE_LANE_ERROR, /* of PortExtendedSpeedsCounters */
	ERROR_CAUSES
};

/* Bytes run from the link header to the ICRC. Narrower counters and units are the reader's job. */
struct port_counters {
	uint64_t values[PORT_COUNTERS];
	uint64_t marks[MARK_COUNTERS];
	uint64_t buffer[BUFFER_COUNTERS];
	uint16_t causes[ERROR_CAUSES]; /* they stick at their highest value */
	bool has_carried_data; /* management datagrams reach every port, so they do not count */
};

static inline void port_count_error(struct port_counters *counters, enum port_counter counter,
				    enum error_cause cause, uint64_t amount)
{
	counters->values[counter] += amount;
	counters->causes[cause] = (uint16_t)MIN(counters->causes[cause] + amount, UINT16_MAX);
}

/* Readers give data in words of four bytes. */
static inline uint64_t port_counter_unit(enum port_counter counter)
{
	return counter == COUNTER_XMIT_BYTES || counter == COUNTER_RCV_BYTES ? 4 : 1;
}

/* A port's counter under the kernel's name and in its unit. */
struct named_counter {
	const char *name;
	enum {
		READ_COUNTER,
		READ_WORDS, /* a counter of bytes, in fours */
		READ_HW_COUNTER,
		READ_ZERO, /* what it counts never happens in a fabric */
	} how;
	uint32_t index;
	uint8_t bits; /* it sticks at the most that they hold; 0 for all 64 */
};

struct counter_set {
	const struct named_counter *counters;
	uint32_t count;
};

enum cast {
	UNICAST,
	MULTICAST,
	MANAGEMENT, /* unicast, to QP0 or QP1 */
};

static inline enum cast roce_packet_cast(const struct packet *packet)
{
	return gid_is_multicast(&packet->network.dgid) ? MULTICAST : UNICAST;
}

void port_count_sent(struct port_counters *counters, struct traffic traffic, enum cast cast);
void port_count_received(struct port_counters *counters, struct traffic traffic, enum cast cast);

/* Ports count from 1. To read it, call device_update_counters first. */
struct port_counters *device_port_counters(const struct device *device, uint8_t port);

/* Never waits, and visits only the queue pairs that were active since the call before last. */
void device_update_counters(const struct device *device);
/* Updates the counters from one queue pair. That must come before a change of its port or its path.
 */
void qp_update_counters(struct qp_record *record);
/* Updates the counters of all devices, since any of them may have sent through a switch. */
void registry_update_counters(const struct registry *registry);

/* Counts what has gone along the path's old trail, and takes over the new one, which may be NULL.
 */
void path_set_trail(const struct device *device, const struct path *path, struct trail *trail);

/* Who sent a packet. */
struct packet_source {
	uint32_t lid, qpn;
	uint8_t sl;
};

/* Counts a packet whose key `qp` has refused, and tells the port's subnet agent. */
void violation_record(struct view *view, const struct qp *qp, enum packet_key kind, uint32_t key,
		      struct packet_source source);
