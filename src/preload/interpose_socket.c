/* Keeps libibverbs from finding the machine's real adapters through netlink. */
#include "preload/next.h"
#include "preload/settings.h"

#include <linux/netlink.h>
#include <sys/socket.h>

INTERPOSE int socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA && settings_get()) {
		errno = EPROTONOSUPPORT;
		return -1;
	}
	return NEXT(socket)(domain, type, protocol);
}
