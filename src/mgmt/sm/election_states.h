/* mgmt/sm/election_states.h: the states of a subnet manager, and what moves it (IBA 14.4.1). */
#pragma once

#include "proto/mad/smp.h"

enum election_event {
	/* The modifiers of a Set of SMInfo. */
	ELECTION_HANDOVER = 1,
	ELECTION_ACKNOWLEDGE,
	ELECTION_DISABLE,
	ELECTION_STANDBY,
	ELECTION_DISCOVER,
	/* What a manager finds out by itself. */
	ELECTION_WON,
	ELECTION_LOST,
	ELECTION_HANDED_OVER,
	ELECTION_MASTER_SILENT,
	ELECTION_EVENTS,
};

/* False, with `state` as it was, if the event is illegal in that state. */
bool election_step(enum sm_state *state, enum election_event event);
const char *election_state_name(enum sm_state state);
