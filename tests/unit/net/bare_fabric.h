/* A fabric with no layer above it, whose loop the test moves. */
#pragma once

#include "net/fabric.h"
#include "net/subnet/switching.h"

extern struct loop loop;
extern struct fabric fabric[1];

void bare_fabric_start(const struct fabric_options *options);
/* It suits cmocka as a teardown. */
int bare_fabric_stop(void **state);

/* Sends UD packets of zeros, for which no queue pair waits. */
void send_datagrams(struct subnet_port *from, struct network_header network, uint32_t bytes,
		    uint32_t count);

static inline uint64_t counter(struct subnet_port *port, enum port_counter which)
{
	return subnet_port_counters(port)->values[which];
}
