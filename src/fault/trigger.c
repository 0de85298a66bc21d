/* fault/trigger.c: sets a lasting fault off at the message that its rule chooses.
 * That message is lost, and no new one gets through. The fault itself begins once the earlier
 * messages have arrived and have had their responses, so the program sees it at that very one. */
#include "datapath/qp.h"
#include "fault/action.h"

#include <search.h>
#include <stdlib.h>

#define TICK_NS NS_PER_MS
#define QUIET_TICKS 2
/* A long message on another connection cannot put the fault off for longer. */
#define MOST_TICKS 50

enum trigger_state {
	TRIGGER_WATCHING,
	TRIGGER_CLOSING,
	TRIGGER_SET_OFF,
};

struct trigger {
	struct fault *fault;
	enum trigger_state state;
	struct rule cause; /* selects the messages that count */
	struct rule reach; /* selects the packets that the fault will stop */
	void *cut_flows;   /* those that have lost a packet while it closes: a tsearch tree */
	uint32_t ticks, quiet_ticks;
	struct timer timer;
};

static void forget_flows(struct trigger *trigger)
{
	tdestroy(trigger->cut_flows, free);
	trigger->cut_flows = NULL;
}

/* Posters may carry packets only while it watches, so a change ends their clearances. */
static void enter(struct trigger *trigger, enum trigger_state state)
{
	trigger->state = state;
	registry_reroute(trigger->fault->faults->fabric->registry);
}

bool trigger_is_watching(const struct trigger *trigger)
{
	return trigger->state == TRIGGER_WATCHING;
}

void trigger_reset(struct trigger *trigger)
{
	struct fault *fault = trigger->fault;
	const bool was_set_off = trigger->state == TRIGGER_SET_OFF;

	timer_cancel(fault->faults->timers, &trigger->timer);
	forget_flows(trigger);
	enter(trigger, TRIGGER_WATCHING);
	if (was_set_off && fault->rule.action->end)
		fault->rule.action->end(fault);
}

static void close_further(struct trigger *trigger)
{
	struct fault *fault = trigger->fault;
	struct faults *faults = fault->faults;

	fabric_operations(faults->fabric)->drain(faults->fabric);
	if (++trigger->quiet_ticks < QUIET_TICKS && ++trigger->ticks < MOST_TICKS) {
		timer_arm_after(faults->timers, &trigger->timer, TICK_NS);
		return;
	}
	trigger->state = TRIGGER_SET_OFF;
	if (rule_has(&fault->rule, KEY_FOR))
		timer_arm_after(faults->timers, &trigger->timer, fault->rule.for_ns);
	if (fault->rule.action->begin)
		fault->rule.action->begin(fault);
}

static void time_has_come(struct timer *timer)
{
	struct trigger *trigger = container_of(timer, struct trigger, timer);

	if (trigger->state == TRIGGER_CLOSING)
		close_further(trigger);
	else if (fault_is_over(trigger->fault))
		fault_end(trigger->fault);
	else
		trigger_reset(trigger);
}

struct trigger *trigger_create(struct fault *fault)
{
	const struct rule *rule = &fault->rule;
	struct trigger *trigger = malloc(sizeof(*trigger));

	if (!trigger)
		return NULL;
	*trigger = (struct trigger){ .fault = fault, .cause = *rule, .reach = *rule };
	trigger->reach.given &=
		rule_has(rule, KEY_NODE) ? KEY_BIT(KEY_NODE) : KEY_BIT(KEY_FROM) | KEY_BIT(KEY_TO);
	timer_init(&trigger->timer, time_has_come);
	return trigger;
}

void trigger_destroy(struct trigger *trigger)
{
	timer_cancel(trigger->fault->faults->timers, &trigger->timer);
	forget_flows(trigger);
	free(trigger);
}

const struct rule *trigger_watched(const struct trigger *trigger)
{
	return trigger->fault->rule.action->strike ? &trigger->reach : &trigger->cause;
}

/* MADs and responses count only for a rule that names them. */
static bool counts(struct trigger *trigger, const struct fault_flow *flow,
		   const struct packet *packet)
{
	const struct rule *cause = &trigger->cause;

	return !packet_is_plain(packet) &&
	       (packet->dest_qpn > GSI_QPN || cause->given & DATAGRAM_KEYS) &&
	       (opcode_is_request(packet->opcode) || rule_has(cause, KEY_OPCODE)) &&
	       packet_begins_message(flow, packet) && rule_is_on_way_of(cause, packet) &&
	       fault_selects_packet(trigger->fault, cause, flow, packet);
}

/* Each node's messages are counted together, whichever queue pairs carry them. */
static struct fault_flow trigger_flow(const struct fault_flow *flow)
{
	struct fault_flow sender = { .sender = flow->sender };

	if (flow->from.node)
		sender.key.source_qpn = flow->from.node->index + 1;
	else
		sender.key.sgid = flow->key.sgid;
	return sender;
}

static bool is_chosen(struct trigger *trigger, const struct fault_flow *flow)
{
	const struct fault_flow sender = trigger_flow(flow);

	return fault_fires(trigger->fault, &sender);
}

static bool cut_flow(struct trigger *trigger, const struct fault_flow *flow)
{
	flow_tree_add(&trigger->cut_flows, &flow->key, sizeof(flow->key));
	return true;
}

static bool reaches(const struct trigger *trigger, const struct fault_flow *flow,
		    const struct packet *packet)
{
	return rule_selects(&trigger->reach, flow, packet->opcode) &&
	       rule_is_on_way_of(&trigger->reach, packet);
}

static bool loses_while_closing(struct trigger *trigger, const struct fault_flow *flow,
				const struct packet *packet)
{
	const bool is_reached = reaches(trigger, flow, packet);

	if (flow_tree_find(&trigger->cut_flows, &flow->key))
		return true;
	if (is_reached && opcode_is_request(packet->opcode) && OPCODES[packet->opcode].first)
		return cut_flow(trigger, flow);
	if (is_reached)
		trigger->quiet_ticks = 0;
	return false;
}

bool trigger_loses(struct trigger *trigger, const struct fault_flow *flow,
		   const struct packet *packet)
{
	struct fault *fault = trigger->fault;

	if (trigger->state == TRIGGER_CLOSING)
		return loses_while_closing(trigger, flow, packet);
	if (trigger->state == TRIGGER_SET_OFF)
		return fault->rule.action->strike && reaches(trigger, flow, packet);
	if (!counts(trigger, flow, packet) || !is_chosen(trigger, flow))
		return false;
	fault_log_firing(fault, flow);
	enter(trigger, TRIGGER_CLOSING);
	trigger->ticks = trigger->quiet_ticks = 0;
	timer_arm_after(fault->faults->timers, &trigger->timer, TICK_NS);
	return cut_flow(trigger, flow);
}
