/* datapath/admission.h: whether a packet is for the queue pair that it names (9.6.1). */
#pragma once

#include "datapath/qp.h"

enum admission {
	ADMISSION_GRANTED,
	ADMISSION_REFUSED,
	ADMISSION_WRONG_PARTITION,
};

static inline bool state_receives(enum ibv_qp_state state)
{
	return state >= IBV_QPS_RTR && state <= IBV_QPS_SQE;
}

/* The checks that every service has. */
static inline enum admission admission_at_port(struct view *view, const struct qp *qp, uint8_t port,
					       uint16_t pkey)
{
	if (!state_receives(qp_state(qp)) || port != qp->attr.port_num)
		return ADMISSION_REFUSED;
	return likely(pkeys_match(pkey, qp_pkey(view, qp))) ? ADMISSION_GRANTED
							    : ADMISSION_WRONG_PARTITION;
}

/* Those, and that the opcode and the sender fit the queue pair. It changes nothing. */
enum admission admission_of(struct view *view, const struct qp *qp, uint8_t port, uint8_t opcode,
			    uint16_t pkey, const struct network_header *network);

/* Whether every packet between two connected queue pairs would arrive and be admitted, and have the
 * size that the other expects. Only then can the direct path stand in for them. */
RARE bool connection_is_direct(struct view *view, struct qp *qp, struct qp *peer);
