#include "net/switching/arbiter.h"

#define WEIGHT_BYTES 64
#define HIGH_LIMIT_BYTES 4096
#define HIGH_UNLIMITED 255

/* An entry with any weight left sends a whole packet. */
static uint8_t choose_in(struct arbiter *arbiter, const struct subnet_port *port,
			 enum arbitration_priority priority, uint32_t ready)
{
	const struct arbitration_entry *entries = port_arbitration(port, priority);
	struct table_place place = arbiter->places[priority];

	for (uint32_t tried = 0; tried <= ARBITRATION_CAPACITY; tried++) {
		const struct arbitration_entry entry = entries[place.index];

		if (place.used < entry.weight && entry.vl < DATA_VLS && ready >> entry.vl & 1) {
			arbiter->places[priority] = place;
			arbiter->chosen = priority;
			return entry.vl;
		}
		place = (struct table_place){ (uint8_t)((place.index + 1) % ARBITRATION_CAPACITY),
					      0 };
	}
	return NO_LANE;
}

uint8_t arbiter_choose(struct arbiter *arbiter, const struct subnet_port *port, uint32_t ready)
{
	/* A port with one data lane has nothing to arbitrate. */
	if (subnet_port_vl_count(port) == 1)
		return ready ? (uint8_t)__builtin_ctz(ready) : NO_LANE;

	const bool low_first =
		port->vl_high_limit != HIGH_UNLIMITED &&
		arbiter->high_bytes > (uint32_t)port->vl_high_limit * HIGH_LIMIT_BYTES;
	const uint8_t vl =
		choose_in(arbiter, port, low_first ? ARBITRATION_LOW : ARBITRATION_HIGH, ready);

	if (low_first)
		arbiter->high_bytes = 0;
	return vl != NO_LANE ? vl
			     : choose_in(arbiter, port,
					 low_first ? ARBITRATION_HIGH : ARBITRATION_LOW, ready);
}

void arbiter_charge(struct arbiter *arbiter, uint32_t bytes)
{
	arbiter->places[arbiter->chosen].used += (bytes + WEIGHT_BYTES - 1) / WEIGHT_BYTES;
	arbiter->high_bytes = arbiter->chosen == ARBITRATION_HIGH ? arbiter->high_bytes + bytes : 0;
}
