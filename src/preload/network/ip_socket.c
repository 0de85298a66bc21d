/* What an ordinary socket sees of the node's interfaces: ioctls, scoped addresses and binding. */
#include "preload/library.h"
#include "preload/network/network.h"

#include <net/if_arp.h>

static int ask_kernel(int fd, unsigned long request, void *argument)
{
	const int result = NEXT(ioctl)(fd, request, argument);

	return result < 0 ? -errno : result;
}

static void append_addresses(struct ifconf *list, int room, const struct netdev *netdev)
{
	for (uint32_t i = 0; i < netdev->address_count; i++) {
		struct ifreq entry = { 0 };

		netdev_name(netdev->addresses[i].link, entry.ifr_name);
		if (netdev->addresses[i].family != AF_INET)
			continue;
		/* Without a buffer, the caller asks for the size. */
		if (list->ifc_buf) {
			if (room - list->ifc_len < (int)sizeof(entry))
				return;
			address_to_socket(&netdev->addresses[i], &entry.ifr_addr);
			memcpy(list->ifc_buf + list->ifc_len, &entry, sizeof(entry));
		}
		list->ifc_len += (int)sizeof(entry);
	}
}

static int list_addresses(int fd, struct ifconf *list)
{
	const int room = list ? list->ifc_len : 0;
	const int result = ask_kernel(fd, SIOCGIFCONF, list);
	struct netdev netdev;

	if (result == 0 && list && interface_read(&netdev))
		append_addresses(list, room, &netdev);
	return result;
}

static struct sockaddr hardware_address(const struct netdev *netdev, uint16_t link)
{
	struct sockaddr address = { .sa_family = netdev->link_type };

	memcpy(address.sa_data,
	       netdev_link_address(netdev, link, (uint8_t[NETDEV_LINK_ADDRESS_MAX]){ 0 }),
	       sizeof(address.sa_data));
	return address;
}

/* In 127.0.0.0/8, but not in the nodes' 127.1.0.0/16. */
static bool is_of_loopback_wire(const struct netdev_address *address)
{
	return address->family == AF_INET && address->bytes[0] == IN_LOOPBACKNET &&
	       address->bytes[1] != 1;
}

static int find_neighbour(const struct netdev *own, struct arpreq *request, uint16_t link)
{
	const struct sockaddr_in *wanted = (const struct sockaddr_in *)&request->arp_pa;
	struct netdev_address address = { .family = AF_INET };
	struct netdev owner;

	memcpy(address.bytes, &wanted->sin_addr, sizeof(wanted->sin_addr));
	/* A wire on the loopback network stands in for its peers, which have no hardware address.
	 */
	if (is_of_loopback_wire(&own->addresses[0]) && is_of_loopback_wire(&address))
		owner = *own;
	else if (!interface_find_owner(&address, &owner))
		return -ENXIO;
	request->arp_ha = hardware_address(&owner, link);
	request->arp_flags = ATF_COM;
	return 0;
}

static int put_address(struct ifreq *answer, struct netdev_address address)
{
	address_to_socket(&address, &answer->ifr_addr);
	return 0;
}

static int describe_address(const struct netdev *netdev, uint16_t link, unsigned long request,
			    struct ifreq *answer)
{
	for (uint32_t i = 0; i < netdev->address_count; i++) {
		const struct netdev_address *address = &netdev->addresses[i];

		if (address->family != AF_INET || address->link != link)
			continue;
		if (request == SIOCGIFNETMASK)
			return put_address(answer, address_netmask(address));
		return put_address(answer, request == SIOCGIFBRDADDR ? address_broadcast(address)
								     : *address);
	}
	return -EADDRNOTAVAIL;
}

static int describe(const struct netdev *netdev, uint16_t link, unsigned long request,
		    struct ifreq *answer)
{
	switch (request) {
	case SIOCGIFADDR:
	case SIOCGIFDSTADDR:
	case SIOCGIFNETMASK:
	case SIOCGIFBRDADDR:
		return describe_address(netdev, link, request, answer);
	case SIOCGIFNAME:
		netdev_name(link, answer->ifr_name);
		return 0;
	case SIOCGIFINDEX:
		answer->ifr_ifindex = (int)netdev_index(link);
		return 0;
	case SIOCGIFFLAGS:
		answer->ifr_flags = (short)interface_flags(netdev, link);
		return 0;
	case SIOCGIFMTU:
		answer->ifr_mtu = (int)netdev->mtu;
		return 0;
	case SIOCGIFHWADDR:
		answer->ifr_hwaddr = hardware_address(netdev, link);
		return 0;
	case SIOCGIFTXQLEN:
		answer->ifr_qlen = NETDEV_QUEUE_LENGTH;
		return 0;
	case SIOCGIFMETRIC:
		answer->ifr_metric = 0;
		return 0;
	case SIOCGIFMAP:
		answer->ifr_map = (struct ifmap){ 0 };
		return 0;
	default:
		/* With a speed from SIOCETHTOOL, programs would move their TCP traffic here. */
		return -EOPNOTSUPP;
	}
}

static bool names_our_interface(unsigned long request, const struct ifreq *question, uint16_t *link)
{
	if (request == SIOCGIFNAME)
		return interface_has_index((uint32_t)question->ifr_ifindex, link);
	if (request == SIOCGARP)
		return interface_is_named(((const struct arpreq *)question)->arp_dev, link);
	return ((request >= SIOCGIFFLAGS && request <= SIOCSMIIREG) || request == SIOCGIFMAP) &&
	       interface_is_named(question->ifr_name, link);
}

int network_ioctl(int fd, unsigned long request, void *argument)
{
	if (request == SIOCGIFCONF)
		return list_addresses(fd, argument);

	/* To say ENODEV, the kernel has checked the descriptor and read the argument. */
	const int result = ask_kernel(fd, request, argument);
	struct netdev netdev;
	uint16_t link;

	if (result != -ENODEV || !argument || !names_our_interface(request, argument, &link) ||
	    !interface_read(&netdev))
		return result;
	return request == SIOCGARP ? find_neighbour(&netdev, argument, link)
				   : describe(&netdev, link, request, argument);
}

struct sockaddr_in6 loopback_address(int fd, const struct sockaddr *scoped)
{
	struct sockaddr_in6 address = *(const struct sockaddr_in6 *)scoped;
	struct netdev_address wanted = { .family = AF_INET6 };
	const int saved_errno = errno;
	struct netdev owner;

	memcpy(wanted.bytes, &address.sin6_addr, sizeof(wanted.bytes));
	if (!interface_find_owner(&wanted, &owner))
		return address;
	address.sin6_scope_id = 0;
	address.sin6_addr = (struct in6_addr){ .s6_addr = { [10] = 0xff, 0xff } };
	memcpy(&address.sin6_addr.s6_addr[12], owner.addresses[0].bytes, sizeof(struct in_addr));
	NEXT(setsockopt)(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	errno = saved_errno;
	return address;
}

static bool names_interface(int option, const void *value, socklen_t length)
{
	char name[IF_NAMESIZE] = "";
	uint16_t link;

	if (!value || !settings_get())
		return false;
	if (option == SO_BINDTOIFINDEX)
		return length >= sizeof(int) &&
		       interface_has_index(*(const uint32_t *)value, &link);
	memcpy(name, value, MIN(length, sizeof(name) - 1));
	return interface_is_named(name, &link);
}

int loopback_bind_device(int fd, int option, const void *value, socklen_t length)
{
	if (names_interface(option, value, length))
		return NEXT(setsockopt)(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof("lo"));
	return NEXT(setsockopt)(fd, SOL_SOCKET, option, value, length);
}
