/* core/transport/send_queue.h: how the service works through a send queue that needs no packets
 * yet. */
#pragma once

#include "datapath/qp.h"

enum progress {
	PROGRESS_IDLE,	  /* nothing to do until the next doorbell */
	PROGRESS_WAITING, /* for a time */
	PROGRESS_BLOCKED, /* on something that is busy */
	PROGRESS_MORE,	  /* the budget ran out */
	PROGRESS_PACKETS, /* the requester must go on with it */
};

/* Does one turn's worth. Sets `*due_ns` for PROGRESS_WAITING. The caller holds the sender's lock.
 */
enum progress send_queue_run(struct view *view, struct qp *qp, uint64_t *due_ns);

/* Before the doorbell, while posts can fail: accepts the requests that are new, or discards them.
 */
void send_queue_admit(struct view *view, struct qp *qp, bool accepts);
