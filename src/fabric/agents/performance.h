/* fabric/agents/performance.h: the agent on every InfiniBand node that reads and resets its ports'
 * counters (IBA 16.1). The basic and the extended attribute show the same counts. */
#pragma once

#include "fabric/fabric.h"

/* It keeps no state, so nothing stops it. */
void performance_agent_start(struct fabric *fabric);
