/* fabric/interface.h: what a node's network interface looks like, given its ports. */
#pragma once

#include "base/netdev.h"
#include "fabric/fabric.h"

/* As in Linux, each GID of a RoCE port is an address of the interface. */
void node_describe_interface(const struct node *node, struct netdev *netdev);
