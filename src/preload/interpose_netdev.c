/* Makes the interface that the node's GIDs name known to libc's lookups, which ask the kernel by
 * ways that cannot be interposed. */
#include "preload/network/ifaddrs.h"
#include "preload/network/interface.h"
#include "preload/next.h"
#include "preload/settings.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

INTERPOSE unsigned int if_nametoindex(const char *name)
{
	if (settings_get() && interface_is_named(name))
		return NETDEV_INDEX;
	return NEXT(if_nametoindex)(name);
}

INTERPOSE char *if_indextoname(unsigned int index, char name[IF_NAMESIZE])
{
	if (index == NETDEV_INDEX && settings_get())
		return memcpy(name, NETDEV_NAME, sizeof(NETDEV_NAME));
	return NEXT(if_indextoname)(index, name);
}

/* if_freenameindex frees each name, and then the array. */
INTERPOSE struct if_nameindex *if_nameindex(void)
{
	struct if_nameindex *host = NEXT(if_nameindex)();
	size_t count = 0;

	if (!host || !settings_get())
		return host;
	while (host[count].if_index)
		count++;

	char *name = strdup(NETDEV_NAME);
	struct if_nameindex *all = name ? reallocarray(host, count + 2, sizeof(*all)) : NULL;

	if (!all) {
		free(name);
		if_freenameindex(host);
		errno = ENOBUFS;
		return NULL;
	}
	all[count] = (struct if_nameindex){ NETDEV_INDEX, name };
	all[count + 1] = (struct if_nameindex){ 0 };
	return all;
}

INTERPOSE int getifaddrs(struct ifaddrs **list)
{
	const int result = NEXT(getifaddrs)(list);
	struct netdev netdev;

	if (result != 0 || !interface_read(&netdev))
		return result;

	struct ifaddrs *host = *list;

	*list = ifaddrs_extend(host, &netdev);
	freeifaddrs(host);
	return *list ? 0 : -1;
}

/* libc takes the scope of "fe80::1%vfab0" only as a number. */
INTERPOSE int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
			  struct addrinfo **results)
{
	const char *scope = host ? strchr(host, '%') : NULL;
	char numeric[INET6_ADDRSTRLEN + sizeof("%4294967295")];

	if (scope && scope - host < INET6_ADDRSTRLEN && interface_is_named(scope + 1) &&
	    settings_get()) {
		(void)snprintf(numeric, sizeof(numeric), "%.*s%%%d", (int)(scope - host), host,
			       NETDEV_INDEX);
		host = numeric;
	}
	return NEXT(getaddrinfo)(host, service, hints, results);
}
