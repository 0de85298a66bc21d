#include "fault/faults.h"

#include "base/util.h"
#include "datapath/explain.h"
#include "fault/action.h"
#include "fault/clearances.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

/* Searches repeat, for the changes that nothing announces, such as the first packet to a queue pair
 * in RTR. */
#define SEARCH_PERIOD_NS (20 * NS_PER_MS)

static void tell_action(struct fault *fault, bool is_active)
{
	const struct fault_action *action = fault->rule.action;

	if (fault->trigger) {
		trigger_reset(fault->trigger);
		return;
	}
	if (is_active && action->begin)
		action->begin(fault);
	if (!is_active && action->end)
		action->end(fault);
}

static void tell_rules_changed(struct faults *faults, const struct fault_action *action)
{
	if (action->rules_changed)
		action->rules_changed(faults);
}

static bool is_searching(const struct fault *fault)
{
	return fault->state == FAULT_ACTIVE && fault->rule.action->search;
}

static void search(struct timer *timer)
{
	struct faults *faults = container_of(timer, struct faults, search);

	list_for_each(fault, &faults->all, struct fault, link) {
		if (is_searching(fault))
			fault->rule.action->search(fault);
		if (is_searching(fault) && !timer_armed(timer))
			timer_arm_poll(faults->timers, timer, SEARCH_PERIOD_NS);
	}
}

void faults_search_soon(struct faults *faults)
{
	if (faults->active_count)
		timer_arm_after(faults->timers, &faults->search, 0);
}

/* Routes may change. What waits arrives first, lest the direct path overtake it. */
static void announce_change(struct faults *faults)
{
	fabric_operations(faults->fabric)->drain(faults->fabric);
	registry_reroute(faults->fabric->registry);
	faults_search_soon(faults);
	if (faults->fabric->options.network.is_timed)
		timers_stir(faults->timers);
}

static void set_active_count(struct faults *faults, uint32_t count)
{
	faults->fabric->filter.work += count - faults->active_count;
	faults->active_count = count;
	faults->fabric->registry->view.root->has_packet_rules = faults->fabric->filter.work;
}

static void enter_state(struct fault *fault, enum fault_state state)
{
	struct faults *faults = fault->faults;
	const bool was_active = fault->state == FAULT_ACTIVE;
	const bool is_active = state == FAULT_ACTIVE;

	taps_drain(faults->fabric->registry);
	fault->state = state;
	if (state == FAULT_ENDED && !fault->ended_ns)
		fault->ended_ns = faults->timers->now_ns;
	if (state != FAULT_WAITING)
		timer_cancel(faults->timers, &fault->next_state);
	if (is_active && rule_has(&fault->rule, KEY_FOR) && !fault->trigger)
		timer_arm_after(faults->timers, &fault->next_state, fault->rule.for_ns);
	if (is_active != was_active) {
		set_active_count(faults,
				 is_active ? faults->active_count + 1 : faults->active_count - 1);
		announce_change(faults);
	}
	tell_rules_changed(faults, fault->rule.action);
	if (rule_has(&fault->rule, KEY_WR_ID))
		faults_announce_calls(faults);
	if (is_active != was_active)
		tell_action(fault, is_active);
}

static void time_has_come(struct timer *timer)
{
	struct fault *fault = container_of(timer, struct fault, next_state);

	if (fault->state == FAULT_WAITING)
		enter_state(fault, FAULT_ACTIVE);
	else
		fault_end(fault);
}

/* Other rules do not alter a rule's choices, but a second copy of it makes its own. */
static uint64_t choose_salt(const struct faults *faults, const struct rule *rule, uint64_t seed)
{
	uint64_t copies = 0;

	list_for_each(fault, &faults->all, struct fault, link)
		copies += fault->state != FAULT_ENDED && strcmp(fault->rule.text, rule->text) == 0;
	return hash_add(hash_add_text(hash_add(0, seed), rule->text), copies);
}

bool fault_falls_short(const struct fault *fault, char text[REASON_SIZE])
{
	return fault->rule.action->falls_short &&
	       !fault->faults->fabric->options.network.is_timed &&
	       fault->rule.action->falls_short(fault, text);
}

static void warn_of_shortfall(struct fault *fault)
{
	char text[REASON_SIZE];

	if (!fault_falls_short(fault, text))
		return;
	fault->attainment.told_packets = fault->attainment.packets;
	log_warning("this machine cannot honour the fault rule \"%s\": %s; `verbfab simulate` "
		    "honours any",
		    fault->rule.text, text);
}

void faults_warn_of_shortfalls(struct faults *faults)
{
	list_for_each(fault, &faults->all, struct fault, link)
		if (fault->attainment.packets > fault->attainment.told_packets)
			warn_of_shortfall(fault);
}

