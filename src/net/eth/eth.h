/* net/eth/eth.h: Ethernet as a link layer, which carries RoCE and plain UDP datagrams. Its GIDs are
 * IP addresses, which may change while programs run. */
#pragma once

#include "net/fabric.h"

/* For packets from the wire whose CRC is right. They may be delivered inside the call. */
void ethernet_receive(void *fabric, const struct packet *packets, uint32_t count);

/* How long a GID table must be for its first contents. */
uint32_t gid_layout_entries(const struct gid_layout *layout);
/* Takes the first slot that is empty and that nothing still uses. Returns it, or -ENOSPC. */
int gid_table_add(struct device *device, struct port *port, const struct gid_entry *entry);
/* Queue pairs and address handles that use the entry stay, but reach nobody. */
void gid_table_delete(struct device *device, struct port *port, uint32_t index);
/* The name of the network interface that an entry of the port belongs to. */
void gid_interface_name(const struct node *node, const struct port *port,
			const struct gid_entry *entry, char name[IF_NAMESIZE]);
