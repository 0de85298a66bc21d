/* mgmt/cma/address.c: the socket addresses of rdma_cm: where on the fabric each leads, how a
 * request carries it, and which multicast group it stands for. */
#include "base/netdev.h"
#include "mgmt/cma/internal.h"
#include "net/ib/ib.h"
#include "net/wire/wire.h"

#include <ifaddrs.h>

size_t cma_address_size(const union cma_address *address)
{
	switch (address->family) {
	case AF_INET:
		return sizeof(address->in);
	case AF_INET6:
		return sizeof(address->in6);
	case AF_IB:
		return sizeof(address->ib);
	default:
		return 0;
	}
}

uint16_t cma_address_port(const union cma_address *address)
{
	/* Both versions of IP keep the port in the same place. */
	return address->family == AF_IB
		       ? (uint16_t)be64toh(address->ib.sib_sid & address->ib.sib_sid_mask)
		       : ntohs(address->in.sin_port);
}

void cma_address_set_port(union cma_address *address, uint16_t port)
{
	if (address->family != AF_IB) {
		address->in.sin_port = htons(port);
		return;
	}
	address->ib.sib_sid = (address->ib.sib_sid & ~htobe64(UINT16_MAX)) | htobe64(port);
	address->ib.sib_sid_mask = UINT64_MAX;
}

union ibv_gid cma_address_gid(const union cma_address *address)
{
	union ibv_gid gid = { 0 };

	if (address->family == AF_INET && address->in.sin_addr.s_addr)
		gid = gid_from_ipv4(address->in.sin_addr);
	else if (address->family == AF_INET6)
		memcpy(&gid, &address->in6.sin6_addr, sizeof(gid));
	else if (address->family == AF_IB)
		memcpy(&gid, &address->ib.sib_addr, sizeof(gid));
	return gid;
}

union cma_address cma_address_from_gid(sa_family_t family, const union ibv_gid *gid)
{
	union cma_address address = { .ib.sib_family = family };

	if (family == AF_INET) {
		memcpy(&address.in.sin_addr, &gid->raw[12], sizeof(address.in.sin_addr));
	} else if (family == AF_INET6) {
		memcpy(&address.in6.sin6_addr, gid, sizeof(*gid));
		if (IN6_IS_ADDR_LINKLOCAL(&address.in6.sin6_addr))
			address.in6.sin6_scope_id = NETDEV_INDEX;
	} else {
		memcpy(&address.ib.sib_addr, gid, sizeof(*gid));
	}
	return address;
}

bool cma_address_is_wildcard(const union cma_address *address)
{
	const union ibv_gid gid = cma_address_gid(address);

	return !gid.global.subnet_prefix && !gid.global.interface_id;
}

bool cma_address_is_any(const union cma_address *address)
{
	const union ibv_gid gid = cma_address_gid(address);
	const uint64_t low = be64toh(gid.global.interface_id);

	if (gid_is_ipv4(&gid))
		return gid.raw[12] == IN_LOOPBACKNET && !gid_is_of_nodes(&gid);
	return !gid.global.subnet_prefix && low <= 1;
}

bool cma_address_same_host(const union cma_address *a, const union cma_address *b)
{
	const union ibv_gid first = cma_address_gid(a);
	const union ibv_gid second = cma_address_gid(b);

	return a->family == b->family && gid_equal(&first, &second);
}

static bool place_of_gid(const struct node *node, const union ibv_gid *gid, struct cma_place *place)
{
	for (uint32_t i = 0; i < node->device_count; i++) {
		const struct hca *hca = node->devices[i]->hca;

		for (uint8_t index = 0; index < hca->port_count; index++) {
			const struct port *port = &hca->ports[index];
			const union ibv_gid link_local = ipoib_link_local(port);
			const union ibv_gid ipv4 = node_gid_in(node, port->rail);
			const bool is_ipoib = !port->traits.has_ip_gids &&
					      (gid_equal(gid, &link_local) ||
					       (port->rail && gid_equal(gid, &ipv4)));

			if (!is_ipoib && port_gid_find(port, gid) < 0)
				continue;
			*place = (struct cma_place){ node->devices[i], port->number,
						     is_ipoib ? port->gids[0].gid : *gid };
			return true;
		}
	}
	return false;
}

static struct cma_place place_at(struct endpoint at)
{
	return (struct cma_place){ at.device, at.port,
				   hca_port(at.device->hca, at.port)->gids[0].gid };
}

