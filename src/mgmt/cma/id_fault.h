/* mgmt/cma/id_fault.h: the events of rdma_cm that fault rules cause. */
#pragma once

#include "fault/faults.h"
#include "mgmt/cma/id.h"

/* For fault_events.search_cm. */
void cm_fault_search(struct fault *fault);
/* Whether the answer that the identifier waits for must be that error. */
bool cm_fault_replaces(const struct cm_id *id, enum cm_fault type);
/* Whether a rule ends the attempt to connect. Then no request is to be sent, and the event comes.
 */
bool cm_fault_stops_request(struct cm_id *id);
/* Rules that wait for a connection get their turn. */
void cm_fault_note_established(struct cm_id *id);
