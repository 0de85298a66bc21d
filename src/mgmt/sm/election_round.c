/* mgmt/sm/election_round.c: the stage of a sweep that asks the other managers, and decides. */
#include "mgmt/sm/election_private.h"

/* How often a master looks again at a manager that has not made up its mind. One that takes longer
 * and deserves the subnet asks for it by trap. */
#define ROUNDS_IN_DOUBT_MAX 6

static bool is_other_manager(const struct model *model, struct port_ref port)
{
	return model_is_end_port(model, port) && model_port_can(model, port, PORT_CAP_IS_SM) &&
	       !port_ref_equal(port, model->home);
}

static bool is_trusted(const struct sm *sm, const struct election_peer *peer)
{
	return peer->key == sm->options.sm_key;
}

/* The best of the other managers that `matters` picks, or NULL. */
static const struct election_peer *
find_best(const struct sm *sm, bool (*matters)(const struct sm *, const struct election_peer *))
{
	const struct election_peer *best = NULL;

	for (size_t i = 0; i < sm->election->peer_count; i++) {
		const struct election_peer *peer = &sm->election->peers[i];

		if (matters(sm, peer) && (!best || election_outranks(peer, best)))
			best = peer;
	}
	return best;
}

/* Even one with another SM_Key: two masters would undo each other's work. */
static bool is_master(const struct sm *sm UNUSED, const struct election_peer *peer)
{
	return peer->state == SM_STATE_MASTER;
}

static bool is_trusted_master(const struct sm *sm, const struct election_peer *peer)
{
	return is_master(sm, peer) && is_trusted(sm, peer);
}

static bool is_better(const struct sm *sm, const struct election_peer *peer)
{
	const struct election_peer self = election_self(sm);

	return peer->state != SM_STATE_INACTIVE && is_trusted(sm, peer) &&
	       election_outranks(peer, &self);
}

static bool can_take_over(const struct sm *sm, const struct election_peer *peer)
{
	return peer->state != SM_STATE_DISCOVERING && is_better(sm, peer);
}

static bool begin(struct sm *sm)
{
	sm->election->round = (struct election_round){ 0 };
	sm->election->peer_count = 0;
	return sm->model.home.node != NO_NODE;
}

static bool offer_handover(struct sm *sm, struct sm_request *request)
{
	struct sm_election *election = sm->election;

	if (sm->state != SM_STATE_MASTER || election->round.awaited || election->round.has_offered)
		return false;

	const struct election_peer *successor = find_best(sm, can_take_over);

	if (!successor)
		return false;
	election->round.has_offered = true;
	election->partner = *successor;
	election_request(sm, successor->port, ELECTION_HANDOVER, request);
	return true;
}

static bool next(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	for (; model_seek_port(&sm->model, &cursor->port); cursor->port.port++) {
		if (!is_other_manager(&sm->model, cursor->port))
			continue;
		election_request(sm, cursor->port, 0, request);
		sm->election->round.awaited++;
		cursor->port.port++;
		return true;
	}
	return offer_handover(sm, request);
}

/* A full list loses its worst standby, which could not change the outcome. */
static void remember(struct sm_election *election, const struct election_peer *peer)
{
	struct election_peer *worst = NULL;

	if (election->peer_count < ELECTION_PEERS_MAX) {
		election->peers[election->peer_count++] = *peer;
		return;
	}
	for (struct election_peer *old = election->peers;
	     old < election->peers + ELECTION_PEERS_MAX; old++)
		if (old->state != SM_STATE_MASTER && (!worst || election_outranks(worst, old)))
			worst = old;
	if (worst && (peer->state == SM_STATE_MASTER || election_outranks(peer, worst)))
		*worst = *peer;
}

static void answer(struct sm *sm, const struct sm_request *request, struct bytes data)
{
	struct election_round *round = &sm->election->round;
	const struct election_peer peer = election_decode(data, request->to);

	if (request->method == MAD_METHOD_SET) {
		round->has_handed_over = true;
		return;
	}
	round->awaited--;
	round->has_doubts |= peer.state == SM_STATE_DISCOVERING;
	remember(sm->election, &peer);
}

/* A manager that does not answer must not keep the subnet down. */
static bool failed(struct sm *sm, const struct sm_request *request, int status UNUSED)
{
	sm->election->round.awaited -= request->method == MAD_METHOD_GET;
	sm->election->round.has_doubts = true;
	return true;
}

static void end_discovery(struct sm *sm)
{
	const struct election_peer *winner = find_best(sm, is_master);

	if (!winner)
		winner = find_best(sm, is_better);
	if (winner)
		sm->election->partner = *winner;
	election_move(sm, winner ? ELECTION_LOST : ELECTION_WON);
}

static bool go_on_as_master(struct sm *sm)
{
	struct sm_election *election = sm->election;
	const struct election_peer *rival = find_best(sm, is_trusted_master);

	if (rival && !is_better(sm, rival))
		election_claim(sm, rival);
	if (!rival && !election->round.has_doubts)
		election->rounds_in_doubt = 0;
	else if (election->rounds_in_doubt++ < ROUNDS_IN_DOUBT_MAX)
		timer_arm_after(sm->timers, &election->next_round, ELECTION_INTERVAL_NS);
	/* A rival gets some time to hand over before its work is overwritten. */
	return !rival || election->rounds_in_doubt > ROUNDS_IN_DOUBT_MAX;
}

static bool end(struct sm *sm)
{
	if (sm->state == SM_STATE_DISCOVERING)
		end_discovery(sm);
	else if (sm->election->round.has_handed_over)
		election_move(sm, ELECTION_HANDED_OVER);
	sm->election->round.has_offered = false;
	return sm->state == SM_STATE_MASTER && go_on_as_master(sm);
}

const struct sm_stage election_stage = {
	.name = "election",
	.begin = begin,
	.next = next,
	.answer = answer,
	.fail = failed,
	.end = end,
};

static void look_again(struct timer *timer)
{
	struct sm *sm = container_of(timer, struct sm_election, next_round)->sm;

	if (sm->state == SM_STATE_MASTER)
		sm_sweep_soon(sm, SM_SWEEP_CHANGES);
}

void election_round_init(struct sm_election *election)
{
	timer_init(&election->next_round, look_again);
}
