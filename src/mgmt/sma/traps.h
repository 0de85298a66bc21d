/* mgmt/sma/traps.h: an end port's notices, which it sends to its manager as traps until
 * they are repressed (IBA 13.4.9, 14.3). */
#pragma once

#include "mgmt/sma/state.h"

/* A notice is kept in InfiniBand's layout, followed by the whole LIDs of an offending packet. */
#define WIDE_NOTICE_FIELDS(X)                                                                      \
	X(WIDE_NOTICE_SLID, 64, 0, 32, DECIMAL)                                                    \
	X(WIDE_NOTICE_DLID, 68, 0, 32, DECIMAL)
#define WIDE_NOTICE_SIZE 72
DEFINE_LAYOUT(WIDE_NOTICE, WIDE_NOTICE_SIZE);

/* Returns the notice, for the caller to fill in the details; it is sent later, from the loop.
 * It replaces one of the same number about the same port. Empty without memory. */
struct writable_bytes trap_raise(struct subnet_port *about, enum trap_number number);
void trap_repress(struct subnet_port *end_port, uint64_t transaction);
void traps_release(struct sma *sma);
