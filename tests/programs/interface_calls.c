/* Prints what libc's lists and the socket ioctls say about every interface, a line for each fact.
 */
#include <arpa/inet.h>
#include <err.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netdb.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

static void print_mac(const void *bytes)
{
	for (int i = 0; i < 6; i++)
		printf("%c%02x", i ? ':' : ' ', ((const unsigned char *)bytes)[i]);
}

static void print_address(const struct sockaddr *address)
{
	char text[NI_MAXHOST] = "-";

	if (address && address->sa_family == AF_PACKET) {
		print_mac(((const struct sockaddr_ll *)address)->sll_addr);
		return;
	}
	if (address && address->sa_family == AF_INET)
		inet_ntop(AF_INET, &((const struct sockaddr_in *)address)->sin_addr, text,
			  sizeof(text));
	if (address && address->sa_family == AF_INET6)
		inet_ntop(AF_INET6, &((const struct sockaddr_in6 *)address)->sin6_addr, text,
			  sizeof(text));
	printf(" %s", text);
}

static void list_addresses(void)
{
	struct ifaddrs *list;

	if (getifaddrs(&list))
		err(1, "getifaddrs");
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		printf("getifaddrs %s %#x", entry->ifa_name, entry->ifa_flags);
		print_address(entry->ifa_addr);
		print_address(entry->ifa_netmask);
		print_address(entry->ifa_broadaddr);
		puts("");
	}
	freeifaddrs(list);
}

static struct ifreq ask(int fd, unsigned long request, struct ifreq question)
{
	if (ioctl(fd, request, &question))
		err(1, "ioctl %#lx on %s", request, question.ifr_name);
	return question;
}

static void describe(int fd, const struct ifreq *entry)
{
	const int index = ask(fd, SIOCGIFINDEX, *entry).ifr_ifindex;
	const struct ifreq address = ask(fd, SIOCGIFADDR, *entry);
	const struct ifreq netmask = ask(fd, SIOCGIFNETMASK, *entry);
	const struct ifreq hardware = ask(fd, SIOCGIFHWADDR, *entry);
	const struct ifreq named = ask(fd, SIOCGIFNAME, (struct ifreq){ .ifr_ifindex = index });

	printf("ioctl %s %d %#x %d", named.ifr_name, index,
	       (unsigned short)ask(fd, SIOCGIFFLAGS, *entry).ifr_flags,
	       ask(fd, SIOCGIFMTU, *entry).ifr_mtu);
	print_address(&address.ifr_addr);
	print_address(&netmask.ifr_netmask);
	print_mac(hardware.ifr_hwaddr.sa_data);
	puts("");
}

static void list_configured(int fd)
{
	static struct ifreq entries[1024];
	struct ifconf size = { 0 };
	struct ifconf list = { .ifc_len = sizeof(entries), .ifc_req = entries };

	if (ioctl(fd, SIOCGIFCONF, &size) || ioctl(fd, SIOCGIFCONF, &list))
		err(1, "SIOCGIFCONF");

	struct ifconf cramped = { .ifc_len = list.ifc_len - 1, .ifc_req = entries };

	if (size.ifc_len != list.ifc_len || ioctl(fd, SIOCGIFCONF, &cramped) ||
	    cramped.ifc_len >= list.ifc_len + !list.ifc_len)
		errx(1, "SIOCGIFCONF's sizes disagree");
	for (size_t i = 0; i < (size_t)list.ifc_len / sizeof(*entries); i++)
		describe(fd, &entries[i]);
}

static void find_neighbour(int fd, const char *address)
{
	struct arpreq request = { .arp_pa.sa_family = AF_INET, .arp_dev = "vfab0" };

	inet_pton(AF_INET, address, &((struct sockaddr_in *)&request.arp_pa)->sin_addr);
	printf("arp %s", address);
	if (ioctl(fd, SIOCGARP, &request))
		printf(" %m");
	else
		print_mac(request.arp_ha.sa_data);
	puts("");
}

/* The arguments are IPv4 addresses to look up on the node's interface. */
int main(int argc, char **argv)
{
	const int fd = socket(AF_INET, SOCK_DGRAM, 0);
	struct if_nameindex *names = if_nameindex();

	if (fd < 0 || !names)
		err(1, "setting up");
	for (const struct if_nameindex *name = names; name->if_index; name++)
		printf("if_nameindex %s %u\n", name->if_name, name->if_index);
	if_freenameindex(names);
	list_addresses();
	list_configured(fd);
	for (int i = 1; i < argc; i++)
		find_neighbour(fd, argv[i]);
	return 0;
}
