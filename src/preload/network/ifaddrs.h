/* preload/network/ifaddrs.h: adds the node's interface to what getifaddrs returns. */
#pragma once

#include "base/netdev.h"

#include <ifaddrs.h>

/* A copy of the host's list with the interface's entries last, so that whoever takes the first one
 * that suits still gets the host's. Like libc's, it is one allocation. NULL if memory is short. */
struct ifaddrs *ifaddrs_extend(const struct ifaddrs *host, const struct netdev *netdev);
