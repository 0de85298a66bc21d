#include "net/switching/lifetime.h"

#include "net/subnet/switch_tables.h"

#define LIFETIME_UNIT_NS UINT64_C(4096)
#define LONGEST_FINITE_CODE 19
/* Between two ticks a lane has had a turn. */
#define FEWEST_TICKS 2
/* Adapters have no such setting. Theirs keeps a lane that is never served from hanging a sender. */
#define END_PORT_CODE 16

static uint64_t ticks_of(uint8_t code)
{
	return code > LONGEST_FINITE_CODE
		       ? UINT64_MAX
		       : MAX((LIFETIME_UNIT_NS << code) / LIFETIME_TICK_NS, FEWEST_TICKS);
}

uint32_t lifetime_tick(struct lane *lane)
{
	const struct subnet_port *port = lane->queues->port;
	const bool is_end = subnet_port_is_end(port);

	lane->head_ticks++;
	if (++lane->stuck_ticks >= ticks_of(is_end ? END_PORT_CODE : port->node->tables->life_time))
		return lane->count;
	if (is_end || lane->head_ticks < ticks_of(port->hoq_life))
		return 0;
	return ++lane->stalls == port->vl_stall_count ? lane->count : 1;
}
