/* core/abandon.h: fails every queue pair of a fabric whose service has gone.
 * It needs nothing but the shared contexts. */
#pragma once

#include "datapath/qp.h"

/* Flushes all that is posted, also to an SRQ, and sends the completion events. Receives have no
 * doorbell, so call it again for later ones. False if a poster's lock has kept something
 * back. */
bool abandon_queues(struct view *view);
