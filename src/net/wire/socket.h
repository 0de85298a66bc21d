/* net/wire/socket.h: a wire's UDP socket, which is written and read many packets at a time. Nothing
 * that arrives is trusted, and only sound packets are passed on. */
#pragma once

#include "net/wire/wire.h"

struct wire_socket {
	int fd;
	uint16_t port;
};

/* These return a descriptor that never blocks, or -errno. */
int wire_socket_open(const struct wire_address *address, const struct wire_interface *interface,
		     uint16_t port, struct error *err);
/* The socket only sends. */
int wire_socket_open_source(const struct wire_address *address,
			    const struct wire_interface *interface, uint16_t port);
/* The socket only receives: the RoCE packets for the group that arrive at the interface. */
int wire_socket_open_group(const union ibv_gid *group, const struct wire_interface *interface);
/* Programs may keep a socket open after we have closed it. This frees its port all the same. */
void wire_socket_retire(int fd);

/* `fd` is any socket of the address. NULL when memory runs out. Release it with free. */
struct wire_sender *wire_sender_create(int fd, const struct wire_address *address);
/* The enum udp_feature bits that it has not had to give up. */
uint8_t wire_sender_features(const struct wire_sender *sender);
/* Returns how many it took, fewer than `count` if the socket is full. It adds those of them that
 * the host refused to `*refused`. */
uint32_t wire_sender_send(struct wire_sender *sender, struct wire_socket socket,
			  const struct packet *packets, uint32_t count, uint64_t *refused);

/* `port` is the socket's. At any but RoCE's, datagrams are plain. NULL when memory runs out.
 * Release it with free. */
struct wire_receiver *wire_receiver_create(int fd, const union ibv_gid *own, uint16_t port,
					   wire_delivery *deliver, void *owner);
/* Reads one batch, if there is any, and adds what it drops to `drops`. Returns whether it has
 * delivered a request. */
bool wire_receiver_poll(struct wire_receiver *receiver, struct wire_drops *drops);
/* The same for what is left of a message that someone else has read. */
void wire_receiver_take(struct wire_receiver *receiver, struct udp_envelope envelope,
			struct bytes rest, struct wire_drops *drops);
