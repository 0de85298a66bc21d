/* datapath/request.h: work requests in one form, whatever the adapter's queue format; the rules of
 * each operation and each type of service; and the room in which a request is executed. */
#pragma once

#include "datapath/key.h"
#include "datapath/limits.h"
#include "datapath/path.h"
#include "datapath/traffic.h"
#include "proto/ib/opcode.h"

#include <assert.h>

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
	OP_MASKED_COMPARE_SWAP,
	OP_MASKED_FETCH_ADD,
	OP_ATOMIC_WRITE,
	OP_BIND,
	OP_LOCAL_INV,
	OP_NOP, /* it only completes, once those before it have */
	OPERATIONS,
};

/* What the responder is asked to do. */
struct remote_operation {
	enum operation operation;
	bool solicited;
	bool is_short;	    /* a masked atomic on 4 bytes, whose result is big-endian */
	uint32_t immediate; /* in network order; or the key to invalidate, in host order */
	uint32_t rkey;
	uint32_t xrc_srq; /* on XRC: the number of the SRQ that it is for */
	uint64_t iova;
	uint64_t compare, operand;
	/* Only masked atomics have these. No carry of an addition leaves a bit of `compare_mask`.
	 */
	uint64_t swap_mask, compare_mask;
};

/* The size of an atomic's word. */
static inline uint32_t word_bytes(const struct remote_operation *remote)
{
	return remote->is_short ? sizeof(uint32_t) : sizeof(uint64_t);
}

/* These two read and write a big-endian word of that size. */
static inline uint64_t word_load(const void *from, uint32_t bytes)
{
	uint64_t word = 0;

	memcpy(&word, from, bytes);
	return be64toh(word) >> (64 - 8 * bytes);
}

static inline void word_store(void *to, uint64_t value, uint32_t bytes)
{
	const uint64_t word = htobe64(value << (64 - 8 * bytes));

	memcpy(to, &word, bytes);
}

struct send_request {
	uint64_t wr_id;
	uint64_t entry_id; /* what its format gave as the wr_id, and gets back in the completion */
	uint64_t length;   /* of all the data; it may be more than a message can hold */
	bool signaled, fence, is_inline;
	uint8_t slots; /* of its ring; the format may raise it from 1 */
	/* Inline bytes that go before those of the list; the format may raise them from 0. They lie
	 * at the end of `inline_data`, behind the list. */
	uint16_t prefix_bytes;
	struct remote_operation remote;
	union {
		struct {
			uint32_t ah, qpn, qkey;
			uint64_t access_key;	      /* of a DC target */
			struct address_vector vector; /* with AH_IN_REQUEST */
		} datagram;
		struct mw_bind bind;
	};
	union {
		struct ibv_sge sges[HCA_MAX_SGE];
		uint8_t inline_data[HCA_INLINE_ROOM];
	};
};

/* How much of a request that is not inline comes from its list. */
static inline uint64_t request_listed_bytes(const struct send_request *request)
{
	return request->length - request->prefix_bytes;
}

struct recv_request {
	uint64_t wr_id, entry_id; /* as in a send */
	uint64_t length;
	uint32_t sge_count;
	shm_ref srq; /* the queue that it was claimed from */
	bool malformed;
	bool lacks_wr_id;   /* its index in the ring stands in for it */
	uint16_t next_slot; /* in a linked ring */
	struct ibv_sge sges[HCA_MAX_SGE];
};

enum service_bits {
	ON_RC = 1 << 0,
	ON_UC = 1 << 1,
	ON_UD = 1 << 2,
};

/* Where a queue pair takes its receives from. */
enum __attribute__((packed)) receive_source {
	RECEIVES_NONE,
	RECEIVES_ATTACHED, /* its own queue, or the SRQ that it was made with */
	RECEIVES_NAMED,	   /* the SRQ that each request names, whose PD and CQ then apply */
};

/* All that sets one type of queue pair apart from the others. */
struct service_type {
	uint8_t transport;  /* enum opcode_transport */
	uint8_t operations; /* its one of enum service_bits, which also chooses its attributes */
	uint8_t peer;	    /* the enum ibv_qp_type that takes its requests */
	bool is_reliable;
	bool is_connected; /* its messages are a sequence of packets to one peer */
	bool sends;
	bool names_srq;	    /* its requests carry an XRCETH */
	bool names_address; /* each request says where it goes */
	bool is_dynamic;    /* its connections come and go: see datapath/dc.h */
	enum receive_source receives;
};

