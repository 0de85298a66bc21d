/* service/listener.h: accepts this user's connections, and tells those that it has no room for. */
#pragma once

#include "base/loop.h"

struct listener {
	/* Takes over a non-blocking socket and returns 0, or leaves it and returns -errno. */
	int (*adopt)(struct listener *listener, int fd, pid_t pid);
	/* Says why a connection is about to be closed unheard. */
	void (*refuse)(int fd, int code);

	struct loop *loop;
	struct watch watch;
	struct timer pause;
	int spare_fd; /* given up to say that descriptors have run out */
	struct watch door;
	int door_outside;
};

/* Set the two callbacks first. Takes over `fd`. Returns 0 or -errno; stop it in either case. */
int listener_start(struct listener *listener, struct loop *loop, int fd);
/* Returns a datagram socket, which stays the listener's, or -errno. Whoever has it, of any user,
 * connects by sending one byte and one end of a socket pair. */
int listener_open_door(struct listener *listener);
void listener_stop(struct listener *listener);
