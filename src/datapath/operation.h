/* datapath/operation.h: what each kind of work request is, and the transport's time tables. */
#pragma once

#include "datapath/request.h"
#include "datapath/traffic.h"
#include "proto/ib/opcode.h"

enum service_bits {
	ON_RC = 1 << 0,
	ON_UC = 1 << 1,
	ON_UD = 1 << 2,
};

static inline enum service_bits service_of(enum ibv_qp_type type)
{
	return type == IBV_QPT_RC ? ON_RC : type == IBV_QPT_UC ? ON_UC : ON_UD;
}

struct operation_rules {
	uint8_t services;	/* enum service_bits */
	bool local;		/* nothing is sent */
	bool rd_atomic;		/* the answer carries data, for the request's scatter list */
	bool eight_bytes;	/* exactly, and aligned */
	bool takes_receive;	/* it completes a receive at the responder */
	uint32_t remote_access; /* what its R_Key and the responder must allow */
	uint8_t header_bytes;	/* of the extended headers of its request, on a connection */
};

extern const struct operation_rules operation_rules[OPERATIONS];

/* Of one packet of a request. Fault rules know a request by that of a message of one packet. */
uint8_t operation_opcode(enum opcode_transport transport, enum operation operation, bool first,
			 bool last);

#define RNR_RETRY_FOREVER 7

/* The wait that an RNR NAK's 5-bit code asks for. */
uint64_t rnr_delay_ns(uint8_t code);
/* The local ACK time-out; TIME_NEVER for code 0. */
uint64_t ack_timeout_ns(uint8_t code);

static inline uint32_t packet_count(uint32_t length, enum ibv_mtu mtu)
{
	return length ? ((length - 1) >> (7 + mtu)) + 1 : 1;
}
