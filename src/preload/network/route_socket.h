/* preload/network/route_socket.h: adds the node's interface to what a NETLINK_ROUTE socket says.
 *
 * The socket is the kernel's, and gets every request. Only the message that ends an answer is
 * replaced. Its datagram stays queued until the program has read all that stands for it, so poll,
 * time-outs and notifications work as they do outside. */
#pragma once

/* Takes a new socket into the table. If memory is short, it shows the host's interfaces alone. */
void route_socket_adopt(int fd);
