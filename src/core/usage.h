/* core/usage.h: what each queue pair has carried on both paths, also once it has ended. */
#pragma once

#include "datapath/traffic.h"
#include "proto/ib/codec.h"

#define ENDED_QPS_KEPT 1024

struct device;
struct qp_record;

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
