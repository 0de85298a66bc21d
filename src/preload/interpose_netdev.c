/* Makes the interface that the node's GIDs name known to the program. */
#include "base/netdev.h"
#include "preload/next.h"
#include "preload/settings.h"

#include <net/if.h>
#include <string.h>

INTERPOSE unsigned int if_nametoindex(const char *name)
{
	if (settings_get() && strcmp(name, NETDEV_NAME) == 0)
		return NETDEV_INDEX;
	return NEXT(if_nametoindex)(name);
}

INTERPOSE char *if_indextoname(unsigned int index, char name[IF_NAMESIZE])
{
	if (index == NETDEV_INDEX && settings_get())
		return memcpy(name, NETDEV_NAME, sizeof(NETDEV_NAME));
	return NEXT(if_indextoname)(index, name);
}
