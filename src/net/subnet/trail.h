/* net/subnet/trail.h: counts, at the switches, the traffic that no packet carries there. */
#pragma once

#include "core/trail.h"
#include "net/subnet/forward.h"

/* The way as it is now, of packets that arrive. The adapters at its two ends count for themselves.
 * NULL if it crosses no link, or without memory. */
struct trail *subnet_lay_trail(struct subnet_port *source, const struct forward_header *header);
