/* base/netdev.h: the network interface that every node appears to have. */
#pragma once

#define NETDEV_NAME "vfab0"
/* The kernel counts its own up from 1, so it does not come this far. */
#define NETDEV_INDEX 0xfab000U
