/* net/wire/receiver.h: reads datagrams from a UDP socket, and passes on those that are sound
 * packets. Nothing in them is trusted. */
#pragma once

#include "net/wire.h"

struct wire_receiver;

/* The payloads are borrowed for the call. */
typedef void wire_delivery(void *owner, const struct packet *packets, uint32_t count);

/* `port` is the socket's. At any but RoCE's, datagrams are plain. NULL when memory runs out.
 * Release it with free. */
struct wire_receiver *wire_receiver_create(int fd, const union ibv_gid *own, uint16_t port,
					   wire_delivery *deliver, void *owner);
/* Reads one batch, if there is any, and adds what it drops to `drops`. */
void wire_receiver_poll(struct wire_receiver *receiver, struct wire_drops *drops);
