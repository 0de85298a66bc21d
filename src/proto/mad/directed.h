/* proto/mad/directed.h: the route of a directed SMP, and what each node does with it (IBA 14.2.2).
 */
#pragma once

#include "proto/opa/mad.h"

enum {
	DIRECTED_HOPS_MAX = 63,
	DIRECTED_PERMISSIVE_LID = 0xffff,
};

#define DIRECTED_FIELDS(X)                                                                         \
	X(DIRECTED_RETURNING, 4, 0, 1, DECIMAL)                                                    \
	X(DIRECTED_STATUS, 4, 1, 15, HEX)                                                          \
	X(DIRECTED_HOP_POINTER, 6, 0, 8, DECIMAL)                                                  \
	X(DIRECTED_HOP_COUNT, 7, 0, 8, DECIMAL)                                                    \
	X(DIRECTED_SLID, 32, 0, 16, DECIMAL)                                                       \
	X(DIRECTED_DLID, 34, 0, 16, DECIMAL)                                                       \
	X(DIRECTED_INITIAL_PATH, 128, 0, 512, BYTES)                                               \
	X(DIRECTED_RETURN_PATH, 192, 0, 512, BYTES)
DEFINE_LAYOUT(DIRECTED, MAD_SIZE);

/* How an SMP came to the node that is to handle it. */
enum directed_entry {
	DIRECTED_SENT_HERE,
	DIRECTED_CAME_BY_CABLE, /* to the permissive LID */
	DIRECTED_CAME_BY_LID,
};

struct directed_place {
	enum directed_entry entry;
	bool is_switch;
	uint8_t port; /* by which it came, or from which it is sent */
};

struct directed_move {
	enum {
		DIRECTED_DISCARD,
		DIRECTED_DELIVER,
		DIRECTED_LEAVE_BY_PORT,
		DIRECTED_LEAVE_FOR_LID,
	} kind;
	uint32_t target; /* the port or the LID */
};

/* False if its way begins with a part that is routed by LID. */
bool directed_starts_at_sender(struct bytes smp);
/* Moves the hop pointer and records the return path. `smp` has all of its route, laid out as its
 * base version has it. */
struct directed_move directed_step(struct writable_bytes smp, struct directed_place place);