struct fault *faults_add(struct faults *faults, const struct rule *rule, uint64_t seed,
			 struct error *err)
{
	struct rule placed = *rule;

	if (rule->action->check_place && rule->action->check_place(faults->fabric, rule, err))
		return NULL;
	if (rule_find_places(faults->fabric, &placed, err))
		return NULL;
	if (rule->action->variant)
		placed.action = rule->action->variant(faults->fabric, rule);

	struct fault *fault = faults->count < FAULTS_MAX
				      ? calloc(1, sizeof(*fault) + placed.action->state_bytes)
				      : NULL;

	if (!fault) {
		fail(err, ENOSPC,
		     "the fabric has no room for more than its %u fault rules; remove them with "
		     "`verbfab fault clear`",
		     faults->count);
		return NULL;
	}
	*fault = (struct fault){ .faults = faults,
				 .id = ++faults->last_id,
				 .rule = placed,
				 .seed = seed,
				 .added_ns = faults->timers->now_ns,
				 .salt = choose_salt(faults, rule, seed) };
	if (rule_is_triggered(rule) && !(fault->trigger = trigger_create(fault))) {
		free(fault);
		fail(err, ENOMEM, "the service has run out of memory");
		return NULL;
	}
	timer_init(&fault->next_state, time_has_come);
	list_append(&faults->all, &fault->link);
	faults->count++;
	if (rule->after_ns)
		timer_arm_after(faults->timers, &fault->next_state, rule->after_ns);
	enter_state(fault, rule->after_ns ? FAULT_WAITING : FAULT_ACTIVE);
	warn_of_shortfall(fault);
	return fault;
}

bool fault_is_spent(const struct fault *fault)
{
	return rule_has(&fault->rule, KEY_TIMES) && fault->fired >= fault->rule.times;
}

enum fault_state fault_shown_state(const struct fault *fault)
{
	const bool lasts = fault->rule.action->begin || fault->trigger;

	return fault_is_spent(fault) && !lasts ? FAULT_ENDED : fault->state;
}

bool fault_is_over(const struct fault *fault)
{
	const struct rule *rule = &fault->rule;

	if (fault_is_spent(fault))
		return true;
	if (rule_has(rule, KEY_RATE))
		return false;
	if (rule_has(rule, KEY_NTH))
		return fault->fired > rule->nth.most - rule->nth.least;
	return fault->fired && !rule_has(rule, KEY_TIMES);
}

void fault_end_soon(struct fault *fault)
{
	timer_arm_after(fault->faults->timers, &fault->next_state, 0);
}

static void forget_flows(struct fault *fault)
{
	clearances_forget(fault);
	fault_forget_counts(fault);
	tdestroy(fault->targets, free);
	fault->targets = NULL;
}

void fault_end(struct fault *fault)
{
	enter_state(fault, FAULT_ENDED);
	forget_flows(fault);
}

static void release(struct fault *fault)
{
	timer_cancel(fault->faults->timers, &fault->next_state);
	if (fault->rule.action->release)
		fault->rule.action->release(fault);
	if (fault->trigger)
		trigger_destroy(fault->trigger);
	forget_flows(fault);
	list_remove(&fault->link);
	fault->faults->count--;
	free(fault);
}

void fault_remove(struct fault *fault)
{
	faults_release_packets(fault->faults, fault, true);
	fault_end(fault);
	if (fault->rule.action->undo)
		fault->rule.action->undo(fault);
	release(fault);
}

void faults_clear(struct faults *faults)
{
	list_for_each(fault, &faults->all, struct fault, link) {
		if (fault->state == FAULT_ACTIVE)
			tell_action(fault, false);
		if (fault->rule.action->undo)
			fault->rule.action->undo(fault);
	}
	list_for_each(fault, &faults->all, struct fault, link)
		release(fault);
	set_active_count(faults, 0);
	faults_release_packets(faults, NULL, true);
	announce_change(faults);
	for (size_t i = 0; fault_actions[i]; i++)
		tell_rules_changed(faults, fault_actions[i]);
}

static bool chooses(struct fault *fault, const struct fault_flow *flow)
{
	if (!rule_has_choice(&fault->rule))
		return true;

	struct flow_count *count = fault_count_of(fault, flow);

	if (!count)
		return false;
	clearances_make_way(fault, count);
	count->packets++;
	fault->passed_over.longest_flow = MAX(fault->passed_over.longest_flow, count->packets);
	return rule_chooses_packet(&fault->rule, count->salt, count->packets, flow->packet_bits);
}

