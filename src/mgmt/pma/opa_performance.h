/* mgmt/pma/opa_performance.h: the performance agent's answers in Omni-Path's class version,
 * from the same counts as InfiniBand's. */
#pragma once

#include "mgmt/mad/port.h"

/* Replies to a Get or a Set of base version 0x80. */
void opa_performance_answer(const struct mad_datagram *request);

/* For a counter that was reset in InfiniBand's class version. */
void opa_performance_clear_lanes(struct subnet_port *port, enum port_counter cleared);
