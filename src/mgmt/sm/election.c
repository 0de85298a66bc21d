/* mgmt/sm/election.c: the manager's own state, and its answers to SMInfo. */
#include "mgmt/sa/upkeep.h"
#include "mgmt/sm/dialect.h"
#include "mgmt/sm/election_private.h"

#include <stdlib.h>
#include <string.h>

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

struct election_peer election_decode(struct bytes info, struct port_ref port)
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
		.activity = (uint32_t)sm->statistics.datagrams + sm->election->answers,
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

void election_request(const struct sm *sm, struct port_ref to, uint32_t modifier,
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

bool election_move(struct sm *sm, enum election_event event)
{
	if (!election_step(&sm->state, event))
		return false;
	election_standby_stop(sm->election);
	if (sm->state != SM_STATE_MASTER)
		sa_forget_clients(sm);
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
	sa_forget_clients(sm);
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
	uint8_t reply[MAD_SIZE];
	const struct writable_bytes out = { reply, sizeof(reply) };
	const uint8_t method = field_get8(smp, MAD_METHOD);

	if (sm->election->is_aside || smp.length < MAD_SIZE || !knows_own_port(sm) ||
	    (method != MAD_METHOD_GET && method != MAD_METHOD_SET))
		return;

	const enum mad_status status = method == MAD_METHOD_SET ? obey(sm, smp) : MAD_STATUS_OK;

	sm->election->answers++;

	struct election_peer self = election_self(sm);

	/* OpenSM asks without the SM_Key, and ignores a manager that does not tell it. So it is
	 * the M_Key that authenticates. */
	if (status || (sm->m_key && field_get(smp, SMP_M_KEY) != sm->m_key))
		self.key = 0;
	memcpy(reply, smp.data, sizeof(reply));
	memset(reply + SMP_DATA_OFFSET, 0, SMP_DATA_SIZE);
	election_encode(&self, smp_writable_data(reply));
	field_set(out, MAD_METHOD, MAD_METHOD_GET_RESPONSE);
	field_set(out, MAD_STATUS, status);
	if (field_get8(smp, MAD_CLASS) == MAD_CLASS_SUBNET_DIRECTED)
		field_set(out, DIRECTED_RETURNING, 1);
	sm_send_smp(sm, NULL, from, reply, 0);
}

int election_create(struct sm *sm, struct error *err)
{
	struct sm_election *election = calloc(1, sizeof(*election));

	if (!election)
		return sm_out_of_memory(err);
	election->sm = sm;
	election->acknowledgement.stage = &acknowledgement_stage;
	election_round_init(election);
	election_standby_init(election);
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
