/* mgmt/sm/election.c: settles with the subnet's other managers which one is the master (IBA
 * 14.4.1). The higher priority wins, then the lower GUID. */
#include "mgmt/sm/internal.h"
#include "proto/mad/smp.h"

#include <stdlib.h>
#include <string.h>

/* These events move a manager between its states. */
enum election_event {
	/* The first five are the modifiers of a Set of SMInfo. */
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

#define ELECTION_PEERS_MAX 64
#define ELECTION_INTERVAL_NS (500 * NS_PER_MS)

/* A round is the part of the election that runs in a sweep. */
struct election_round {
	uint32_t awaited; /* responses */
	bool has_doubts;  /* a manager was silent, or is still discovering */
	bool has_offered, has_handed_over;
};

struct sm_election {
	struct sm *sm;
	bool is_aside;
	uint32_t responses; /* they count as activity, so that an idle master has a heartbeat */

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

#define STATES (SM_STATE_MASTER + 1)
#define TO(state)                                                                                  \
	{                                                                                          \
		true, SM_STATE_##state                                                             \
	}

/* Each cell is the state that an event leads to. An empty cell makes the event illegal. */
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
	 * the response to its own handover. */
	[SM_STATE_MASTER] = { [ELECTION_HANDOVER] = TO(MASTER),
			      [ELECTION_ACKNOWLEDGE] = TO(STANDBY),
			      [ELECTION_HANDED_OVER] = TO(STANDBY) },
};

/* Moves `state`. False, with it unchanged, if the event is illegal there. */
static bool election_step(enum sm_state *state, enum election_event event)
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

bool election_outranks(const struct election_peer *a, const struct election_peer *b)
{
	return a->priority != b->priority ? a->priority > b->priority : a->guid < b->guid;
}

void election_encode(const struct election_peer *manager, struct writable_bytes info)
{
	field_set(info, SM_INFO_GUID, manager->guid);
	field_set(info, SM_INFO_KEY, manager->key);
	field_set(info, SM_INFO_ACTIVITY_COUNT, manager->activity);
	field_set(info, SM_INFO_PRIORITY, manager->priority);
	field_set(info, SM_INFO_STATE, manager->state);
}

static struct election_peer election_decode(struct bytes info, struct port_ref port)
{
	const uint8_t state = field_get8(info, SM_INFO_STATE);

	return (struct election_peer){
		.port = port,
		.guid = field_get(info, SM_INFO_GUID),
		.key = field_get(info, SM_INFO_KEY),
		.activity = field_get32(info, SM_INFO_ACTIVITY_COUNT),
		.priority = field_get8(info, SM_INFO_PRIORITY),
		.state = state <= SM_STATE_MASTER ? (enum sm_state)state : SM_STATE_INACTIVE,
	};
}

static bool knows_own_port(const struct sm *sm)
{
	return sm->model.home.node < sm->model.topology.node_count;
}

struct election_peer election_self(const struct sm *sm)
{
	const struct port_ref home = sm->model.home;

	return (struct election_peer){
		.port = home,
		.guid = knows_own_port(sm) ? model_port_facts(&sm->model, home)->guid : 0,
		.key = sm->options.sm_key,
		.activity = (uint32_t)sm->statistics.datagrams + sm->election->responses,
		.priority = sm->options.priority,
		.state = sm->state,
	};
}

const struct election_peer *election_peers(const struct sm *sm, size_t *count)
{
	*count = sm->election->peer_count;
	return sm->election->peers;
}

const struct election_peer *election_watched(const struct sm *sm)
{
	return sm->state == SM_STATE_STANDBY ? &sm->election->partner : NULL;
}

/* Fills a Set of SMInfo with that modifier, or a Get if it is 0. */
static void election_request(const struct sm *sm, struct port_ref to, uint32_t modifier,
			     struct sm_request *request)
{
	struct election_peer self = election_self(sm);

