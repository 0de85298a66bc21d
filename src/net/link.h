/* net/link.h: carries packets from port to port: through the fault rules and the capture, then
 * by a queue to a local port or to the wire, or through the switches of a subnet. It counts the
 * ports' traffic. */
#pragma once

#include "net/fabric.h"
#include "proto/ib/packet.h"

/* NULL when memory runs out. */
struct link *link_create(struct fabric *fabric);
void link_destroy(struct link *link);

/* Copies what it takes, and delivers from the loop. Takes fewer than `count` while it is full. */
uint32_t link_transmit(struct link *link, struct device *from, uint8_t port,
		       const struct packet *packets, uint32_t count);
/* For a sender that cannot try again: the packet waits behind a full queue. */
void link_transmit_one(struct link *link, struct device *from, uint8_t port,
		       const struct packet *packet);
/* The same from any port of a subnet. A switch's port 0 forwards by its table. With the permissive
 * LID, the packet crosses the port's cable and no more. */
struct subnet_port;
void link_transmit_from(struct link *link, struct subnet_port *from, const struct packet *packet);

/* For packets from the wire whose CRC is right. They may be delivered inside the call. */
void link_receive(struct link *link, const struct packet *packets, uint32_t count);
/* The wire has room again. */
void link_resume(struct link *link);
