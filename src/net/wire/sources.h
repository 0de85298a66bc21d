/* net/wire/sources.h: the sockets from which one rail sends RoCE. A socket has one UDP source port,
 * so each port that queue pairs use gets its own for as long as they use it. */
#pragma once

#include "core/registry.h"
#include "net/wire/socket.h"

/* `listener` is the socket at RoCE's own port, which serves when no other can be had. The rest is
 * borrowed too. NULL when memory runs out. */
struct wire_sources *wire_sources_create(struct registry *registry,
					 const struct wire_address *address,
					 const struct wire_interface *interface, int listener);
void wire_sources_destroy(struct wire_sources *sources);

/* Lends the socket for that source port to programs, and sets its `export` and `port`. RoCE's own
 * port names the listener. False if there is no export to be had. */
bool wire_sources_lend(struct wire_sources *sources, uint16_t port, struct wire_source *lent);

/* The socket for packets that all have one source port, which it has unless that is taken or too
 * many are in use. NULL while the rail's sockets together hold as much as one may. */
const struct wire_socket *wire_sources_take(struct wire_sources *sources,
					    const struct packet *packets, uint32_t count);