	if (!modifier)
		self.key = 0;
	request->to = to;
	request->method = modifier ? MAD_METHOD_SET : MAD_METHOD_GET;
	request->attribute = SMP_ATTRIBUTE_SM_INFO;
	request->modifier = modifier;
	election_encode(&self, sm_request_data(request));
}

static void forget_clients(struct sm *sm)
{
	sm->sa_ops->resigned(sm);
	groups_forget(sm);
}

static void election_standby_start(struct sm_election *election)
{
	election->missed_polls = 0;
	timer_arm_after(election->sm->timers, &election->next_poll, 0);
}

static void election_standby_stop(struct sm_election *election)
{
	timer_cancel(election->sm->timers, &election->next_poll);
	sm_job_cancel(election->sm, &election->poll);
}

/* Changes the state, and starts or stops what belongs to it. False if the event is illegal. */
static bool election_move(struct sm *sm, enum election_event event)
{
	if (!election_step(&sm->state, event))
		return false;
	election_standby_stop(sm->election);
	if (sm->state != SM_STATE_MASTER)
		forget_clients(sm);
	if (sm->state == SM_STATE_STANDBY)
		election_standby_start(sm->election);
	/* Another master may have changed anything. A win comes within such a sweep. */
	if (sm->state == SM_STATE_DISCOVERING || event == ELECTION_HANDOVER)
		sm_sweep_soon(sm, SM_SWEEP_ANEW);
	return true;
}

void election_stand_aside(struct sm *sm, bool aside)
{
	struct sm_election *election = sm->election;

	if (aside == election->is_aside)
		return;
	election->is_aside = aside;
	election_standby_stop(election);
	sm_job_cancel(sm, &election->acknowledgement);
	sm_sweep_stop(sm);
	sm->state = aside ? SM_STATE_INACTIVE : SM_STATE_DISCOVERING;
	forget_clients(sm);
	if (!aside)
		sm_sweep_soon(sm, SM_SWEEP_ANEW);
}

/* The old master waits for this as a standby, so that is the state that it must name. */
static bool next_acknowledgement(struct sm *sm, struct sm_cursor *cursor,
				 struct sm_request *request)
{
	const struct port_ref to = model_find_port_guid(&sm->model, sm->election->partner.guid);

	if (cursor->step++ || to.node == NO_NODE)
		return false;
	election_request(sm, to, ELECTION_ACKNOWLEDGE, request);
	field_set(sm_request_data(request), SM_INFO_STATE, SM_STATE_STANDBY);
	return true;
}

static bool ignore_failure(struct sm *sm UNUSED, const struct sm_request *request UNUSED,
			   int status UNUSED)
{
	return true;
}

static const struct sm_stage acknowledgement_stage = {
	.name = "acknowledging a handover",
	.next = next_acknowledgement,
	.fail = ignore_failure,
};

static bool may_command(const struct sm *sm, const struct election_peer *sender, uint32_t modifier)
{
	/* Tools such as sminfo send no SM_Key. The agent has checked their M_Key. */
	if (sender->key && sender->key != sm->options.sm_key)
		return false;
	if (modifier != ELECTION_ACKNOWLEDGE)
		return modifier >= ELECTION_HANDOVER && modifier <= ELECTION_DISCOVER &&
		       sender->state == SM_STATE_MASTER;
	return sm->state != SM_STATE_MASTER ||
	       (sm->election->round.has_offered && sender->guid == sm->election->partner.guid);
}

static enum mad_status obey(struct sm *sm, struct bytes smp)
{
	struct sm_election *election = sm->election;
	const uint32_t modifier = field_get32(smp, MAD_MODIFIER);
	const struct election_peer sender = election_decode(
		smp_data(smp.data),
		model_find_port_guid(&sm->model, field_get(smp_data(smp.data), SM_INFO_GUID)));
	enum sm_state trial = sm->state;

