/* net/frames.h: the Ethernet frames of an adapter that sends plain UDP datagrams over IPv4.
 * They are packets on the link, and find their receiver by address and port. */
#pragma once

#include "net/fabric.h"
#include "proto/ib/packet.h"

/* The registry's hooks, whose owner is the fabric. */
bool frames_transmit(void *owner, struct device *from, uint8_t *frame, uint32_t length);
int frames_claim_port(void *owner, const struct device *device, uint16_t port, bool claimed);

/* For a plain datagram that has reached the device undamaged. */
void frames_deliver(struct device *device, const struct packet *packet);
