/* mgmt/sm/election_standby.c: a standby's watch on the master's heartbeat. */
#include "mgmt/sm/election_private.h"
#include "proto/mad/smp.h"

#define MISSED_POLLS_MAX 2
#define CHANGED_SM_PRIORITY 0x0008

static uint32_t own_field(const struct sm *sm, struct field field)
{
	return field_get32(model_port_info(&sm->model, sm->model.home), field);
}

void election_claim(struct sm *sm, const struct election_peer *master)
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

static bool next(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	if (cursor->step++)
		return false;
	sm->election->missed_polls++;
	election_request(sm, sm->election->partner.port, 0, request);
	return true;
}

static void answer(struct sm *sm, const struct sm_request *request, struct bytes data)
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

static bool failed(struct sm *sm UNUSED, const struct sm_request *request UNUSED, int status UNUSED)
{
	return true;
}

static const struct sm_stage poll_stage = {
	.name = "polling the master",
	.next = next,
	.answer = answer,
	.fail = failed,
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

void election_standby_init(struct sm_election *election)
{
	timer_init(&election->next_poll, start_poll);
	election->poll = (struct sm_job){ .stage = &poll_stage, .done = polled };
}

void election_standby_start(struct sm_election *election)
{
	election->missed_polls = 0;
	timer_arm_after(election->sm->timers, &election->next_poll, 0);
}

void election_standby_stop(struct sm_election *election)
{
	timer_cancel(election->sm->timers, &election->next_poll);
	sm_job_cancel(election->sm, &election->poll);
}
