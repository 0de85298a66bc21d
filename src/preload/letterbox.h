/* preload/letterbox.h: a caller's use of its connection's letterbox, and its brief spin for the
 * reply. Only the thread that has the connection calls these. They need little stack. */
#pragma once

#include "base/clock.h"
#include "proto/service/letterbox.h"
#include "proto/service/protocol.h"

/* It starts as zeros, and so does each new connection. */
struct letterbox_user {
	uint16_t ticket, served_on; /* from the last reply */
	struct spin_record spins;
	struct letterbox *awaited; /* whose reply slot we have opened, or NULL */
};

/* Gives the fabric's array, which stays mapped. */
void letterboxes_bind(struct letterbox *all);

/* Begins a call: sets `request->spins_on`, and offers the letterbox for the reply. */
void letterbox_begin_call(struct letterbox_user *user, struct request *request);
/* False if the request has to go by the socket. Keeps errno. */
bool letterbox_send(const struct letterbox_user *user, const struct iovec *parts,
		    size_t part_count);
/* Looks at the letterbox and the socket for some tens of microseconds. False if nothing has come.
 */
bool letterbox_spin(struct letterbox_user *user, const int *socket);
/* Withdraws the offer. Returns the letterbox if the reply is there, or else NULL. */
const struct letterbox *letterbox_end_call(struct letterbox_user *user);
