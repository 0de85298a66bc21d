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
	uint16_t link;

	if (settings_get() && interface_is_named(name, &link))
		return netdev_index(link);
	return NEXT(if_nametoindex)(name);
}

INTERPOSE char *if_indextoname(unsigned int index, char name[IF_NAMESIZE])
{
	uint16_t link;

	if (interface_has_index(index, &link) && settings_get())
		return netdev_name(link, name);
	return NEXT(if_indextoname)(index, name);
}

/* if_freenameindex frees each name, and then the array. */
INTERPOSE struct if_nameindex *if_nameindex(void)
{
	struct if_nameindex *host = NEXT(if_nameindex)();
	size_t count = 0;
	struct netdev netdev;

	if (!host || !interface_read(&netdev))
		return host;
	while (host[count].if_index)
		count++;

	struct if_nameindex *all = reallocarray(host, count + netdev.link_count + 1, sizeof(*all));
	bool is_whole = all != NULL;

	for (uint32_t i = 0; is_whole && i < netdev.link_count; i++) {
		char *name = strdup(netdev_name(netdev.links[i], (char[IF_NAMESIZE]){ 0 }));

		is_whole = name != NULL;
		if (name)
			all[count++] = (struct if_nameindex){ netdev_index(netdev.links[i]), name };
		all[count] = (struct if_nameindex){ 0 };
	}
	if (is_whole)
		return all;
	if_freenameindex(all ? all : host);
	errno = ENOBUFS;
	return NULL;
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
	uint16_t link;

	if (scope && scope - host < INET6_ADDRSTRLEN && interface_is_named(scope + 1, &link) &&
	    settings_get()) {
		(void)snprintf(numeric, sizeof(numeric), "%.*s%%%u", (int)(scope - host), host,
			       netdev_index(link));
		host = numeric;
	}
	return NEXT(getaddrinfo)(host, service, hints, results);
}
