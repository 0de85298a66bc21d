/* preload/network/ioctl.h: the socket ioctls that ask about an interface or a neighbour. */
#pragma once

#include <linux/sockios.h>
#include <stdbool.h>
#include <sys/ioctl.h>

static inline bool is_socket_ioctl(unsigned long request)
{
	return _IOC_TYPE(request) == SOCK_IOC_TYPE;
}

/* Asks the kernel, and answers where it does not know the node's interface. Returns as ioctl does,
 * but with -errno. */
int network_ioctl(int fd, unsigned long request, void *argument);
