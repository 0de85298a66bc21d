/* cli/decode/flows.h: follows the PSNs of what each queue pair is sent, and counts. */
#pragma once

#include "cli/decode/dissect.h"
#include "cli/decode/sequence.h"
#include "proto/ib/opcode.h"

#define FLOWS_MAX (UINT32_C(1) << 20)

enum flow_count {
	FLOW_PACKETS,
	FLOW_BYTES,
	FLOW_MESSAGES,
	FLOW_RETRANSMISSIONS,
	FLOW_ACKS,
	FLOW_NAKS,
	FLOW_RNR_NAKS,
	FLOW_GAPS,
	FLOW_COUNTS,
};

/* Has no padding, so that it compares as bytes. */
struct flow_key {
	union ibv_gid source_gid, destination_gid;
	uint32_t source_lid, destination_lid;
	uint32_t number, transport; /* a QPN, and an enum opcode_transport */
};

/* The packets from one address to one queue pair. */
struct flow {
	struct flow_key key;
	struct flow *next; /* in the order of their first packets */
	struct address source, destination;
	const char *opcode_name; /* of its first packet */
	uint64_t counts[FLOW_COUNTS];

	struct sequence requests, responses;
	uint32_t mtu; /* 0 until a packet shows it */
	/* The highest request, if it is a read that came before the MTU was known. */
	int64_t read_start;
	uint32_t read_bytes;
	bool hides_more; /* the snap length has hidden whole packets, so a jump is no gap */
};

/* Begins zeroed. */
struct flows {
	struct flow *first, *last;
	void *by_key; /* tsearch trees */
	void *notes;
	uint32_t count, notes_taken;
};

/* Returns 0, -ENOMEM, or -E2BIG past FLOWS_MAX. `remark` becomes "gap", "retransmission" or NULL.
 */
int flows_add(struct flows *flows, const struct dissection *dissection, const char **remark);
void flows_release(struct flows *flows);
