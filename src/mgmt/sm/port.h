/* mgmt/sm/port.h: the port that a subnet manager runs on, whether the service's or libibumad's.
 * Its owner hands whatever arrives to sm_receive, never from inside `send`. */
#pragma once

#include "proto/mad/mad.h"

/* The far end. An SMP needs only `lid`. The MAD's class chooses between QP0 and QP1. */
struct sm_address {
	uint32_t lid, qpn, qkey;
	uint16_t pkey_index;
	uint8_t sl, path_bits;
	bool is_global;
	uint8_t gid[16];
};

/* Embed it, and find the owner with container_of. */
struct sm_port {
	/* Copies `mad`. With RMPP's active flag it has any length: its headers once, then all the
	 * data. `timeout_ms` is how long the port lets a response in, or 0 if none is awaited; it
	 * neither retries a request nor reports a time-out. The port may overwrite the high half of
	 * a request's transaction ID. Returns 0 or -errno. */
	int (*send)(struct sm_port *port, const struct sm_address *to, struct bytes mad,
		    uint32_t timeout_ms);
	/* How many SMPs may be under way, up to SM_WINDOW_MAX. */
	uint32_t window;
};
