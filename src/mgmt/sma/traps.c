#include "mgmt/sma/attributes.h"
#include "proto/mad/smp.h"
#include "proto/opa/mad.h"
#include "proto/opa/smp.h"

#include <stdlib.h>

#define SUBNET_TIMEOUT_UNIT_NS UINT64_C(4096)
/* A manager may set a SubnetTimeOut of microseconds, and then die. */
#define SHORTEST_REPEAT_NS (50 * NS_PER_MS)

struct trap {
	struct list link;  /* in the agent's list */
	struct trap *next; /* of the same end port */
	struct subnet_port *about;
	struct timer timer;
	enum trap_number number;
	uint64_t transaction;
	bool repressed; /* it stays until its timer expires, to space out the next of its kind */
	uint8_t notice[WIDE_NOTICE_SIZE];
};

/* Traffic causes these, so there may be millions in a second. */
static bool may_flood(enum trap_number number)
{
	return number != TRAP_LINK_STATE && notice_type_of(number) != NOTICE_INFORMATIONAL;
}

static void trap_free(struct trap *trap)
{
	struct trap **place = &subnet_end_port(trap->about)->agent->traps;

	while (*place != trap)
		place = &(*place)->next;
	*place = trap->next;
	timer_cancel(sma_of(trap->about)->timers, &trap->timer);
	list_remove(&trap->link);
	free(trap);
}

/* A trap has the base version of the link layer's own MADs, and the notice that goes with that. */
static void trap_send(const struct trap *trap, struct subnet_port *from)
{
	const uint8_t version = from->node->subnet->traits.mad_base_version;
	uint8_t smp[OPA_MAD_SIZE] = { 0 };
	const struct writable_bytes header = { smp, sizeof(smp) };
	const struct mad_address manager = { .lid = from->sm_lid, .sl = from->sm_sl };
	size_t length = MAD_SIZE;

	mad_write_header(header, (struct mad_header){ .base_version = version,
						      .class = MAD_CLASS_SUBNET,
						      .class_version = SMP_CLASS_VERSION,
						      .method = MAD_METHOD_TRAP,
						      .transaction = trap->transaction,
						      .attribute = SMP_ATTRIBUTE_NOTICE });
	if (version == MAD_BASE_VERSION_OPA) {
		field_set(header, MAD_CLASS_VERSION, OPA_CLASS_VERSION);
		opa_notice_translate((struct bytes){ trap->notice, sizeof(trap->notice) },
				     from->lid, opa_smp_writable_data(smp));
		length = OPA_SMP_LID_DATA_OFFSET + OPA_NOTICE_LAYOUT.size;
	} else {
		memcpy(smp_writable_data(smp).data, trap->notice, SMP_DATA_SIZE);
	}
	mad_send(mad_port_of_subnet(from), &manager, (struct bytes){ smp, length });
}

static void trap_due(struct timer *timer)
{
	struct trap *trap = container_of(timer, struct trap, timer);
	struct subnet_port *from = subnet_end_port(trap->about);

	if (trap->repressed) {
		trap_free(trap);
		return;
	}
	trap_send(trap, from);
	timer_arm_after(sma_of(from)->timers, timer,
			MAX(SUBNET_TIMEOUT_UNIT_NS << from->subnet_timeout, SHORTEST_REPEAT_NS));
}

static struct trap *find_or_add(struct subnet_port *about, enum trap_number number)
{
	struct port_management *state = management_for_writing(subnet_end_port(about));

	if (!state)
		return NULL;

	struct trap **place = &state->traps;

	while (*place && ((*place)->number != number || (*place)->about != about))
		place = &(*place)->next;
	if (*place)
		return *place;

	struct trap *trap = calloc(1, sizeof(*trap));

	if (!trap)
		return NULL;
	trap->about = about;
	trap->number = number;
	timer_init(&trap->timer, trap_due);
	list_append(&sma_of(about)->traps, &trap->link);
	*place = trap;
	return trap;
}

struct writable_bytes trap_raise(struct subnet_port *about, enum trap_number number)
{
	struct sma *sma = sma_of(about);
	const struct subnet_port *from = subnet_end_port(about);
	struct trap *trap = find_or_add(about, number);

	if (!trap)
		return (struct writable_bytes){ NULL, 0 };

	const struct writable_bytes notice = { trap->notice, sizeof(trap->notice) };

	/* A repress that is on its way must not silence the news. */
	trap->transaction = ++sma->last_transaction;
	trap->repressed = false;
	memset(notice.data, 0, notice.length);
	notice_write_header(notice, number, about->node->kind, from->lid);
	/* Without a manager it is only queued: the first sweep finds everything anyway. */
	if (from->lid && from->sm_lid && !(may_flood(number) && timer_armed(&trap->timer)))
		timer_arm_after(sma->timers, &trap->timer, 0);
	return notice;
}

static void retire(struct trap *trap)
{
	if (timer_armed(&trap->timer))
		trap->repressed = true;
	else
		trap_free(trap);
}

void trap_repress(struct subnet_port *end_port, uint64_t transaction)
{
	struct trap *trap = management_of(end_port)->traps;

	while (trap && trap->transaction != transaction)
		trap = trap->next;
	if (trap)
		retire(trap);
}

void traps_release(struct sma *sma)
{
	list_for_each(trap, &sma->traps, struct trap, link)
		trap_free(trap);
}

/* The oldest notice, and how many there are. */
enum mad_status notice_get(const struct smp_call *call, struct writable_bytes data)
{
	const struct port_management *state = management_of(call->port);
	uint32_t count = 0;

