#include "preload/network/loopback.h"

#include "preload/network/interface.h"
#include "preload/next.h"
#include "preload/settings.h"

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
