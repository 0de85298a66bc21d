/* mgmt/sm/election_private.h: what the parts of the election share. */
#pragma once

#include "mgmt/sm/election.h"
#include "mgmt/sm/election_states.h"

#define ELECTION_PEERS_MAX 64
#define ELECTION_INTERVAL_NS (500 * NS_PER_MS)

/* The part that runs in a sweep. */
struct election_round {
	uint32_t awaited; /* answers */
	bool has_doubts;  /* a manager was silent, or is still discovering */
	bool has_offered, has_handed_over;
};

struct sm_election {
	struct sm *sm;
	bool is_aside;
	uint32_t answers; /* they count as activity, so that an idle master has a heartbeat */

	struct election_peer peers[ELECTION_PEERS_MAX];
	size_t peer_count;
	struct election_round round;
	uint32_t rounds_in_doubt;
	struct timer next_round;

	/* Whom a standby polls, a master hands over to, or a new master acknowledges. */
	struct election_peer partner;
	uint32_t missed_polls;
	struct timer next_poll;
	struct sm_job poll, acknowledgement;
};

/* Changes the state, and starts or stops what belongs to it. False if the event is illegal. */
bool election_move(struct sm *sm, enum election_event event);

struct election_peer election_decode(struct bytes info, struct port_ref port);
/* Fills a Set of SMInfo with that modifier, or a Get if it is 0. */
void election_request(const struct sm *sm, struct port_ref to, uint32_t modifier,
		      struct sm_request *request);
/* Tells a master by trap 144 that it should look at this manager's priority. */
void election_claim(struct sm *sm, const struct election_peer *master);

void election_round_init(struct sm_election *election);
void election_standby_init(struct sm_election *election);
void election_standby_start(struct sm_election *election);
void election_standby_stop(struct sm_election *election);
