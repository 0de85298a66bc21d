/* packet/opa_limits.h: which LIDs, lengths and PSNs each of Omni-Path's headers can carry.
 * A packet holds its LIDs in their 32-bit form, where the multicast ones begin at
 * OPA_WIDE_MULTICAST; on the wire those take the top of the header's own range. */
#pragma once

#include "packet/packet.h"

#define OPA_WIDE_MULTICAST UINT32_C(0xf0000000)
#define OPA_WIDE_PERMISSIVE UINT32_MAX

/* "16B", say. */
const char *opa_header_name(enum opa_header header);

static inline uint32_t opa_header_lid_mask(enum opa_header header)
{
	if (header == OPA_HEADER_9B)
		return 0xffff;
	return header == OPA_HEADER_16B ? 0xffffff : 0xfffff;
}

/* The first LID on the wire that is not a unicast one. */
static inline uint32_t opa_header_multicast_base(enum opa_header header)
{
	if (header == OPA_HEADER_9B)
		return 0xc000;
	return header == OPA_HEADER_16B ? 0xf00000 : 0xf0000;
}

static inline bool opa_header_fits_lid(enum opa_header header, uint32_t lid)
{
	const uint32_t base = opa_header_multicast_base(header);

	return lid < base || lid == OPA_WIDE_PERMISSIVE ||
	       (lid >= OPA_WIDE_MULTICAST &&
		lid - OPA_WIDE_MULTICAST < opa_header_lid_mask(header) - base);
}

/* Of a whole packet, as packet_bytes() counts it. */
static inline uint32_t opa_header_bytes_max(enum opa_header header)
{
	if (header == OPA_HEADER_9B)
		return 1 + 4 * 0xfff;
	return 8 * (header == OPA_HEADER_8B ? 0x7f : 0x7ff);
}

static inline uint32_t opa_header_psn_mask(enum opa_header header)
{
	return header == OPA_HEADER_16B ? 0x7fffffff : 0xffffff;
}

/* Why the packet's LIDs or length do not fit its header, or NULL if they do. */
const char *opa_misfit(const struct packet *packet);
