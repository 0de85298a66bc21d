#include "mgmt/cma/ipoib.h"

#define IPV4_GROUP_MASK 0x0fffffff
/* Linux's mark for rdma_cm's groups, in the signature's low byte. */
#define UDP_SPACE_MARK 0x01

/* IBA 15.2.5.17.2: any scope, and the signature 0xa01b. */
static bool was_chosen_by_administrator(const union ibv_gid *gid)
{
	return (be64toh(gid->global.subnet_prefix) >> 32 & 0xfff0ffff) == 0xff10a01b;
}

union ibv_gid ipoib_group_mgid(const union cm_address *group, uint16_t pkey, bool is_udp_space)
{
	const union ibv_gid given = cm_address_gid(group);
	const uint64_t low = be64toh(given.global.interface_id);
	union ibv_gid mgid;

	if (cm_address_is_any(group))
		return (union ibv_gid){ 0 };
	if (group->family == AF_IB || was_chosen_by_administrator(&given))
		return given;
	if (group->family == AF_INET) {
		mgid = ipoib_mgid(IPOIB_SIGNATURE_IPV4, pkey, low & IPV4_GROUP_MASK);
	} else {
		mgid = ipoib_mgid(IPOIB_SIGNATURE_IPV6, pkey, low);
		memcpy(&mgid.raw[6], &given.raw[6], 2); /* the group's ID has 80 bits */
	}
	if (is_udp_space)
		mgid.raw[3] = UDP_SPACE_MARK;
	return mgid;
}
