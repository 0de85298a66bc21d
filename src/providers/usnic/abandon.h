/* providers/usnic/abandon.h: returns a queue pair's descriptors once the service has gone. */
#pragma once

#include "datapath/qp.h"

/* The card has no flush. So sends complete and are lost, and receives complete as damaged. */
void usnic_abandon(struct view *view, struct qp *qp);
