#include "mgmt/sma/traps.h"

#include "mgmt/sma/opa/attributes.h"
#include "proto/opa/mad.h"
#include "proto/opa/smp_node.h"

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

static void trap_send(const struct trap *trap, struct subnet_port *from)
{
	const bool is_opa = subnet_is_opa(from->node->subnet);
	const size_t length = is_opa ? OPA_SMP_LID_DATA_OFFSET + OPA_NOTICE_LAYOUT.size : MAD_SIZE;
	uint8_t smp[OPA_MAD_SIZE] = { 0 };
	const struct writable_bytes header = { smp, sizeof(smp) };
	const struct mad_address manager = { .lid = from->sm_lid, .sl = from->sm_sl };

	mad_write_header(header, (struct mad_header){ .base_version = is_opa ? MAD_BASE_VERSION_OPA
									     : MAD_BASE_VERSION_IB,
						      .class = MAD_CLASS_SUBNET,
						      .class_version = is_opa ? OPA_CLASS_VERSION
									      : SMP_CLASS_VERSION,
						      .method = MAD_METHOD_TRAP,
						      .transaction = trap->transaction,
						      .attribute = SMP_ATTRIBUTE_NOTICE });
	if (is_opa)
		opa_notice_translate((struct bytes){ trap->notice, sizeof(trap->notice) },
				     from->lid, opa_smp_writable_data(smp));
	else
		memcpy(smp_writable_data(smp).data, trap->notice, SMP_DATA_SIZE);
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