void fault_log_firing(struct fault *fault, const struct fault_flow *flow)
{
	const uint64_t now_ns = fault->faults->timers->now_ns;
	struct explain_subject subject = { 0 };

	if (now_ns < fault->quiet_until_ns)
		return;
	fault->quiet_until_ns = now_ns + NS_PER_S;
	if (flow && flow->sender)
		subject = (struct explain_subject){ flow->sender->hca, 0, flow->from.qpn };
	explain(&fault->faults->fabric->registry->view, EXPLAIN_FAULT, subject,
		"the fault rule \"%s\" fired (%" PRIu64 " so far)", fault->rule.text, fault->fired);
}

/* Does so if the rule selects the packet, and fires for it. */
static void strike(struct fault *fault, const struct fault_flow *flow, const struct packet *packet,
		   struct fate *fate)
{
	const struct fate before = *fate;

	if (!fault_selects_packet(fault, &fault->rule, flow, packet) || !fault_fires(fault, flow))
		return;
	fault->rule.action->strike(&fault->rule, fate);
	fault->faults->strikes++;
	fate->is_damage |= fault->rule.action->damages_cable && rule_acting_place(&fault->rule);
	if (fate->delay_ns != before.delay_ns || fate->yield_ns != before.yield_ns)
		fate->holder = fault->id;
	if (fault->rule.action->charge)
		fault->rule.action->charge(fault, flow, packet);
	fault_log_firing(fault, flow);
	/* Its end gives the connections their direct path back. */
	if (fault_is_spent(fault))
		fault_end_soon(fault);
}

/* Whether it goes by cables to one port, in a fabric where those take time. */
static bool has_timed_way(const struct faults *faults, const struct packet *packet)
{
	struct subnet *subnet = faults->fabric->subnet;

	return faults->fabric->options.network.is_timed &&
	       subnet_lid_is_unicast(subnet, packet->network.dlid) &&
	       !subnet_port_has_lid(packet_origin(subnet, packet), packet->network.dlid);
}

/* A sender can be held back only before it sends, wherever the cause lies. Where time counts, a
 * packet has had its turn on its sender's link before it is harmed. */
static bool strikes_on_cable(const struct fault *fault, const struct packet *packet)
{
	const struct fault_action *action = fault->rule.action;

	return action->strike && !fault->trigger && !action->held_until_ns &&
	       (rule_acting_place(&fault->rule) || has_timed_way(fault->faults, packet));
}

/* Late packets hold no buffer, so before a switch they would slip past its flow control. */
static bool strikes_at(const struct fault *fault, const struct packet *packet,
		       struct subnet_port *out)
{
	const struct rule *rule = &fault->rule;

	if (rule->action->makes_late && has_timed_way(fault->faults, packet))
		return subnet_port_has_lid(subnet_end_port(out->peer), packet->network.dlid) &&
		       rule_is_on_way_of(rule, packet);
	return rule_acting_place(rule) ? rule_acts_on_crossing(rule, packet, out)
				       : !packet->switches;
}

static void apply(void *owner, const struct packet *packet)
{
	struct faults *faults = owner;
	struct fault_flow flow;
	struct fate fate = { 0 };
	bool is_met = false;

	taps_catch_up(faults->fabric->registry);
	list_for_each(fault, &faults->all, struct fault, link) {
		if (fault->state != FAULT_ACTIVE ||
		    (!fault->trigger &&
		     (!fault->rule.action->strike || strikes_on_cable(fault, packet))))
			continue;
		if (!is_met)
			flow = flow_of_packet(faults->fabric, packet);
		is_met = true;
		if (fault->trigger)
			fate.dropped |= trigger_loses(fault->trigger, &flow, packet);
		else if (rule_is_on_way_of(&fault->rule, packet))
			strike(fault, &flow, packet, &fate);
	}
	if (!is_met && !faults->yielding) {
		fabric_operations(faults->fabric)->forward(faults->fabric, packet);
		return;
	}
	if (!is_met)
		flow = flow_of_packet(faults->fabric, packet);
	fate_carry_out(faults, &flow.key, packet, fate);
}

/* A switch checks a packet before it forwards it, so no other port sees the damage. */
static void count_damage(struct subnet_port *in, bool has_arrived)
{
	forward_count_symbol_error(in);
	forward_count_damage(in, has_arrived);
}

