/* mgmt/pma/counter_names.h: a port's counters as the specification names them. */
#pragma once

#include "core/counters.h"

/* As "PortXmitData". */
const char *port_counter_name(enum port_counter counter);
