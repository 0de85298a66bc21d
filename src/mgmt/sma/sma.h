/* mgmt/sma/sma.h: the subnet management agent of every node (IBA 14), as the rest of the
 * service sees it. It answers SMPs by itself; these calls tell it what happens elsewhere. */
#pragma once

#include "base/loop.h"
#include "datapath/port.h"
#include "net/subnet/forward.h"
#include "proto/ib/packet.h"
#include "proto/mad/smp.h"

/* Becomes the subnet's agent. Returns 0 or -ENOMEM. */
int sma_start(struct subnet *subnet);
/* It must come before the end of the subnet and of the MAD layer. Harmless if it did not start. */
void sma_stop(struct subnet *subnet);

/* A manager has started or ended on an end port: IsSM, and trap 144. */
void sma_set_is_sm(struct subnet_port *port, bool is_sm);

/* `errors` more errors of the kind that trap 129, 130 or 131 reports have come together at a port.
 * Raises the trap if they reach the port's threshold. */
void sma_port_errors(struct subnet_port *port, enum trap_number trap, uint64_t errors);
