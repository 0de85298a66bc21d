/* datapath/direct.h: the direct path: one thread carries a request to its responder, and ends it
 * at both ends. It is a shortcut for success: whatever would fail or wait is left to packets. */
#pragma once

#include "datapath/qp.h"

enum direct_result {
	DIRECT_ADVANCED, /* the request has ended, or a part of it is placed */
	DIRECT_BUSY,
	DIRECT_DECLINED, /* a poster also declines what only the service can do */
};

/* Takes the request at the head on by at most `most_bytes`. It is then in the worker's scratch.
 * The caller holds the sender's lock, and that side has no completion waiting. */
enum direct_result direct_send(struct executor *executor, struct qp *qp, void *ring,
			       uint32_t most_bytes);
