/* check/inspection.h: looks at posted requests, under --check, for bugs that pass silently. */
#pragma once

#include "datapath/executor.h"
#include "datapath/qp.h"

/* For a poster, before its doorbell. False if it has met something to warn of or to hold: then it
 * has the service call inspect_posted, and waits for that. */
RARE bool inspect_quietly(struct view *view, struct qp *qp);
/* The rest are the service's. This one may hold the first request back for a moment. */
void inspect_posted(struct view *view, struct qp *qp);
/* Comes before the held request is sent. The caller holds the sender's lock. */
void inspect_held(struct view *view, struct qp *qp, void *ring);
