/* net/wire/sender.h: writes packets to a UDP socket, many with each system call. */
#pragma once

#include "net/wire/address.h"
#include "proto/ib/packet.h"

struct wire_sender;

/* NULL when memory runs out. Release it with free. */
struct wire_sender *wire_sender_create(int fd, const struct wire_address *address);
/* Returns how many it took, fewer than `count` if the socket is full. It adds those of them that
 * the host refused to `*refused`. */
uint32_t wire_sender_send(struct wire_sender *sender, const struct packet *packets, uint32_t count,
			  uint64_t *refused);
