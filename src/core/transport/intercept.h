/* core/transport/intercept.h: holds or fails the requests of a screened queue pair. Only the
 * service does. The caller holds the lock of the side in question. */
#pragma once

#include "core/transport/send_queue.h"

/* Notes when requests were posted, so that they are held side by side. */
RARE void intercept_note_posted(struct view *view, struct qp *qp, void *ring);
/* Whether the request that far from the head may start. If it is held, the engine comes back. */
RARE bool intercept_passes(struct view *view, struct qp *qp, void *ring, uint32_t position);
/* For a head that did not pass: fails it if that is its outcome, with the effects on the peer. */
RARE enum progress intercept_stop_head(struct view *view, struct qp *qp, void *ring);
/* The send queue is being flushed. */
RARE void intercept_flush(struct view *view, struct qp *qp);
/* What the claimed receive must end with. */
RARE enum ibv_wc_status intercept_receive(struct view *view, struct qp *qp);
