/* providers/hns/hns.h: the entries of a HIP09's rings. All fields are little-endian. */
#pragma once

#include "datapath/queue.h"

#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are read as they lie");

enum {
	HNS_PAGE_BYTES = 4096,
	HNS_RC_SEGMENTS = 2, /* in the request itself; a datagram has none there */
	HNS_RC_INLINE_BYTES = 32,
	HNS_UD_INLINE_BYTES = 8,
	HNS_CQ_INDEX_MASK = 0xffffff,
};

enum hns_send_opcode {
	HNS_SEND,
	HNS_SEND_INV,
	HNS_SEND_IMM,
	HNS_WRITE,
	HNS_WRITE_IMM,
	HNS_READ,
	HNS_COMPARE_SWAP,
	HNS_FETCH_ADD,
	HNS_LOCAL_INV = 11,
	HNS_BIND,
	HNS_OPCODES = 32,
};

struct hns_segment {
	uint32_t length, key;
	uint64_t address;
};

struct hns_connected {
	uint32_t rkey;
	uint32_t iova_low, iova_high;
	union {
		uint8_t data[HNS_RC_INLINE_BYTES]; /* or two segments */
		struct {
			uint32_t : 2, atomic : 1, read : 1, write : 1;
		} rights;
	};
};

struct hns_datagram {
	uint32_t inline_end : 16, source_port : 16;
	uint32_t qkey;
	uint32_t qpn : 24, : 8;
	uint32_t vlan : 16, hop_limit : 8, traffic_class : 8;
	uint32_t flow_label : 20, service_level : 4, : 8;
	uint8_t mac[6];
	uint8_t sgid_index, smac_index;
	uint8_t dgid[16];
};

struct hns_request {
	uint32_t opcode : 5, : 2, owner : 1, signaled : 1, fence : 1, : 1, solicited : 1,
		is_inline : 1, : 19;
	uint32_t length;
	uint32_t immediate; /* or the key to invalidate or to bind */
	union {
		struct {
			uint32_t srqn : 24, segment_count : 8;
		};
		uint32_t window_length;
	};
	uint32_t first_extended : 24, : 7, inline_is_extended : 1;
	union {
		struct hns_connected connected;
		struct hns_datagram datagram;
	};
};

/* In a ring of 64-byte entries, the second half of each is reserved. */
struct hns_completion {
	uint32_t opcode : 5, : 1, is_receive : 1, owner : 1, status : 8, request_index : 16;
	uint32_t immediate; /* or the invalidated key */
	uint32_t srqn : 24, : 8;
	uint32_t qpn : 24, vendor_status : 8;
	uint32_t length;
	uint32_t source_mac_and_vlan[2];
	uint32_t source_qpn : 24, service_level : 3, port : 3, has_grh : 1, : 1;
};

_Static_assert(sizeof(struct hns_request) == 64 && sizeof(struct hns_completion) == 32,
	       "the sizes that the provider uses");

/* What the provider says of the one buffer that holds a queue pair's rings. */
struct hns_qp_buffer {
	uint64_t address, send_doorbell, recv_doorbell;
	uint32_t process;
	bool is_datagram;
	bool sized_for_inline; /* the context was granted HNS_ROCE_RSP_EXSGE_FLAGS */
};

/* Finds the rings as the provider laid them out for `cap`, and sets `cap` to what they hold.
 * That may be less inline data than was asked for. */
void hns_place_qp(const struct hns_qp_buffer *buffer, struct ibv_qp_cap *cap,
		  struct ring_place *send, struct ring_place *recv);
