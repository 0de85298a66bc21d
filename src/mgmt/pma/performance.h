/* mgmt/pma/performance.h: the agent on every InfiniBand node that reads and resets its ports'
 * counters (IBA 16.1). The basic and the extended attribute show the same counts. */
#pragma once

#include "net/fabric.h"
#include "net/subnet/subnet.h"

#define PERFORMANCE_RESPONSE_TIME 18 /* 4.096 us times 2 to this power: about a second */

/* It keeps no state, so nothing stops it. */
void performance_agent_start(struct fabric *fabric);

/* NULL for a port that has never counted, so that reading makes no counters. */
struct port_counters *performance_counters(struct subnet_port *port);