bool cma_place_of_node(const struct node *node, sa_family_t family, struct cma_place *place)
{
	if (!node->device_count)
		return false;
	if (!node->fabric->link_layer->port.has_ip_gids) {
		*place = place_at(node_ipoib_port(node, 0));
		return true;
	}
	*place = place_at(node->rails[0]);

	const union ibv_gid known = node_public_gid(node, 0);
	const union ibv_gid loopback = gid_from_ipv4(node->address);

	if (family == gid_ip_family(&known))
		return place_of_gid(node, &known, place);
	return family != AF_INET || place_of_gid(node, &loopback, place);
}

/* How well an entry serves to speak to another; 0 if it cannot. */
static int fitness(const struct gid_entry *own, const struct gid_entry *other, bool is_same_rail)
{
	const bool is_ipv4 = gid_is_ipv4(&own->gid);

	if (gid_plane(own) != gid_plane(other) || is_ipv4 != gid_is_ipv4(&other->gid))
		return 0;

	const size_t network_bytes = is_ipv4 ? sizeof(own->gid) - 2 : sizeof(own->gid) / 2;

	return 1 + is_same_rail + 2 * (memcmp(&own->gid, &other->gid, network_bytes) == 0) +
	       4 * (own == other);
}

bool cma_place_facing(const struct node *node, const struct cma_place *target,
		      struct cma_place *place)
{
	if (!target->device) {
		const uint8_t rail = node_has_wire(node)
					     ? wire_rail_toward(node->fabric->wire, &target->gid)
					     : 0;
		const union ibv_gid known = node_public_gid(node, rail);

		return rail && place_of_gid(node, &known, place);
	}

	const struct port *far = hca_port(target->device->hca, target->port);

	if (node->fabric->wire && !far->rail)
		return false;

	if (!far->traits.has_ip_gids) {
		*place = place_at(
			node_ipoib_port(node, far->rail < node->rail_count ? far->rail : 0));
		return true;
	}

	const int far_index = port_gid_find(far, &target->gid);
	int best = 0;

	for (uint32_t i = 0; far_index >= 0 && i < node->device_count; i++) {
		const struct hca *hca = node->devices[i]->hca;

		for (const struct port *port = hca->ports; port < hca->ports + hca->port_count;
		     port++)
			for (const struct gid_entry *own = port->gids;
			     own < port->gids + port->gid_count; own++) {
				const int fit = fitness(own, &far->gids[far_index],
							port->rail == far->rail);

				if (!own->gid.global.interface_id || fit <= best)
					continue;
				best = fit;
				*place = (struct cma_place){ node->devices[i], port->number,
							     own->gid };
			}
	}
	return best > 0;
}

union ibv_gid cma_place_ip(const struct cma_place *place, sa_family_t family)
{
	const struct port *port = hca_port(place->device->hca, place->port);

	if (family == AF_INET && !gid_is_ipv4(&place->gid))
		return node_gid_in(place->device->node, port->traits.has_ip_gids ? 0 : port->rail);
	return family == AF_INET6 && !port->traits.has_ip_gids ? ipoib_link_local(port)
							       : place->gid;
}

static bool host_has(const union cma_address *address)
{
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all))
		return false;
	for (const struct ifaddrs *entry = all; entry && !found; entry = entry->ifa_next) {
		union cma_address held = { 0 };

		if (!entry->ifa_addr || entry->ifa_addr->sa_family != address->family)
			continue;
		memcpy(&held, entry->ifa_addr, cma_address_size(address));
		found = cma_address_same_host(&held, address);
	}
	freeifaddrs(all);
	return found;
}

/* An IPv4 address stays one when it is written as IPv6. */
static union cma_address unmapped(const union cma_address *address)
{
	const union ibv_gid gid = cma_address_gid(address);

	return gid_is_ipv4(&gid) ? cma_address_from_gid(AF_INET, &gid) : *address;
}

bool cma_place_of_address(struct fabric *fabric, const union cma_address *address,
			  struct cma_place *place)
{
	const union cma_address plain = unmapped(address);
	const union ibv_gid gid = cma_address_gid(address);

	if (cma_address_is_any(address))
		return cma_place_of_node(fabric->nodes[0], plain.family, place);

	const struct node *owner = plain.family == AF_INET
					   ? fabric_node_with_address(fabric, plain.in.sin_addr)
					   : NULL;

