/* mgmt/pma/pma.h: the agent on every InfiniBand node that reads and resets its ports'
 * counters (IBA 16.1). The basic and the extended attribute show the same counts. */
#pragma once

#include "core/counters.h"
#include "mgmt/mad/mad.h"
#include "net/fabric.h"
#include "net/subnet/subnet.h"

#define PERFORMANCE_RESPONSE_TIME 18 /* 4.096 us times 2 to this power: about a second */

/* It keeps no state, so nothing stops it. */
void performance_agent_start(struct fabric *fabric);

/* NULL for a port that has never counted, so that reading makes no counters. */
struct port_counters *performance_counters(struct subnet_port *port);

/* A port's counters as the specification names them. */

/* As "PortXmitData". */
const char *port_counter_name(enum port_counter counter);

/* The performance agent's answers in Omni-Path's class version,
 * from the same counts as InfiniBand's. */

/* Replies to a Get or a Set of base version 0x80. */
void opa_performance_answer(const struct mad_datagram *request);

/* For a counter that was reset in InfiniBand's class version. */
void opa_performance_clear_lanes(struct subnet_port *port, enum port_counter cleared);
