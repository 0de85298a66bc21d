#include "preload/network/route_question.h"

#include "base/util.h"
#include "preload/network/interface.h"

/* Old programs send only the family, so a header may be short. */
static void read_header(const struct nlmsghdr *request, void *header, size_t size)
{
	memset(header, 0, size);
	memcpy(header, NLMSG_DATA(request), MIN(size, request->nlmsg_len - sizeof(*request)));
}

/* Copies at most `size` bytes of the attribute. False if the request has none of that type. */
static bool read_attribute(const struct nlmsghdr *request, size_t header_size, uint16_t type,
			   void *value, size_t size)
{
	size_t offset = NLMSG_SPACE(header_size);

	while (offset + sizeof(struct rtattr) <= request->nlmsg_len) {
		const struct rtattr *attribute = (const void *)((const char *)request + offset);

		if (attribute->rta_len < sizeof(*attribute) ||
		    attribute->rta_len > request->nlmsg_len - offset)
			return false;
		if ((attribute->rta_type & NLA_TYPE_MASK) == type) {
			memcpy(value, attribute + 1,
			       MIN(size, attribute->rta_len - sizeof(*attribute)));
			return true;
		}
		offset += RTA_ALIGN(attribute->rta_len);
	}
	return false;
}

static uint32_t read_number(const struct nlmsghdr *request, size_t header_size, uint16_t type,
			    uint32_t fallback)
{
	read_attribute(request, header_size, type, &fallback, sizeof(fallback));
	return fallback;
}

static bool names_ours(uint32_t index, struct route_question *question)
{
	question->index = index;
	return interface_has_index(index, &(uint16_t){ 0 });
}

static bool admits_our_index(uint32_t filter, struct route_question *question)
{
	return filter == 0 || names_ours(filter, question);
}

static bool asks_for_link(const struct nlmsghdr *request, struct route_question *question)
{
	struct ifinfomsg link;
	char name[IF_NAMESIZE] = "";
	uint16_t named;

	read_header(request, &link, sizeof(link));
	if (route_question_is_dump(question))
		return link.ifi_family != AF_BRIDGE &&
		       !read_number(request, sizeof(link), IFLA_MASTER, 0) &&
		       !read_attribute(request, sizeof(link), IFLA_LINKINFO, name, 0) &&
		       !read_attribute(request, sizeof(link), IFLA_TARGET_NETNSID, name, 0);
	if (link.ifi_index)
		return names_ours((uint32_t)link.ifi_index, question);
	read_attribute(request, sizeof(link), IFLA_IFNAME, name, sizeof(name));
	return interface_is_named(name, &named) && names_ours(netdev_index(named), question);
}

static bool asks_for_addresses(const struct nlmsghdr *request, struct route_question *question)
{
	struct ifaddrmsg address;

	read_header(request, &address, sizeof(address));
	return route_question_is_dump(question) && admits_our_index(address.ifa_index, question);
}

static bool read_target(const struct nlmsghdr *request, size_t header_size, uint16_t type,
			struct route_question *question)
{
	return read_attribute(request, header_size, type, question->target.bytes,
			      netdev_address_size(&question->target));
}

static bool asks_for_route(const struct nlmsghdr *request, struct route_question *question)
{
	struct rtmsg route;

	read_header(request, &route, sizeof(route));

	const uint32_t index = read_number(request, sizeof(route), RTA_OIF, 0);
	const uint32_t table = read_number(request, sizeof(route), RTA_TABLE, route.rtm_table);

	if (route_question_is_dump(question))
		return admits_our_index(index, question) && !(route.rtm_flags & RTM_F_CLONED) &&
		       (table == RT_TABLE_UNSPEC || table == RT_TABLE_MAIN);
	if (!read_target(request, sizeof(route), RTA_DST, question))
		return false;
	/* Any other network may be the host's as well, so the request must name the interface. */
	return names_ours(index, question) || (!index && route.rtm_family == AF_INET &&
					       question->target.bytes[0] == IN_LOOPBACKNET);
}

static bool asks_for_neighbour(const struct nlmsghdr *request, struct route_question *question)
{
	struct ndmsg neighbour;

	read_header(request, &neighbour, sizeof(neighbour));

	const uint32_t index = read_number(request, sizeof(neighbour), NDA_IFINDEX,
					   (uint32_t)neighbour.ndm_ifindex);

	if (neighbour.ndm_flags & NTF_PROXY ||
	    read_number(request, sizeof(neighbour), NDA_MASTER, 0))
		return false;
	if (route_question_is_dump(question))
		return admits_our_index(index, question);
	return names_ours(index, question) &&
	       read_target(request, sizeof(neighbour), NDA_DST, question);
}

bool route_question_parse(const struct nlmsghdr *request, struct route_question *question)
{
	*question = (struct route_question){ .header = *request };
	read_header(request, &question->target.family, sizeof(question->target.family));
	if (!(request->nlmsg_flags & NLM_F_REQUEST))
		return false;
	switch (request->nlmsg_type) {
	case RTM_GETLINK:
		return asks_for_link(request, question);
	case RTM_GETADDR:
		return asks_for_addresses(request, question);
	case RTM_GETROUTE:
		return asks_for_route(request, question);
	case RTM_GETNEIGH:
		return asks_for_neighbour(request, question);
	default:
		return false;
	}
}