/* Verbs call both ends of DC IBV_QPT_DRIVER, so they get numbers that verbs do not use. */
#define QPT_DCI ((enum ibv_qp_type)(IBV_QPT_XRC_RECV + 1))
#define QPT_DCT ((enum ibv_qp_type)(IBV_QPT_XRC_RECV + 2))

/* The rows, by enum ibv_qp_type. A queue pair holds a copy of its own. */
extern const struct service_type service_types[QPT_DCT + 1];

struct operation_rules {
	uint8_t services;	/* enum service_bits */
	bool local;		/* nothing is sent */
	bool rd_atomic;		/* the response carries data, for the request's scatter list */
	bool one_word;		/* exactly, and aligned */
	bool is_masked;		/* the masks travel as its payload */
	bool takes_receive;	/* it completes a receive at the responder */
	uint32_t remote_access; /* what its R_Key and the responder must allow */
	uint8_t header_bytes;	/* of the extended headers of its request, on a connection */
};

extern const struct operation_rules operation_rules[OPERATIONS];

/* Returns the opcode of one packet of a request. Fault rules know a request by that of a message of
 * one packet. */
uint8_t operation_opcode(enum opcode_transport transport, enum operation operation, bool first,
			 bool last);

/* These two convert between a masked atomic and its packet's payload, of two words. */
void masks_encode(const struct remote_operation *remote, uint8_t *payload);
void masks_decode(struct remote_operation *remote, const uint8_t *payload);

#define RNR_RETRY_FOREVER 7

/* The wait that an RNR NAK's 5-bit code asks for. */
uint64_t rnr_delay_ns(uint8_t code);
/* The local ACK time-out; TIME_NEVER for code 0. */
uint64_t ack_timeout_ns(uint8_t code);

static inline uint32_t packet_count(uint32_t length, enum ibv_mtu mtu)
{
	return length ? ((length - 1) >> (7 + mtu)) + 1 : 1;
}

/* The large variables of a work request. They lie in the executor's journal, because
 * a program may post from a very small stack. */

#define SEND_ENTRY_MAX_BYTES 1024
#define BATCH_PIECES (JOURNAL_CALL_PIECES - 1) /* one is for the guard page */

/* Pieces to be copied in order, between our memory and that of one other process. */
struct remote_batch {
	uint32_t process;
	uint32_t count;
	bool writing;
	bool on_demand; /* some of the other's pages are not pinned */
	struct iovec local[BATCH_PIECES];
	uint64_t remote[BATCH_PIECES];
};

#define LIST_WRITES (BATCH_PIECES / 2) /* a write's tail is a piece of its own */
#define LIST_INLINE_BYTES 2048

/* The writes that share a system call. */
struct list_room {
	struct list_end {
		uint32_t bytes, index; /* of the list and in the ring, behind each write */
	} ends[LIST_WRITES];
	struct send_request request; /* one of those behind the head */
	uint8_t inline_data[LIST_INLINE_BYTES];
};

#define FRAME_ROOM 4160 /* the largest MTU, under Ethernet, IPv4 and UDP */
#define CARRY_ROOM_BYTES 1024

struct scratch {
	struct send_request request;
	struct spans data;   /* the requester's */
	struct spans target; /* the responder's */
	struct remote_batch batch;
	union {
		struct recv_request receive;		  /* while it is being claimed */
		struct iovec remote[JOURNAL_CALL_PIECES]; /* for one system call */
	};
	union {
		struct {
			uint8_t entry[SEND_ENTRY_MAX_BYTES]; /* of a work queue, while its format
								reads it */
			union {
				struct list_room list;
				uint64_t carriage[CARRY_ROOM_BYTES /
						  sizeof(uint64_t)]; /* see datapath/carry.c */
			};
		};
		uint8_t frame[FRAME_ROOM]; /* of an adapter for plain frames */
	};
};

static_assert(sizeof(struct scratch) <= JOURNAL_SCRATCH_BYTES, "it lies in the slot");

static inline struct scratch *journal_scratch(struct journal *journal)
{
	return (struct scratch *)journal->scratch;
}