	field_set(data, NOTICE_TYPE, NOTICE_EMPTY);
	for (const struct trap *trap = state->traps; trap; trap = trap->next) {
		if (!trap->repressed && count++ == 0)
			memcpy(data.data, trap->notice, SMP_DATA_SIZE);
	}
	field_set(data, NOTICE_TOGGLE, state->notice_toggle);
	field_set(data, NOTICE_COUNT, count);
	return MAD_STATUS_OK;
}

/* Takes notices off the queue. The toggle keeps a repeated Set from taking more. */
enum mad_status notice_set(const struct smp_call *call, struct bytes data)
{
	struct port_management *state = call->port->agent;
	uint32_t count = field_get32(data, NOTICE_COUNT);

	if (!state || field_get(data, NOTICE_TOGGLE) != state->notice_toggle)
		return MAD_STATUS_OK;
	state->notice_toggle = !state->notice_toggle;
	for (struct trap *trap = state->traps, *next; trap && count; trap = next) {
		next = trap->next;
		if (!trap->repressed) {
			retire(trap);
			count--;
		}
	}
	return MAD_STATUS_OK;
}

/* What happens to a node, as the changes and traps that its manager sees. */

#define SWITCH_NOTICE_WITHOUT_GIDS 0xfc00

void sma_set_is_sm(struct subnet_port *port, bool is_sm)
{
	if (is_sm == !!(port->capabilities & PORT_CAP_IS_SM))
		return;
	port->capabilities ^= PORT_CAP_IS_SM;
	subnet_port_changed(port);

	const struct writable_bytes notice = trap_raise(port, TRAP_CAPABILITIES);

	field_set(notice, NOTICE_CHANGE_LID, port->lid);
	field_set(notice, NOTICE_CHANGE_CAPABILITIES, port->capabilities);
	field_set(notice, NOTICE_CHANGE_CAPABILITIES2, port_capabilities2(port));
}

static uint8_t error_threshold(const struct subnet_port *port, enum trap_number trap)
{
	if (trap == TRAP_LINK_INTEGRITY)
		return management_of(port)->physical_error_limit;
	return trap == TRAP_BUFFER_OVERRUN ? management_of(port)->overrun_limit : 1;
}

void sma_port_errors(struct subnet_port *port, enum trap_number trap, uint64_t errors)
{
	if (!errors || errors < error_threshold(port, trap))
		return;

	const struct writable_bytes notice = trap_raise(port, trap);

	field_set(notice, NOTICE_PORT_LID, subnet_end_port(port)->lid);
	field_set(notice, NOTICE_PORT_NUMBER, port->number);
}

void sma_report_violation(struct subnet_port *port, enum packet_key kind,
			  const struct key_violation *violation)
{
	const struct writable_bytes notice =
		trap_raise(port, kind == PARTITION_KEY ? TRAP_BAD_P_KEY : TRAP_BAD_Q_KEY);

	field_set(notice, NOTICE_KEY_SLID, violation->slid);
	field_set(notice, NOTICE_KEY_DLID, violation->dlid);
	field_set(notice, WIDE_NOTICE_SLID, violation->slid);
	field_set(notice, WIDE_NOTICE_DLID, violation->dlid);
	field_set(notice, NOTICE_KEY_VALUE, violation->key);
	field_set(notice, NOTICE_KEY_SL, violation->sl);
	field_set(notice, NOTICE_KEY_SOURCE_QP, violation->source_qp);
	field_set(notice, NOTICE_KEY_DESTINATION_QP, violation->destination_qp);
}

static void report_switch_pkey(struct subnet_port *port, const struct key_violation *violation)
{
	const struct writable_bytes notice = trap_raise(port, TRAP_SWITCH_BAD_P_KEY);

	field_set(notice, NOTICE_SWITCH_VALID, SWITCH_NOTICE_WITHOUT_GIDS);
	field_set(notice, NOTICE_SWITCH_SLID, violation->slid);
	field_set(notice, NOTICE_SWITCH_DLID, violation->dlid);
	field_set(notice, WIDE_NOTICE_SLID, violation->slid);
	field_set(notice, WIDE_NOTICE_DLID, violation->dlid);
	field_set(notice, NOTICE_SWITCH_P_KEY, violation->key);
	field_set(notice, NOTICE_SWITCH_SL, violation->sl);
	field_set(notice, NOTICE_SWITCH_SOURCE_QP, violation->source_qp);
	field_set(notice, NOTICE_SWITCH_DESTINATION_QP, violation->destination_qp);
	field_set(notice, NOTICE_SWITCH_LID, subnet_end_port(port)->lid);
	field_set(notice, NOTICE_SWITCH_PORT, port->number);
}

void sma_bad_key(struct subnet_port *port, enum packet_key kind, const struct packet *packet)
{
	const bool is_pkey = kind == PARTITION_KEY;
	const struct key_violation violation = { .key = is_pkey ? packet->pkey : packet->qkey,
						 .slid = packet->network.slid,
						 .dlid = packet->network.dlid,
						 .source_qp = packet->source_qpn,
						 .destination_qp = packet->dest_qpn,
						 .sl = packet->network.sl };
	struct port *shared = shared_port_of(port);

	if (shared)
		++*(is_pkey ? &shared->bad_pkeys : &shared->bad_qkeys);
	else if (management_for_writing(port))
		count_violation(is_pkey ? &port->agent->p_key_violations
					: &port->agent->q_key_violations);
	if (subnet_port_is_end(port))
		sma_report_violation(port, kind, &violation);
	else
		report_switch_pkey(port, &violation);
}
