/* Reads rtnetlink requests, and writes the messages that describe the node's interfaces. */
#include "preload/network/network.h"

#include "base/util.h"

#include <errno.h>
#include <net/if_arp.h>
#include <stdlib.h>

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

static inline bool route_question_is_dump(const struct route_question *question)
{
	return question->header.nlmsg_flags & NLM_F_DUMP;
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

/* RFC 2863's states, whose header clashes with <net/if.h>. */
#define OPERATION_DOWN 2
#define OPERATION_UP 6
#define LIFETIME_FOREVER UINT32_MAX

struct answer {
	const struct route_question *question;
	struct route_messages *out;
	uint32_t port;	/* of the socket that asked */
	size_t message; /* where the one in hand starts */
	struct netdev netdev;
};

void route_messages_append(struct route_messages *out, const void *data, size_t length)
{
	const size_t end = out->length + align_up(length, NLMSG_ALIGNTO);

	if (end > out->capacity && !out->out_of_memory) {
		char *grown = realloc(out->data, 2 * end);

		out->out_of_memory = !grown;
		out->data = grown ?: out->data;
		out->capacity = 2 * end;
	}
	if (out->out_of_memory || !length)
		return;
	memset(out->data + out->length, 0, end - out->length);
	memcpy(out->data + out->length, data, length);
	out->length = end;
}

static void extend(struct answer *answer, const void *data, size_t length)
{
	struct route_messages *out = answer->out;

	route_messages_append(out, data, length);
	if (!out->out_of_memory)
		((struct nlmsghdr *)(out->data + answer->message))->nlmsg_len =
			(uint32_t)(out->length - answer->message);
}

static void begin(struct answer *answer, uint16_t type, const void *header, size_t size)
{
	const struct nlmsghdr start = {
		.nlmsg_type = type,
		.nlmsg_flags = type == NLMSG_ERROR			  ? NLM_F_CAPPED
			       : route_question_is_dump(answer->question) ? NLM_F_MULTI
									  : 0,
		.nlmsg_seq = answer->question->header.nlmsg_seq,
		.nlmsg_pid = answer->port,
	};

	answer->message = answer->out->length;
	extend(answer, &start, sizeof(start));
	extend(answer, header, size);
}

static void put(struct answer *answer, uint16_t type, const void *value, size_t size)
{
	const struct rtattr attribute = { (uint16_t)RTA_LENGTH(size), type };

	extend(answer, &attribute, sizeof(attribute));
	extend(answer, value, size);
}

static void put_u8(struct answer *answer, uint16_t type, uint8_t value)
{
	put(answer, type, &value, sizeof(value));
}

static void put_u32(struct answer *answer, uint16_t type, uint32_t value)
{
	put(answer, type, &value, sizeof(value));
}

static void put_address(struct answer *answer, uint16_t type, struct netdev_address address)
{
	put(answer, type, address.bytes, netdev_address_size(&address));
}

static bool wants_family(const struct answer *answer, const struct netdev_address *address)
{
	const uint8_t family = answer->question->target.family;

	return family == AF_UNSPEC || family == address->family;
}

static bool wants_link(const struct answer *answer, uint16_t link)
{
	return !answer->question->index || answer->question->index == netdev_index(link);
}

static void put_name(struct answer *answer, uint16_t type, uint16_t link)
{
	char name[IF_NAMESIZE];

	put(answer, type, name, (uint16_t)(strlen(netdev_name(link, name)) + 1));
}

static void describe_link(struct answer *answer, uint16_t number)
{
	const struct netdev *netdev = &answer->netdev;
	const struct ifinfomsg link = { .ifi_type = netdev->link_type,
					.ifi_index = (int)netdev_index(number),
					.ifi_flags = interface_flags(netdev, number) };

	begin(answer, RTM_NEWLINK, &link, sizeof(link));
	put_name(answer, IFLA_IFNAME, number);
	if (netdev_parent_index(number) != netdev_index(number))
		put_u32(answer, IFLA_LINK, netdev_parent_index(number));
	put_u32(answer, IFLA_TXQLEN, NETDEV_QUEUE_LENGTH);
	put_u8(answer, IFLA_OPERSTATE,
	       netdev_has_carrier(netdev, number) ? OPERATION_UP : OPERATION_DOWN);
	put_u8(answer, IFLA_LINKMODE, 0);
	put_u32(answer, IFLA_MTU, netdev->mtu);
	put_u32(answer, IFLA_GROUP, 0);
	put_u8(answer, IFLA_CARRIER, netdev_has_carrier(netdev, number));
	put(answer, IFLA_QDISC, "noqueue", sizeof("noqueue"));
	put(answer, IFLA_ADDRESS,
	    netdev_link_address(netdev, number, (uint8_t[NETDEV_LINK_ADDRESS_MAX]){ 0 }),
	    netdev->link_address_size);
	put(answer, IFLA_BROADCAST, netdev->link_broadcast, netdev->link_address_size);
	put(answer, IFLA_STATS, &(struct rtnl_link_stats){ 0 }, sizeof(struct rtnl_link_stats));
}

static void describe_address(struct answer *answer, const struct netdev_address *address)
{
	const struct ifa_cacheinfo lifetimes = { LIFETIME_FOREVER, LIFETIME_FOREVER, 0, 0 };
	const struct ifaddrmsg header = {
		.ifa_family = address->family,
		.ifa_prefixlen = address->prefix_length,
		.ifa_flags = IFA_F_PERMANENT,
		.ifa_scope = address_is_link_local(address) ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
		.ifa_index = netdev_index(address->link),
	};

	begin(answer, RTM_NEWADDR, &header, sizeof(header));
	put_address(answer, IFA_ADDRESS, *address);
	if (address->family == AF_INET) {
		put_address(answer, IFA_LOCAL, *address);
		put_address(answer, IFA_BROADCAST, address_broadcast(address));
		put_name(answer, IFA_LABEL, address->link);
	}
	put(answer, IFA_CACHEINFO, &lifetimes, sizeof(lifetimes));
}

static void describe_route(struct answer *answer, struct rtmsg route, struct netdev_address target,
			   const struct netdev_address *source)
{
	route.rtm_family = target.family;
	route.rtm_dst_len = target.prefix_length;
	route.rtm_table = RT_TABLE_MAIN;
	route.rtm_type = RTN_UNICAST;
	begin(answer, RTM_NEWROUTE, &route, sizeof(route));
	put_u32(answer, RTA_TABLE, RT_TABLE_MAIN);
	put_address(answer, RTA_DST, target);
	put_address(answer, RTA_PREFSRC, *source);
	put_u32(answer, RTA_OIF, netdev_index(source->link));
}

static void describe_subnet(struct answer *answer, const struct netdev_address *address)
{
	const struct rtmsg route = {
		.rtm_protocol = RTPROT_KERNEL,
		.rtm_scope = address->family == AF_INET ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
	};

	/* One route serves all the addresses of a subnet. */
	if (interface_source_for(&answer->netdev, address) == address)
		describe_route(answer, route, address_network(address), address);
}

static void look_up_route(struct answer *answer)
{
	struct netdev_address target = answer->question->target;
	const struct netdev_address *source = interface_source_for(&answer->netdev, &target);

	target.prefix_length = (uint8_t)(8 * netdev_address_size(&target));
	if (source)
		describe_route(answer, (struct rtmsg){ .rtm_flags = RTM_F_CLONED }, target, source);
}

static bool describe_neighbour(const struct netdev *peer, void *context)
{
	struct answer *answer = context;

	for (uint32_t i = 0; i < peer->address_count; i++) {
		const struct netdev_address *address = &peer->addresses[i];
		const struct ndmsg neighbour = { .ndm_family = address->family,
						 .ndm_ifindex = (int)netdev_index(address->link),
						 .ndm_state = NUD_REACHABLE,
						 .ndm_type = RTN_UNICAST };

		if (route_question_is_dump(answer->question)
			    ? !wants_family(answer, address) ||
				      !wants_link(answer, address->link) ||
				      !interface_source_for(&answer->netdev, address)
			    : !address_equal(address, &answer->question->target))
			continue;
		begin(answer, RTM_NEWNEIGH, &neighbour, sizeof(neighbour));
		put_address(answer, NDA_DST, *address);
		put(answer, NDA_LLADDR,
		    netdev_link_address(peer, address->link,
					(uint8_t[NETDEV_LINK_ADDRESS_MAX]){ 0 }),
		    peer->link_address_size);
	}
	return false;
}

static void describe_each(struct answer *answer,
			  void (*describe)(struct answer *answer,
					   const struct netdev_address *address))
{
	for (uint32_t i = 0; i < answer->netdev.address_count; i++)
		if (wants_family(answer, &answer->netdev.addresses[i]) &&
		    wants_link(answer, answer->netdev.addresses[i].link))
			describe(answer, &answer->netdev.addresses[i]);
}

static void describe_links(struct answer *answer)
{
	for (uint32_t i = 0; i < answer->netdev.link_count; i++)
		if (wants_link(answer, answer->netdev.links[i]))
			describe_link(answer, answer->netdev.links[i]);
}

static void describe_subject(struct answer *answer)
{
	const uint16_t type = answer->question->header.nlmsg_type;

	if (type == RTM_GETLINK)
		describe_links(answer);
	else if (type == RTM_GETADDR)
		describe_each(answer, describe_address);
	else if (type == RTM_GETNEIGH)
		interface_visit_all(describe_neighbour, answer);
	else if (route_question_is_dump(answer->question))
		describe_each(answer, describe_subnet);
	else
		look_up_route(answer);
}

/* Any other error says that the request itself is wrong. */
static bool may_overrule(const struct nlmsghdr *last)
{
	int error = 0;

	if (last->nlmsg_type < NLMSG_MIN_TYPE && last->nlmsg_len >= NLMSG_LENGTH(sizeof(error)))
		memcpy(&error, NLMSG_DATA(last), sizeof(error));
	return !error || error == -ENODEV || error == -ENOENT || error == -ENETUNREACH;
}

bool route_answer(const struct route_question *question, const struct nlmsghdr *last,
		  struct route_messages *out)
{
	struct answer answer = { .question = question, .out = out, .port = last->nlmsg_pid };
	const size_t start = out->length;

	if (!may_overrule(last) || !interface_read(&answer.netdev))
		return false;
	describe_subject(&answer);
	if (route_question_is_dump(question))
		begin(&answer, NLMSG_DONE, &(int){ 0 }, sizeof(int));
	else if (out->length == start)
		return false;
	else if (last->nlmsg_type == NLMSG_ERROR && question->header.nlmsg_flags & NLM_F_ACK)
		begin(&answer, NLMSG_ERROR, &(struct nlmsgerr){ .msg = question->header },
		      sizeof(struct nlmsgerr));
	return true;
}
