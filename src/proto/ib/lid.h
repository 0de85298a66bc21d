/* proto/ib/lid.h: the two spaces of LIDs: 16 bits in verbs, InfiniBand and the 9B header, and
 * Omni-Path's 24 bits. On an Omni-Path fabric, LIDs are kept wide and narrowed at those edges. */
#pragma once

#include <endian.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

#define LID_MULTICAST_FIRST 0xc000
#define LID_PERMISSIVE 0xffff
#define LID_20_BIT_MULTICAST_FIRST 0xf0000
#define LID_WIDE_MULTICAST_FIRST 0xf00000
#define LID_WIDE_PERMISSIVE 0xffffff
#define OPA_LID_GID_INDEX 1
#define OPA_LID_GUID_BASE (UINT64_C(0x00066a) << 40)

/* For a LID of 16 bits. */
static inline bool lid_is_multicast(uint32_t lid)
{
	return lid >= LID_MULTICAST_FIRST && lid < LID_PERMISSIVE;
}

static inline uint32_t lid_widen(uint16_t lid)
{
	if (lid == LID_PERMISSIVE)
		return LID_WIDE_PERMISSIVE;
	return lid_is_multicast(lid)
		       ? lid + (uint32_t)(LID_WIDE_MULTICAST_FIRST - LID_MULTICAST_FIRST)
		       : lid;
}

/* 0 for a LID that has no narrow form. */
static inline uint16_t lid_narrow(uint32_t lid)
{
	if (lid == LID_WIDE_PERMISSIVE)
		return LID_PERMISSIVE;
	if (lid < LID_WIDE_MULTICAST_FIRST)
		return lid < LID_MULTICAST_FIRST ? (uint16_t)lid : 0;

	const uint32_t group = lid - LID_WIDE_MULTICAST_FIRST + LID_MULTICAST_FIRST;

	return lid_is_multicast(group) ? (uint16_t)group : 0;
}

/* The lower half of the GID that carries a LID. */
static inline uint64_t opa_lid_guid(uint32_t lid)
{
	return OPA_LID_GUID_BASE | lid;
}

/* The LID that a GID carries, or 0. Real GUIDs with the same OUI lie above the 24 bits. */
static inline uint32_t opa_gid_lid(const union ibv_gid *gid)
{
	const uint64_t lid = be64toh(gid->global.interface_id) ^ OPA_LID_GUID_BASE;

	return gid->raw[0] != 0xff && lid <= LID_WIDE_PERMISSIVE ? (uint32_t)lid : 0;
}
