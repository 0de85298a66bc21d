/* proto/opa/headers.h: the layouts of Omni-Path's headers, and of the tail that ends a packet.
 * The 8B, 10B and 16B headers bypass an adapter's InfiniBand engine. They are little-endian, and
 * their length is in flits, up to the end of the tail. */
#pragma once

#include "proto/field.h"
#include "proto/ib/packet.h"

enum opa_l2 {
	OPA_L2_8B,
	OPA_L2_10B,
	OPA_L2_16B,
	OPA_L2_9B,
};

enum opa_l4 {
	OPA_L4_MANAGEMENT = 0x08,
	OPA_L4_IB_LOCAL = 0x09,
	OPA_L4_IB_GLOBAL = 0x0a,
};

enum {
	OPA_LT_HEAD = 1,
	OPA_LT_TAIL = 1, /* of two bits */
	OPA_LOW_LID_BITS = 20,
};

#define OPA_SECOND_WORD(X, name)                                                                   \
	X(name##_DLID, 4, 0, 20, LITTLE_DECIMAL)                                                   \
	X(name##_SC, 6, 4, 5, LITTLE_DECIMAL)                                                      \
	X(name##_RC, 7, 1, 3, LITTLE_DECIMAL)                                                      \
	X(name##_FECN, 7, 4, 1, LITTLE_DECIMAL)                                                    \
	X(name##_L2, 7, 5, 2, LITTLE_DECIMAL)                                                      \
	X(name##_LT, 7, 7, 1, LITTLE_DECIMAL)

/* The LIDs, the second word and BECN lie at the same place in the next two. */
#define OPA_8B_FIELDS(X)                                                                           \
	X(OPA_8B_SLID, 0, 0, 20, LITTLE_DECIMAL)                                                   \
	X(OPA_8B_LENGTH, 2, 4, 7, LITTLE_DECIMAL)                                                  \
	X(OPA_8B_L4, 3, 3, 4, LITTLE_HEX)                                                          \
	X(OPA_8B_BECN, 3, 7, 1, LITTLE_DECIMAL)                                                    \
	OPA_SECOND_WORD(X, OPA_8B)
DEFINE_LAYOUT(OPA_8B, OPA_8B_BYTES);

#define OPA_LONG_WORDS(X, name)                                                                    \
	X(name##_SLID, 0, 0, 20, LITTLE_DECIMAL)                                                   \
	X(name##_LENGTH, 2, 4, 11, LITTLE_DECIMAL)                                                 \
	X(name##_BECN, 3, 7, 1, LITTLE_DECIMAL)                                                    \
	OPA_SECOND_WORD(X, name)

#define OPA_10B_FIELDS(X)                                                                          \
	OPA_LONG_WORDS(X, OPA_10B)                                                                 \
	X(OPA_10B_L4, 8, 0, 4, LITTLE_HEX)                                                         \
	X(OPA_10B_PKEY_INDEX, 8, 4, 4, LITTLE_DECIMAL)                                             \
	X(OPA_10B_ENTROPY, 9, 0, 8, LITTLE_HEX)
DEFINE_LAYOUT(OPA_10B, OPA_10B_BYTES);

#define OPA_16B_FIELDS(X)                                                                          \
	OPA_LONG_WORDS(X, OPA_16B)                                                                 \
	X(OPA_16B_L4, 8, 0, 8, LITTLE_HEX)                                                         \
	X(OPA_16B_SLID_TOP, 9, 0, 4, LITTLE_DECIMAL)                                               \
	X(OPA_16B_DLID_TOP, 9, 4, 4, LITTLE_DECIMAL)                                               \
	X(OPA_16B_PKEY, 10, 0, 16, LITTLE_HEX)                                                     \
	X(OPA_16B_ENTROPY, 12, 0, 16, LITTLE_HEX)                                                  \
	X(OPA_16B_AGE, 14, 0, 8, LITTLE_DECIMAL)
DEFINE_LAYOUT(OPA_16B, OPA_16B_BYTES);

/* The first of 9B's bytes, which neither a host nor a capture sees. */
#define OPA_9B_LINK_FIELDS(X)                                                                      \
	X(OPA_9B_LINK_LT, 0, 0, 1, DECIMAL)                                                        \
	X(OPA_9B_LINK_L2, 0, 1, 2, DECIMAL)                                                        \
	X(OPA_9B_LINK_SC_TOP, 0, 7, 1, DECIMAL)
DEFINE_LAYOUT(OPA_9B_LINK, OPA_9B_LINK_BYTES);

/* The other eight. The length is in words, from here to the end of the ICRC. */
#define OPA_9B_FIELDS(X)                                                                           \
	X(OPA_9B_SC, 0, 0, 4, DECIMAL)                                                             \
	X(OPA_9B_VERSION, 0, 4, 4, DECIMAL)                                                        \
	X(OPA_9B_SL, 1, 0, 4, DECIMAL)                                                             \
	X(OPA_9B_NEXT_HEADER, 1, 6, 2, DECIMAL)                                                    \
	X(OPA_9B_DLID, 2, 0, 16, DECIMAL)                                                          \
	X(OPA_9B_LENGTH, 4, 4, 12, DECIMAL)                                                        \
	X(OPA_9B_SLID, 6, 0, 16, DECIMAL)
DEFINE_LAYOUT(OPA_9B, LRH_BYTES);

#define BTH_16B_FIELDS(X)                                                                          \
	X(BTH_16B_OPCODE, 0, 0, 8, HEX)                                                            \
	X(BTH_16B_SOLICITED, 1, 0, 1, DECIMAL)                                                     \
	X(BTH_16B_PAD, 1, 1, 3, DECIMAL)                                                           \
	X(BTH_16B_VERSION, 1, 4, 4, DECIMAL)                                                       \
	X(BTH_16B_MIGRATED, 4, 0, 1, DECIMAL)                                                      \
	X(BTH_16B_DEST_QPN, 5, 0, 24, HEX)                                                         \
	X(BTH_16B_ACK_REQUEST, 8, 0, 1, DECIMAL)                                                   \
	X(BTH_16B_PSN, 8, 1, 31, DECIMAL)
DEFINE_LAYOUT(BTH_16B, BTH_BYTES);

/* In place of the BTH and the DETH of a management datagram. */
#define OPA_FM_FIELDS(X)                                                                           \
	X(OPA_FM_DEST_QPN, 1, 0, 24, HEX)                                                          \
	X(OPA_FM_SOURCE_QPN, 5, 0, 24, HEX)
DEFINE_LAYOUT(OPA_FM, OPA_FM_BYTES);

/* The payload is followed by the pad that fills the last flit, the ICRC and this. */
#define OPA_TAIL_FIELDS(X)                                                                         \
	X(OPA_TAIL_LT, 0, 0, 2, DECIMAL)                                                           \
	X(OPA_TAIL_PAD, 0, 2, 6, DECIMAL)
DEFINE_LAYOUT(OPA_TAIL, OPA_TAIL_BYTES);

/* Which LIDs and PSNs each of Omni-Path's headers can carry.
 * A packet holds wide LIDs; on the wire, the multicast ones take the top of the header's own range.
 */

/* The header's name, such as "16B". */
const char *opa_header_name(enum opa_header header);

static inline uint32_t opa_header_lid_mask(enum opa_header header)
{
	if (header == OPA_HEADER_9B)
		return 0xffff;
	return header == OPA_HEADER_16B ? 0xffffff : 0xfffff;
}

/* The first LID on the wire that is not a unicast one. No header in particular means the widest. */
static inline uint32_t opa_header_multicast_base(enum opa_header header)
{
	if (header == OPA_HEADER_9B)
		return LID_MULTICAST_FIRST;
	return header == OPA_HEADER_8B || header == OPA_HEADER_10B ? LID_20_BIT_MULTICAST_FIRST
								   : LID_WIDE_MULTICAST_FIRST;
}

static inline uint32_t opa_header_last_lid(enum opa_header header)
{
	return opa_header_multicast_base(header) - 1;
}

static inline uint32_t opa_header_psn_mask(enum opa_header header)
{
	return header == OPA_HEADER_16B ? 0x7fffffff : 0xffffff;
}

/* Writes opa_header_bytes(). `length` is that of the whole packet. */
void opa_network_encode(const struct packet *packet, uint32_t length, uint8_t *to);

/* What the first bytes of a packet say of the rest. */
struct opa_outline {
	const struct layout *layout; /* for 9B, without the link's byte */
	size_t length;		     /* from the layout's start to the packet's end */
	bool is_management;	     /* a fabric-management header follows */
};

/* Which of 8B, 10B and 16B the bytes would begin with, or OPA_HEADER_NONE. */
enum opa_header opa_bypass_header_of(struct bytes from);
/* Sets the header's part of `packet`, and clears the rest. 9B begins after the link's byte. */
enum packet_error opa_network_decode(struct bytes from, enum opa_header header,
				     struct packet *packet, struct opa_outline *outline);
