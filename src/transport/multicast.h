/* transport/multicast.h: hands a datagram to every member of a group. Only the service can. */
#pragma once

#include "transport/datagram.h"

/* Skips the first `*served` members and counts those it serves, so that after ANSWER_BUSY it can
 * go on where it stopped. */
RARE enum answer multicast_deliver(struct worker *worker, const union ibv_gid *group,
				   const struct datagram *datagram, uint32_t *served);

void multicast_count_sent(struct view *view, const struct qp *qp, const struct datagram *datagram);
