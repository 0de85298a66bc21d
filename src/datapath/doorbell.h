/* datapath/doorbell.h: what a posting thread does for the adapter. */
#pragma once

#include "datapath/qp.h"

/* Carries what is posted by the direct path, and leaves the rest to the service. */
void doorbell_ring(struct view *view, struct qp *qp);
