/* core/violation.h: counts a packet with a wrong key, and tells the port's subnet agent. */
#pragma once

#include "datapath/qp.h"

/* Who sent a packet. */
struct packet_source {
	uint32_t lid, qpn;
	uint8_t sl;
};

/* `qp` is the one that refused it. */
void violation_record(struct view *view, const struct qp *qp, enum packet_key kind, uint32_t key,
		      struct packet_source source);
