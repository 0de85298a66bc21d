#include "mgmt/sm/election_states.h"

#define STATES (SM_STATE_MASTER + 1)
#define TO(state)                                                                                  \
	{                                                                                          \
		true, SM_STATE_##state                                                             \
	}

/* An empty cell is illegal. */
static const struct {
	bool is_legal;
	enum sm_state next;
} moves[STATES][ELECTION_EVENTS] = {
	[SM_STATE_INACTIVE] = { [ELECTION_STANDBY] = TO(STANDBY) },
	[SM_STATE_DISCOVERING] = { [ELECTION_WON] = TO(MASTER), [ELECTION_LOST] = TO(STANDBY) },
	[SM_STATE_STANDBY] = { [ELECTION_HANDOVER] = TO(MASTER),
			       [ELECTION_ACKNOWLEDGE] = TO(STANDBY),
			       [ELECTION_DISABLE] = TO(INACTIVE),
			       [ELECTION_DISCOVER] = TO(DISCOVERING),
			       [ELECTION_MASTER_SILENT] = TO(DISCOVERING) },
	/* A master is handed over to when two subnets are joined. An acknowledgement may overtake
	 * the answer to its own handover. */
	[SM_STATE_MASTER] = { [ELECTION_HANDOVER] = TO(MASTER),
			      [ELECTION_ACKNOWLEDGE] = TO(STANDBY),
			      [ELECTION_HANDED_OVER] = TO(STANDBY) },
};

bool election_step(enum sm_state *state, enum election_event event)
{
	if (!moves[*state][event].is_legal)
		return false;
	*state = moves[*state][event].next;
	return true;
}

const char *election_state_name(enum sm_state state)
{
	static const char *const names[STATES] = {
		[SM_STATE_INACTIVE] = "inactive",
		[SM_STATE_DISCOVERING] = "discovering",
		[SM_STATE_STANDBY] = "standby",
		[SM_STATE_MASTER] = "master",
	};

	return names[state];
}
