/* fault/holding.h: carries out a packet's fate, and keeps the packet while it is late. */
#pragma once

#include "fault/flow.h"
#include "fault/rule.h"

#define HOLDING_MAX_PACKETS 32768

/* The way on for packets that the rules are done with. */
struct fault_outlet {
	void *owner;
	void (*pass)(void *owner, const struct packet *packet);
	/* For one that there was no room to keep. */
	void (*discard)(void *owner, const struct packet *packet);
	/* Rules have come into force or ended, so routes may change. */
	void (*changed)(void *owner);
};

struct holding {
	struct timers *timers;
	struct fault_outlet outlet;
	struct list held; /* oldest first */
	uint32_t count;
	void *yielding; /* those that wait to be overtaken: a tsearch tree, by flow */
};

void holding_init(struct holding *holding, struct timers *timers,
		  const struct fault_outlet *outlet);
void holding_destroy(struct holding *holding);

void holding_carry_out(struct holding *holding, const struct flow_key *flow,
		       const struct packet *packet, struct fate fate);
/* Passes everything on at once. */
void holding_release_all(struct holding *holding);
