/* proto/opa/limits.h: which LIDs and PSNs each of Omni-Path's headers can carry.
 * A packet holds wide LIDs; on the wire, the multicast ones take the top of the header's own range.
 */
#pragma once

#include "proto/ib/lid.h"
#include "proto/ib/packet.h"

/* "16B", say. */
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
