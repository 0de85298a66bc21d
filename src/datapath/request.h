/* datapath/request.h: work requests in one form, whatever the adapter's queue format. */
#pragma once

#include "core/mw.h"
#include "datapath/address_vector.h"
#include "datapath/limits.h"

enum operation {
	OP_INVALID, /* an opcode or a list that the adapter cannot read */
	OP_SEND,
	OP_SEND_IMM,
	OP_SEND_INV,
	OP_WRITE,
	OP_WRITE_IMM,
	OP_READ,
	OP_COMPARE_SWAP,
	OP_FETCH_ADD,
	OP_ATOMIC_WRITE,
	OP_BIND,
	OP_LOCAL_INV,
	OPERATIONS,
};

/* What the responder is asked to do. */
struct remote_operation {
	enum operation operation;
	bool solicited;
	uint32_t immediate; /* in network order; or the key to invalidate, in host order */
	uint32_t rkey;
	uint32_t xrc_srq; /* on XRC: the number of the SRQ that it is for */
	uint64_t iova;
	uint64_t compare, operand;
};

struct send_request {
	uint64_t wr_id;
	uint64_t length; /* of all the data; it may be more than a message can hold */
	bool signaled, fence, is_inline;
	struct remote_operation remote;
	union {
		struct {
			uint32_t ah, qpn, qkey;
			struct address_vector vector; /* with AH_IN_REQUEST */
		} datagram;
		struct mw_bind bind;
	};
	union {
		struct ibv_sge sges[HCA_MAX_SGE];
		uint8_t inline_data[HCA_MAX_INLINE];
	};
};

struct recv_request {
	uint64_t wr_id;
	uint64_t length;
	uint32_t sge_count;
	bool malformed;
	struct ibv_sge sges[HCA_MAX_SGE];
};
