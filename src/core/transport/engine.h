/* core/transport/engine.h: what the service does for a queue pair while its program does nothing:
 * retries, flushes, and whatever a poster had to leave. */
#pragma once

#include "base/loop.h"
#include "core/qp.h"
#include "datapath/qp.h"
#include "proto/ib/packet.h"

/* For registry.qp_work. */
void engine_attend_qp(struct timer *timer);

/* How the service works through a send queue that needs no packets
 * yet. */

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

/* Where packets enter the transport. They leave through the registry's
 * `transmit` hook, and time is that of the registry's timers. Only the service runs this. */

/* Takes packets that reached `port`, in any mix of queue pairs. One for QPN_MULTICAST goes to its
 * group's members behind that port. It may call `transmit`. Port traffic is the link's to count.
 * Returns how many were for a queue pair that does not exist. */
uint32_t packet_path_receive(struct device *device, uint8_t port, const struct packet *packets,
			     uint32_t count);

/* Goes on with the packets and replies that had to wait. Returns when to call it again. */
uint64_t packet_path_attend(struct qp_record *record);
