/* net/switching/arbiter.h: which data lane of a port sends next (7.6.9). */
#pragma once

#include "net/subnet/port_tables.h"

#define NO_LANE UINT8_MAX

/* Starts zeroed. */
struct arbiter {
	struct table_place {
		uint8_t index;
		uint32_t used; /* of that entry's weight */
	} places[ARBITRATION_PRIORITIES];
	enum arbitration_priority chosen;
	uint32_t high_bytes; /* since a lane of low priority had its chance */
};

/* `ready` has a bit for each lane with a packet and credit. NO_LANE if the tables serve none. */
uint8_t arbiter_choose(struct arbiter *arbiter, const struct subnet_port *port, uint32_t ready);
/* The lane that was chosen last has sent a packet. */
void arbiter_charge(struct arbiter *arbiter, uint32_t bytes);
