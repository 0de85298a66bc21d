/* net/eth/eth.h: fills a RoCE port's GID table, and changes it while programs run. */
#pragma once

#include "net/fabric.h"
#include "proto/ib/packet.h"

#include <stddef.h>

/* How long a table must be for its first contents. */
uint32_t gid_layout_entries(const struct gid_layout *layout);

/* The first contents, as the fabric's layout has them. */
void gid_table_fill(struct node *node, struct port *port);

/* Takes the first slot that is empty and that nothing still uses. Returns it, or -ENOSPC. */
int gid_table_add(struct device *device, struct port *port, const struct gid_entry *entry);
/* Queue pairs and address handles that use the entry stay, but reach nobody. */
void gid_table_delete(struct device *device, struct port *port, uint32_t index);

/* The name of the network interface that an entry of the port belongs to. */
void gid_interface_name(const struct node *node, const struct port *port,
			const struct gid_entry *entry, char name[IF_NAMESIZE]);

/* A packet over IP as the Ethernet frame that would carry it. */

/* Writes ETHERNET_BYTES and packet_bytes(), and returns their sum. */
size_t ethernet_encode(const struct packet *packet, uint8_t *to);

/* The Ethernet frames of an adapter that sends plain UDP datagrams over IPv4.
 * They are packets on the link, and find their receiver by address and port. */

/* The registry's hooks, whose owner is the fabric. */
bool frames_transmit(void *owner, struct device *from, uint8_t *frame, uint32_t length);
int frames_claim_port(void *owner, const struct device *device, uint16_t port, bool claimed);

/* For a plain datagram that has reached the device undamaged. */
void frames_deliver(struct device *device, const struct packet *packet);