static bool apply_on_cable(void *owner, const struct packet *packet, struct subnet_port *out)
{
	struct faults *faults = owner;
	struct fault_flow flow;
	struct fate fate = { 0 };
	bool is_met = false;

	if (faults->crossings && lossy_cable_loses(faults, out)) {
		count_damage(out->peer, false);
		return true;
	}

	const uint64_t strikes = faults->strikes;

	list_for_each(fault, &faults->all, struct fault, link) {
		if (fault->state != FAULT_ACTIVE || !strikes_on_cable(fault, packet) ||
		    !strikes_at(fault, packet, out))
			continue;
		if (!is_met)
			flow = flow_of_packet(faults->fabric, packet);
		is_met = true;
		strike(fault, &flow, packet, &fate);
	}
	/* A packet may still wait here to be overtaken, though its rule has ended. */
	if (faults->strikes == strikes && !faults->yielding)
		return false;
	if (!is_met)
		flow = flow_of_packet(faults->fabric, packet);
	if (fate.is_damage) {
		count_damage(out->peer, !fate.dropped);
		return true;
	}
	/* Only a packet that comes to the same port overtakes one that waits there. */
	flow.key.reached = packet->reached;
	if (faults->strikes == strikes && !flow_tree_find(&faults->yielding, &flow.key))
		return false;
	fate_carry_out(faults, &flow.key, packet, fate);
	return true;
}

bool fault_fires(struct fault *fault, const struct fault_flow *flow)
{
	if (fault_is_spent(fault))
		return false;

	const bool chosen = chooses(fault, flow);

	fault->matched++;
	fault->fired += chosen;
	return chosen;
}

static uint64_t held_until_ns(void *owner, const struct packet *packet)
{
	const struct faults *faults = owner;
	uint64_t until_ns = 0;

	list_for_each(fault, &faults->all, struct fault, link)
		if (!until_ns && fault->rule.action->held_until_ns)
			until_ns = fault->rule.action->held_until_ns(fault, packet);
	return until_ns;
}

/* The selectors of the packets that the fault may touch. */
static const struct rule *watched_by(const struct fault *fault)
{
	return fault->trigger ? trigger_watched(fault->trigger) : &fault->rule;
}

static bool could_touch(void *owner, struct flow_end a, struct flow_end b,
			enum opcode_transport transport)
{
	const struct faults *faults = owner;

	list_for_each(fault, &faults->all, struct fault, link)
		if (fault->state == FAULT_ACTIVE &&
		    (fault->rule.action->touches_all ||
		     ((fault->rule.action->strike || fault->trigger) &&
		      rule_could_select(watched_by(fault), a, b, transport))))
			return true;
	return faults->crossings;
}

static const char *blame(void *owner, struct flow_end a, struct flow_end b,
			 enum opcode_transport transport)
{
	const struct faults *faults = owner;

	list_for_each(fault, &faults->all, struct fault, link) {
		struct fate fate = { 0 };

		if (!fault->fired || !fault->rule.action->strike)
			continue;
		fault->rule.action->strike(&fault->rule, &fate);
		if ((fate.dropped || fate.corrupted || fate.delay_ns) &&
		    rule_could_select(watched_by(fault), a, b, transport))
			return fault->rule.text;
	}
	return NULL;
}

static void node_added(void *owner)
{
	const struct faults *faults = owner;

	list_for_each(fault, &faults->all, struct fault, link) {
		if (fault->rule.action->damages_cable && !faults->fabric->options.topology[0])
			rule_find_places(faults->fabric, &fault->rule, NULL);
		if (fault->state == FAULT_ACTIVE && fault->rule.action->node_added)
			fault->rule.action->node_added(fault);
	}
}

static void device_is_used(struct device *device)
{
	if (device->node)
		faults_search_soon(faults_of(device->node->fabric));
}

struct faults *faults_create(struct fabric *fabric)
{
	struct faults *faults = malloc(sizeof(*faults));

	if (!faults)
		return NULL;
	*faults = (struct faults){ .fabric = fabric, .timers = fabric_timers(fabric) };
	if (!lossy_cables_start(faults)) {
		free(faults);
		return NULL;
	}
	list_init(&faults->all);
	list_init(&faults->held);
	timer_init(&faults->search, search);
	fabric->filter = (struct packet_filter){ .owner = faults,
						 .work = faults->crossings != NULL,
						 .apply = apply,
						 .apply_on_cable = apply_on_cable,
						 .held_until_ns = held_until_ns,
						 .could_touch = could_touch,
						 .blame = blame,
						 .node_added = node_added };
	fabric->registry->device_is_used = device_is_used;
	flows_start(faults);
	clearances_start(faults);
	set_active_count(faults, 0);
	return faults;
}

void faults_destroy(struct faults *faults)
{
	struct fabric *fabric = faults->fabric;

	list_for_each(fault, &faults->all, struct fault, link)
		release(fault);
	faults_release_packets(faults, NULL, false);
	clearances_stop(faults);
	flows_stop(faults);
	fabric->registry->view.root->has_packet_rules = false;
	timer_cancel(faults->timers, &faults->search);
	fabric->filter = (struct packet_filter){ 0 };
	fabric->registry->intercept_hooks = NULL;
	fabric->registry->device_is_used = NULL;
	free(faults->crossings);
	free(faults->sites);
	free(faults);
}
