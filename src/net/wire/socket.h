/* net/wire/socket.h: opens the UDP socket of a wire. */
#pragma once

#include "net/wire/address.h"

#include <linux/in6.h>

/* glibc lacks it, and some versions of the kernel's header hide it from glibc's users. */
#ifndef IPV6_FLOWINFO
#define IPV6_FLOWINFO 11
#endif

/* Returns a descriptor that never blocks, or -errno. */
int wire_socket_open(const struct wire_address *address, uint16_t port, struct error *err);
/* Whether the kernel knows UDP_SEGMENT. The interface may still refuse it. */
bool wire_socket_can_segment(int fd);
