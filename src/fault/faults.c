#include "fault/faults.h"

#include "base/util.h"
#include "core/registry.h"
#include "datapath/explain.h"
#include "fault/action.h"
#include "net/link.h"
#include "net/opa/opa.h"
#include "topology/topology.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

struct held {
	struct flow_key flow;
	struct holding *holding;
	struct list link;
	struct timer timer;
	struct fate fate; /* what remains of it */
	struct packet packet;
	uint8_t payload[];
};

static void pass(const struct holding *holding, const struct packet *packet, struct fate fate)
{
	for (uint32_t copy = 0; copy <= fate.duplicates; copy++)
		holding->outlet.pass(holding->outlet.owner, packet);
}

static void stop_yielding(struct held *held)
{
	if (held->fate.yield_ns)
		tdelete(held, &held->holding->yielding, flow_key_compare);
	held->fate.yield_ns = 0;
}

static void forget(struct held *held)
{
	stop_yielding(held);
	timer_cancel(held->holding->timers, &held->timer);
	list_remove(&held->link);
	held->holding->count--;
	free(held);
}

/* A packet first yields, then is delayed, then passes. */
static void advance(struct timer *timer)
{
	struct held *held = container_of(timer, struct held, timer);

	if (held->fate.yield_ns && held->fate.delay_ns) {
		stop_yielding(held);
		timer_arm_after(held->holding->timers, timer, held->fate.delay_ns);
		return;
	}
	pass(held->holding, &held->packet, held->fate);
	forget(held);
}

static bool keep(struct holding *holding, const struct flow_key *flow, const struct packet *packet,
		 struct fate fate)
{
	struct held *held = holding->count < HOLDING_MAX_PACKETS
				    ? malloc(sizeof(*held) + packet->payload_bytes)
				    : NULL;

	if (!held)
		return false;
	*held = (struct held){ .flow = *flow, .holding = holding, .fate = fate };
	if (fate.yield_ns && !tsearch(held, &holding->yielding, flow_key_compare)) {
		free(held);
		return false;
	}
	packet_copy(&held->packet, held->payload, packet);
	list_append(&holding->held, &held->link);
	holding->count++;
	timer_init(&held->timer, advance);
	timer_arm_after(holding->timers, &held->timer,
			fate.yield_ns ? fate.yield_ns : fate.delay_ns);
	return true;
}

static void holding_carry_out(struct holding *holding, const struct flow_key *flow,
			      const struct packet *packet, struct fate fate)
{
	if (fate.dropped)
		return;

	struct held *overtaken = flow_tree_find(&holding->yielding, flow);
	struct packet struck = *packet;

	struck.corrupted |= fate.corrupted;
	struck.fecn |= fate.paced && packet_takes_mark(packet);
	/* A slow message must be acknowledged on its way, or its sender would time out. */
	struck.ack_request |= fate.paced &&
			      (opcode_transport(packet->opcode) == OPCODE_RC ||
			       opcode_transport(packet->opcode) == OPCODE_XRC) &&
			      !opcode_is_response(packet->opcode);
	/* If both yielded, they would keep their order. */
	if (overtaken)
		fate.yield_ns = 0;
	if (!fate.yield_ns && !fate.delay_ns)
		pass(holding, &struck, fate);
	else if (!keep(holding, flow, &struck, fate))
		holding->outlet.discard(holding->outlet.owner, packet);
	if (overtaken)
		advance(&overtaken->timer);
}

/* Passes everything on at once. */
static void holding_release_all(struct holding *holding)
{
	list_for_each(held, &holding->held, struct held, link) {
		pass(holding, &held->packet, held->fate);
		forget(held);
	}
}

static void holding_init(struct holding *holding, struct timers *timers,
			 const struct fault_outlet *outlet)
{
	*holding = (struct holding){ .timers = timers, .outlet = *outlet };
	list_init(&holding->held);
}

