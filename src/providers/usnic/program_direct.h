/* providers/usnic/program_direct.h: a usNIC's direct path. The program's thread carries each frame
 * to its receiver, and ends it at both ends. Whatever else a frame meets is left to the service. */
#pragma once

#include "datapath/qp.h"

void usnic_ring_doorbell(struct view *view, struct qp *qp);
