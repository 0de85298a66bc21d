/* mgmt/sma/sma.h: the subnet management agent of every node (IBA 14), as the rest of the
 * service sees it. It answers SMPs by itself; these calls tell it what happens elsewhere. */
#pragma once

#include "base/loop.h"
#include "datapath/port.h"
#include "net/subnet/forward.h"
#include "proto/ib/packet.h"
#include "proto/mad/smp.h"

/* Sets subnet->sma. Returns 0 or -ENOMEM. */
int sma_start(struct subnet *subnet, struct timers *timers);
/* Before the subnet is destroyed. Harmless if it did not start. */
void sma_stop(struct subnet *subnet);

/* A manager has started or ended on an end port: IsSM, and trap 144. */
void sma_set_is_sm(struct subnet_port *port, bool is_sm);

/* `errors` more errors of the kind that trap 129, 130 or 131 reports have come together at a port.
 * Raises the trap if they reach the port's threshold. */
void sma_port_errors(struct subnet_port *port, enum trap_number trap, uint64_t errors);

/* Counts the violation in PortInfo and raises its trap: for a P_Key 257, or 259 at a switch's
 * external port, and for a Q_Key 258. */
void sma_bad_key(struct subnet_port *port, enum packet_key kind, const struct packet *packet);
/* Counts a packet that forwarding has dropped, and reports it if its partition was the reason. */
void sma_count_drop(struct subnet_port *port, enum drop_reason reason, const struct packet *packet);
/* Only the trap, for a violation that a poster has counted. */
void sma_report_violation(struct subnet_port *port, enum packet_key kind,
			  const struct key_violation *violation);
