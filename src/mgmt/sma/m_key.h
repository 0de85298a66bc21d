/* mgmt/sma/m_key.h: which SMPs an end port obeys (IBA 14.2.4). */
#pragma once

#include "mgmt/mad/port.h"

/* For a Get, a Set or a TrapRepress. A refusal is counted, starts the lease and raises trap 256. */
bool m_key_admits(struct subnet_port *port, const struct mad_datagram *request);
/* What PortInfo shows to a request that was admitted. */
uint64_t m_key_shown(const struct subnet_port *port, const struct mad_datagram *request);
