/* datapath/carry.h: an executor carries a request's packets itself. It cuts them with the
 * requester's code, has the responder's admit and sequence them, and tells the service by its tap.
 * The rest of the step is the direct path's, so this too is only a shortcut for success. */
#pragma once

#include "datapath/clearance.h"
#include "datapath/responder.h"

/* These two precede the placement of the scratch's request and data. They return NULL or false for
 * what only the service's transport may send. The first gives what the packets ask of the peer. */
const struct inbound *carry_connected(struct executor *executor, struct qp *qp, struct qp *peer,
				      uint32_t offset, uint32_t length);
bool carry_datagram(struct executor *executor, struct qp *qp, struct qp *peer, struct ah *ah,
		    bool has_grh);
/* Follows the placement, and returns what stands of it. The calls are apart so that a post's stack
 * is no deeper than on the direct path. */
enum placement carry_end(struct executor *executor, enum placement placement, bool is_last);

/* For the service: whether captures and rules would let the message be carried, even after `slack`
 * more packets. */
bool carry_is_allowed(struct view *view, const struct passage *passage, uint32_t slack);