static void holding_destroy(struct holding *holding)
{
	list_for_each(held, &holding->held, struct held, link)
		forget(held);
}

struct flow_count {
	struct flow_key key;
	uint64_t salt, packets;
};

static void tell_action(struct fault *fault, bool is_active)
{
	const struct rule_action *action = fault->rule.action;

	if (is_active && action->begin)
		action->begin(fault);
	if (!is_active && action->end)
		action->end(fault);
}

static void announce_change(struct faults *faults)
{
	faults->holding.outlet.changed(faults->holding.outlet.owner);
	fault_events_search_soon(faults);
}

static void enter_state(struct fault *fault, enum fault_state state)
{
	struct faults *faults = fault->faults;
	const bool was_active = fault->state == FAULT_ACTIVE;
	const bool is_active = state == FAULT_ACTIVE;

	fault->state = state;
	if (fault->rule.verb != VERB_NONE)
		faults_announce_calls(faults);
	timer_cancel(faults->holding.timers, &fault->next_state);
	if (is_active && rule_has(&fault->rule, KEY_FOR))
		timer_arm_after(faults->holding.timers, &fault->next_state, fault->rule.for_ns);
	if (is_active == was_active)
		return;
	faults->active_count = is_active ? faults->active_count + 1 : faults->active_count - 1;
	announce_change(faults);
	/* This visits every queue pair with every rule. */
	if (rule_is_for_requests(&fault->rule))
		fault_requests_review(faults);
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

/* Selectors know nodes by their devices, which a topology's nodes get only when needed. */
static void reach_named_nodes(struct subnet *subnet, const struct rule *rule)
{
	const char *const names[] = { rule->node, rule->from, rule->to };

	for (size_t i = 0; subnet && rule->action->strike && i < ARRAY_SIZE(names); i++) {
		const int index =
			*names[i] ? topology_lookup(&subnet->topology, names[i], NULL) : -ENOENT;

		if (index >= 0)
			subnet_node_device(&subnet->nodes[index]);
	}
}

struct fault *faults_add(struct faults *faults, const struct rule *rule, uint64_t seed,
			 struct error *err)
{
	if (rule->action->check_place && rule->action->check_place(faults->fabric, rule, err))
		return NULL;
	reach_named_nodes(faults->fabric->subnet, rule);

	struct fault *fault = faults->count < FAULTS_MAX ? malloc(sizeof(*fault)) : NULL;

	if (!fault) {
		fail(err, ENOSPC,
		     "the fabric has no room for more than its %u fault rules; remove them with "
		     "`verbfab fault clear`",
		     faults->count);
		return NULL;
	}
	*fault = (struct fault){ .faults = faults,
				 .id = ++faults->last_id,
				 .rule = *rule,
				 .seed = seed,
				 .salt = choose_salt(faults, rule, seed) };
	timer_init(&fault->next_state, time_has_come);
	list_append(&faults->all, &fault->link);
	faults->count++;
	if (rule->verb != VERB_NONE)
		faults_announce_calls(faults);
	if (rule->after_ns)
		timer_arm_after(faults->holding.timers, &fault->next_state, rule->after_ns);
	else
		enter_state(fault, FAULT_ACTIVE);
	return fault;
}

void fault_end(struct fault *fault)
{
	enter_state(fault, FAULT_ENDED);
	tdestroy(fault->flows, free);
	fault->flows = NULL;
}

static void release(struct fault *fault)
{
	timer_cancel(fault->faults->holding.timers, &fault->next_state);
	timer_cancel(fault->faults->holding.timers, &fault->outage.next_phase);
	event_release_cables(fault, false);
	tdestroy(fault->bookings, free);
	tdestroy(fault->flows, free);
	list_remove(&fault->link);
	fault->faults->count--;
	free(fault);
}

void fault_remove(struct fault *fault)
{
	fault_end(fault);
	event_release_cables(fault, true);
	release(fault);
}

void faults_clear(struct faults *faults)
{
	list_for_each(fault, &faults->all, struct fault, link) {
		if (fault->state == FAULT_ACTIVE)
			tell_action(fault, false);
		event_release_cables(fault, true);
	}
	list_for_each(fault, &faults->all, struct fault, link)
		release(fault);
	faults->active_count = 0;
	faults_announce_calls(faults);
	holding_release_all(&faults->holding);
	announce_change(faults);
	fault_requests_review(faults);
}

/* NULL when memory runs out. */
static struct flow_count *count_of(struct fault *fault, const struct fault_flow *flow)
{
	struct flow_count *count = flow_tree_find(&fault->flows, &flow->key);

	if (!count && (count = flow_tree_add(&fault->flows, &flow->key, sizeof(*count))))
		count->salt = hash_add(fault->salt, flow_identity(flow));
	return count;
}

static bool chooses(struct fault *fault, const struct fault_flow *flow)
{
	if (!rule_has(&fault->rule, KEY_NTH) && !rule_has(&fault->rule, KEY_RATE))
		return true;

	struct flow_count *count = count_of(fault, flow);

	return count && rule_chooses(&fault->rule, count->salt, ++count->packets);
}

void fault_log_firing(struct fault *fault, const struct fault_flow *flow)
{
	const uint64_t now_ns = clock_now_ns();
	struct explain_subject subject = { 0 };

	if (now_ns < fault->quiet_until_ns)
		return;
	fault->quiet_until_ns = now_ns + NS_PER_S;
	if (flow && flow->sender)
		subject = (struct explain_subject){ flow->sender->hca, 0, flow->from.qpn };
	explain(&fault->faults->fabric->registry->view, EXPLAIN_FAULT, subject,
		"the fault rule \"%s\" fired (%" PRIu64 " so far)", fault->rule.text, fault->fired);
}

void faults_apply(struct faults *faults, const struct packet *packet)
{
	const struct fault_flow flow = flow_of_packet(faults->fabric, packet);
	struct fate fate = { 0 };

	list_for_each(fault, &faults->all, struct fault, link) {
		if (fault->state != FAULT_ACTIVE || !fault->rule.action->strike ||
		    !rule_selects(&fault->rule, &flow, packet->opcode) ||
		    !rule_selects_contents(&fault->rule, packet))
			continue;
		if (fault_fires(fault, &flow)) {
			fault->rule.action->strike(&fault->rule, &fate);
			if (fault->rule.action->charge)
				fault->rule.action->charge(fault, &flow, packet);
			fault_log_firing(fault, &flow);
		}
	}
	holding_carry_out(&faults->holding, &flow.key, packet, fate);
}

bool fault_fires(struct fault *fault, const struct fault_flow *flow)
{
	const bool chosen = chooses(fault, flow);

	fault->matched++;
	fault->fired += chosen;
	return chosen;
}

bool faults_could_touch(const struct faults *faults, struct flow_end a, struct flow_end b,
			enum opcode_transport transport)
{
	list_for_each(fault, &faults->all, struct fault, link)
		if (fault->state == FAULT_ACTIVE && fault->rule.action->strike &&
		    rule_could_select(&fault->rule, a, b, transport))
			return true;
	return false;
}

void faults_init(struct faults *faults, struct fabric *fabric, const struct fault_outlet *outlet)
{
	*faults = (struct faults){ .fabric = fabric };
	list_init(&faults->all);
	holding_init(&faults->holding, &fabric->registry->loop->timers, outlet);
	fault_events_init(faults);
}

void faults_destroy(struct faults *faults)
{
	list_for_each(fault, &faults->all, struct fault, link)
		release(fault);
	faults->active_count = 0;
	faults->fabric->registry->intercept_hooks = NULL;
	faults->fabric->registry->device_is_used = NULL;
	timer_cancel(faults->holding.timers, &faults->events.search);
	holding_destroy(&faults->holding);
}
