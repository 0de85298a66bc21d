/* transport/send_queue.h: works through a send queue, in the posting thread or in the service. */
#pragma once

#include "hca/qp.h"

enum progress {
	PROGRESS_IDLE,	  /* nothing to do until the next doorbell */
	PROGRESS_WAITING, /* for the attempt's `not_before_ns` */
	PROGRESS_BLOCKED, /* on something that is busy, or that only the service can do */
	PROGRESS_MORE,	  /* the budget ran out */
	PROGRESS_PACKETS, /* the service must go on with it on the packet path */
};

/* Executes at most `budget` requests. The caller holds the sender's lock. */
enum progress send_queue_run(struct worker *worker, struct qp *qp, uint32_t budget);

/* The doorbell. It never waits: what cannot be done now is left to the service. Returns 0, or
 * -EINVAL, with the requests discarded, in a state that takes none. */
int send_queue_ring(struct view *view, struct qp *qp);
/* Before the doorbell, while posts can fail: accepts the requests that are new, or discards them.
 */
RARE void send_queue_admit(struct view *view, struct qp *qp, bool accepts);
