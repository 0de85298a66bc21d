/* proto/opa/network.h: between a packet and the Omni-Path header that begins it. */
#pragma once

#include "proto/error.h"
#include "proto/field.h"
#include "proto/ib/packet.h"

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
