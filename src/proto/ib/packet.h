/* proto/ib/packet.h: one packet with its headers decoded, as the transport and the fabric pass it.
 * Numbers are in host order. Which extended headers count depends on the opcode. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

#define ROCE_UDP_PORT 4791

/* What comes before the base transport header. */
enum framing {
	FRAMING_ROCE_IPV4, /* the GIDs are IPv4-mapped */
	FRAMING_ROCE_IPV6,
	FRAMING_IB_LOCAL, /* an LRH alone */
	FRAMING_IB_GLOBAL,
};

/* What Omni-Path puts in place of the LRH of either InfiniBand framing. */
enum opa_header {
	OPA_HEADER_NONE,
	OPA_HEADER_8B,
	OPA_HEADER_9B,
	OPA_HEADER_10B,
	OPA_HEADER_16B,
};

struct network_header {
	enum framing framing;
	union ibv_gid sgid, dgid;
	uint32_t flow_label;
	uint8_t traffic_class, hop_limit;
	uint16_t udp_source_port, ip_identification; /* RoCE */
	uint16_t udp_checksum;			     /* RoCE; 0 is none */
	uint16_t plain_port;			     /* a plain datagram's destination, else 0 */
	bool ip_may_fragment;			     /* against RoCE's rules */
	uint16_t plane;				     /* RoCE, inside a fabric: see gid_plane */
	uint32_t slid, dlid;			     /* InfiniBand */
	uint8_t sl, vl;
	/* Omni-Path. Only 9B carries the SL; 10B has 8 bits of entropy, and 16B all and the age. */
	enum opa_header opa_header;
	uint8_t sc, routing_control, age;
	uint16_t entropy;
};

struct packet {
	struct network_header network;
	/* BTH. The pad count follows from `payload_bytes`. */
	uint8_t opcode;
	bool solicited, migrated, ack_request, fecn, becn;
	uint16_t pkey;
	uint32_t dest_qpn, psn;
	/* RDETH */
	uint32_t ee_context;
	/* FETH */
	uint8_t flush_selectivity, flush_placement;
	/* DETH */
	uint32_t qkey, source_qpn;
	/* XRCETH */
	uint32_t xrc_srq;
	/* RETH and AtomicETH */
	uint64_t iova;
	uint32_t rkey, dma_length;
	uint64_t swap_add, compare;
	/* AETH and AtomicAckETH */
	uint8_t syndrome;
	uint32_t msn;
	uint64_t original;
	/* ImmDt or IETH */
	uint32_t immediate;
	/* Damaged on its way: it is encoded with a wrong bit, in its payload or else in its ICRC.
	 */
	bool corrupted;
	/* On a subnet: the index of the port that sent it, and where it came into the last node. */
	uint8_t entry_port;
	uint32_t origin;
	/* Borrowed for the call that passes the packet. */
	const uint8_t *payload;
	uint32_t payload_bytes;
};

/* A UDP datagram over IPv4 that is all payload, with no transport header and no ICRC. */
static inline bool packet_is_plain(const struct packet *packet)
{
	return packet->network.plain_port;
}
