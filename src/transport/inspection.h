/* transport/inspection.h: looks at posted requests, under --check, for bugs that pass silently. */
#pragma once

#include "hca/qp.h"
#include "hca/worker.h"

/* Comes before a doorbell, and may hold the first request back for a moment. */
RARE void inspect_posted(struct view *view, struct qp *qp);
/* Comes before the held request is sent. The caller holds the sender's lock. */
RARE void inspect_held(struct worker *worker, struct qp *qp, void *ring);