	if (!may_command(sm, &sender, modifier) ||
	    !election_step(&trial, (enum election_event)modifier))
		return MAD_STATUS_BAD_VALUE;
	sm_sweep_stop(sm);
	if (sender.port.node != NO_NODE)
		election->partner = sender;
	election_move(sm, (enum election_event)modifier);
	if (modifier == ELECTION_HANDOVER && !election->acknowledgement.running)
		sm_job_start(sm, &election->acknowledgement);
	return MAD_STATUS_OK;
}

void election_receive(struct sm *sm, const struct sm_address *from, struct bytes smp)
{
	uint8_t response[MAD_SIZE];
	const struct writable_bytes out = { response, sizeof(response) };
	const uint8_t method = field_get8(smp, MAD_METHOD);

	if (sm->election->is_aside || smp.length < MAD_SIZE || !knows_own_port(sm) ||
	    (method != MAD_METHOD_GET && method != MAD_METHOD_SET))
		return;

	const enum mad_status status = method == MAD_METHOD_SET ? obey(sm, smp) : MAD_STATUS_OK;

	sm->election->responses++;

	struct election_peer self = election_self(sm);

	/* OpenSM asks without the SM_Key, and ignores a manager that does not tell it. So it is
	 * the M_Key that authenticates. */
	if (status || (sm->m_key && field_get(smp, SMP_M_KEY) != sm->m_key))
		self.key = 0;
	memcpy(response, smp.data, sizeof(response));
	memset(response + SMP_DATA_OFFSET, 0, SMP_DATA_SIZE);
	election_encode(&self, smp_writable_data(response));
	field_set(out, MAD_METHOD, MAD_METHOD_GET_RESPONSE);
	field_set(out, MAD_STATUS, status);
	if (field_get8(smp, MAD_CLASS) == MAD_CLASS_SUBNET_DIRECTED)
		field_set(out, DIRECTED_RETURNING, 1);
	sm_send_smp(sm, NULL, from, response, 0);
}

/* A standby polls the master, and watches its activity count. */

#define MISSED_POLLS_MAX 2
#define CHANGED_SM_PRIORITY 0x0008

static uint32_t own_field(const struct sm *sm, struct field field)
{
	return field_get32(model_port_info(&sm->model, sm->model.home), field);
}

/* Tells a master by trap 144 that it should look at this manager's priority. */
static void election_claim(struct sm *sm, const struct election_peer *master)
{
	uint8_t trap[MAD_SIZE] = { 0 };
	const struct writable_bytes out = { trap, sizeof(trap) }, notice = smp_writable_data(trap);
	const struct sm_address to = {
		.lid = field_get32(model_port_info(&sm->model, master->port), PORT_INFO_LID),
	};

	if (!to.lid)
		return;
	mad_write_header(out, (struct mad_header){ .base_version = MAD_BASE_VERSION_IB,
						   .class = MAD_CLASS_SUBNET,
						   .class_version = SMP_CLASS_VERSION,
						   .method = MAD_METHOD_TRAP,
						   .transaction = election_self(sm).activity,
						   .attribute = SMP_ATTRIBUTE_NOTICE });
	field_set(out, SMP_M_KEY, sm->m_key);
	notice_write_header(notice, TRAP_CAPABILITIES,
			    sm->model.topology.nodes[sm->model.home.node].kind,
			    own_field(sm, PORT_INFO_LID));
	field_set(notice, NOTICE_CHANGE_LID, own_field(sm, PORT_INFO_LID));
	field_set(notice, NOTICE_CHANGE_OTHER, 1);
	field_set(notice, NOTICE_CHANGE_CAPABILITIES, own_field(sm, PORT_INFO_CAPABILITIES));
	field_set(notice, NOTICE_CHANGE_FLAGS, CHANGED_SM_PRIORITY);
	sm->port->send(sm->port, &to, (struct bytes){ trap, sizeof(trap) }, 0);
}

static bool next_poll(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	if (cursor->step++)
		return false;
	sm->election->missed_polls++;
	election_request(sm, sm->election->partner.port, 0, request);
	return true;
}

static void take_heartbeat(struct sm *sm, const struct sm_request *request, struct bytes data)
{
	struct sm_election *election = sm->election;
	const struct election_peer self = election_self(sm);
	const struct election_peer now = election_decode(data, request->to);
	const bool is_master = now.state == SM_STATE_MASTER;
	const bool is_better = election_outranks(&now, &self);

	if (now.activity != election->partner.activity &&
	    (is_master || (is_better && now.state == SM_STATE_DISCOVERING)))
		election->missed_polls = 0;
	election->partner = now;
	if (is_master && !is_better && now.key == self.key)
		election_claim(sm, &now);
}

static const struct sm_stage poll_stage = {
	.name = "polling the master",
	.next = next_poll,
	.response = take_heartbeat,
	.fail = ignore_failure,
};

/* Giving up early is safe: discovery writes nothing, and finds a master that was only busy. */
static void polled(struct sm *sm, struct sm_job *job UNUSED, bool go_on UNUSED)
{
	if (sm->election->missed_polls >= MISSED_POLLS_MAX)
		election_move(sm, ELECTION_MASTER_SILENT);
	else
		timer_arm_after(sm->timers, &sm->election->next_poll, ELECTION_INTERVAL_NS);
}

static void start_poll(struct timer *timer)
{
	struct sm_election *election = container_of(timer, struct sm_election, next_poll);

	sm_job_start(election->sm, &election->poll);
}

/* In each sweep, a round asks the other managers for their SMInfo, and decides. */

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

/* A master counts even if it has another SM_Key, since two would undo each other's work. */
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

static void response(struct sm *sm, const struct sm_request *request, struct bytes data)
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

/* A manager that does not respond must not keep the subnet down. */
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
	.response = response,
	.fail = failed,
	.end = end,
};

static void look_again(struct timer *timer)
{
	struct sm *sm = container_of(timer, struct sm_election, next_round)->sm;

	if (sm->state == SM_STATE_MASTER)
		sm_sweep_soon(sm, SM_SWEEP_CHANGES);
}

int election_create(struct sm *sm, struct error *err)
{
	struct sm_election *election = calloc(1, sizeof(*election));

	if (!election)
		return sm_out_of_memory(err);
	election->sm = sm;
	election->acknowledgement.stage = &acknowledgement_stage;
	election->poll = (struct sm_job){ .stage = &poll_stage, .done = polled };
	timer_init(&election->next_poll, start_poll);
	timer_init(&election->next_round, look_again);
	sm->election = election;
	sm->state = SM_STATE_DISCOVERING;
	return 0;
}

void election_destroy(struct sm *sm)
{
	struct sm_election *election = sm->election;

	if (!election)
		return;
	election_standby_stop(election);
	timer_cancel(sm->timers, &election->next_round);
	sm_job_cancel(sm, &election->acknowledgement);
	free(election);
	sm->election = NULL;
}
