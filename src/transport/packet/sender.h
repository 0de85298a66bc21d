/* transport/packet/sender.h: runs a send queue on the packet path, from taking it over from the
 * posters to handing it back. The caller holds the sender's lock. */
#pragma once

#include "transport/packet/flow.h"
#include "transport/send_queue.h"

/* After send_queue_run has returned PROGRESS_PACKETS. Sets `*due_ns` for PROGRESS_WAITING.
 * With PROGRESS_MORE, the posters may own the queue again. */
enum progress packet_sender_run(struct worker *worker, struct qp_record *record, uint64_t *due_ns);