	if (owner && (ntohl(plain.in.sin_addr.s_addr) & NODE_NETWORK_MASK) == NODE_NETWORK &&
	    (fabric_is_managed(fabric) || node_has_wire(owner)))
		return cma_place_of_node(owner, AF_INET, place);
	for (uint32_t index = 0; index < fabric->node_count; index++)
		if (place_of_gid(fabric->nodes[index], &gid, place))
			return true;
	return host_has(&plain) && cma_place_of_node(fabric->nodes[0], plain.family, place);
}

bool cma_address_is_remote(const struct fabric *fabric, const union cma_address *address)
{
	const union ibv_gid gid = cma_address_gid(address);
	struct cma_place place;

	if (!fabric->wire || cma_address_is_wildcard(address) || gid_is_multicast(&gid) ||
	    gid_is_of_nodes(&gid))
		return false;
	for (uint32_t index = 0; index < fabric->node_count; index++)
		if (place_of_gid(fabric->nodes[index], &gid, &place))
			return false;
	return !wire_is_host_alias(fabric->options.wires, &gid);
}

bool cma_place_of_source(const struct node *node, const union cma_address *address,
			 struct cma_place *place)
{
	const union ibv_gid gid = cma_address_gid(address);

	if (cma_address_is_any(address))
		return cma_place_of_node(node, unmapped(address).family, place);
	if (place_of_gid(node, &gid, place))
		return true;
	return address->family != AF_IB && cma_place_of_address(node->fabric, address, place) &&
	       cma_place_of_node(node, unmapped(address).family, place);
}

enum {
	AT_VERSION = 0,
	AT_IP_VERSION = 1, /* in the upper four bits */
	AT_SOURCE_PORT = 2,
	AT_SOURCE = 4,
	AT_DESTINATION = 20,
};

/* IPv4 takes the last four bytes, after zeros. */
static void write_address(uint8_t *field, const union cma_address *address)
{
	const union ibv_gid gid = cma_address_gid(address);
	const size_t skipped = address->family == AF_INET ? 12 : 0;

	memcpy(field + skipped, gid.raw + skipped, sizeof(gid) - skipped);
}

static union cma_address read_address(const uint8_t *field, sa_family_t family)
{
	union ibv_gid gid;

	memcpy(&gid, field, sizeof(gid));
	return cma_address_from_gid(family, &gid);
}

void ip_header_write(uint8_t header[IP_HEADER_BYTES], const union cma_address *source,
		     const union cma_address *destination)
{
	memset(header, 0, IP_HEADER_BYTES);
	header[AT_IP_VERSION] = source->family == AF_INET ? 4 << 4 : 6 << 4;
	memcpy(header + AT_SOURCE_PORT, &source->in.sin_port, sizeof(in_port_t));
	write_address(header + AT_SOURCE, source);
	write_address(header + AT_DESTINATION, destination);
}

bool ip_header_read(const uint8_t header[IP_HEADER_BYTES], union cma_address *source,
		    union cma_address *destination)
{
	const int version = header[AT_IP_VERSION] >> 4;
	const sa_family_t family = version == 4 ? AF_INET : AF_INET6;

	if (header[AT_VERSION] || (version != 4 && version != 6))
		return false;
	*source = read_address(header + AT_SOURCE, family);
	*destination = read_address(header + AT_DESTINATION, family);
	memcpy(&source->in.sin_port, header + AT_SOURCE_PORT, sizeof(in_port_t));
	return true;
}

#define IPV4_GROUP_MASK 0x0fffffff
/* Linux's mark for rdma_cm's groups, in the signature's low byte. */
#define UDP_SPACE_MARK 0x01

/* IBA 15.2.5.17.2: any scope, and the signature 0xa01b. */
static bool was_chosen_by_sa(const union ibv_gid *gid)
{
	return (be64toh(gid->global.subnet_prefix) >> 32 & 0xfff0ffff) == 0xff10a01b;
}

union ibv_gid ipoib_group_mgid(const union cma_address *group, uint16_t pkey, bool is_udp_space)
{
	const union ibv_gid given = cma_address_gid(group);
	const uint64_t low = be64toh(given.global.interface_id);
	union ibv_gid mgid;

	if (cma_address_is_any(group))
		return (union ibv_gid){ 0 };
	if (group->family == AF_IB || was_chosen_by_sa(&given))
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
