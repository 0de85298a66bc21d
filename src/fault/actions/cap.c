/* fault/actions/cap.c: the action `cap`, which paces senders to a bandwidth.
 * Nothing is queued or lost. A packet books its time on the link, and its flow may send the next
 * one when that time has passed, so flows that share a cap take turns.
 * In a timed fabric, a cap on one cable makes that a slow link instead, with queues before it. */
#include "base/numbers.h"
#include "fault/flows.h"
#include "net/cable.h"

#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

/* Idle time that a sender may make up for, since the service does not always wake on time. */
#define CREDIT_NS NS_PER_MS
#define LEAST_BITS_PER_S 1e3
#define MOST_BITS_PER_S 1e15
#define BITS_PER_MBIT 1000000
#define BITS_PER_GBIT 1e9
/* No machine that we know passes packets on so fast, since the service copies each one twice. */
#define HOPELESS_BITS_PER_S 50e9
#define HONOURED_SHARE 0.9
#define LEAST_EVIDENCE_NS (10 * NS_PER_MS)
/* After a longer silence, a sender was waiting for its peer and not for the machine. */
#define LONGEST_GAP_NS (50 * NS_PER_MS)

/* Until when one direction of a link is busy, or a port waits. */
struct booking {
	struct flow_key key;
	uint64_t until_ns;
	uint64_t remainder; /* of the last division, so that a link keeps to its rate exactly */
	/* Of a link's last packet with a payload: when it came, or 0 if nothing was behind it, and
	 * how often other rules had struck by then. */
	uint64_t backlog_ns, other_strikes;
};

int value_parse_bandwidth(const char *text, void *value, struct error *err)
{
	double bits = 0;

	if (!parse_bandwidth(text, &bits) || bits < LEAST_BITS_PER_S || bits > MOST_BITS_PER_S)
		return fail(err, EINVAL,
			    "give at least 1kbit, with a unit, such as 1Gbit, 200Mbit or 50MB/s");
	*(uint64_t *)value = (uint64_t)bits;
	return 0;
}

/* The action's state: two tsearch trees. */
struct bookings {
	void *links, *ports;
};

static struct bookings *bookings_of(struct fault *fault)
{
	return (struct bookings *)fault->action_state;
}

/* NULL when memory runs out. */
static struct booking *booking_of(void **tree, uint32_t number)
{
	const struct flow_key key = { .source_qpn = number };

	return flow_tree_find(tree, &key) ?: flow_tree_add(tree, &key, sizeof(struct booking));
}

/* The link on which the packet meets a rule that names a switch. No port if there is none. */
static struct crossing bottleneck_of(const struct rule *rule, const struct packet *packet)
{
	const struct rule_place *place = rule_acting_place(rule);
	struct way way;

	if (!place)
		return (struct crossing){ 0 };
	way_of_packet(&way, place->node->subnet, packet);

	const struct crossing *crossing = rule_meets_way(rule, &way);

	return crossing ? *crossing : (struct crossing){ 0 };
}

/* All that crosses a switch shares it, and so does each direction of a cable. What goes to a named
 * node shares that node's link. The rest shares its sender's. */
static uint32_t link_of(const struct rule *rule, const struct fault_flow *flow,
			const struct packet *packet)
{
	const struct rule_place *place = rule_acting_place(rule);

	if (place)
		return place->port && bottleneck_of(rule, packet).out == place->port;

	const struct node *sender = flow->from.node;
	const bool is_inbound = rule_has(rule, KEY_NODE)
					? !flow_end_is_called(flow->from, rule->node)
					: rule_has(rule, KEY_TO);

	return is_inbound || !sender ? 0 : sender->index + 1;
}

/* Only the time in which data waits, and no other rule slows it, shows what the machine can do. */
static void measure(struct fault *fault, struct booking *link, const struct fault_flow *flow,
		    const struct packet *packet)
{
	const uint64_t now_ns = fault->faults->timers->now_ns;
	const uint64_t other_strikes = fault->faults->strikes - fault->fired;

	if (link->backlog_ns && now_ns - link->backlog_ns < LONGEST_GAP_NS &&
	    link->other_strikes == other_strikes) {
		fault->attainment.packets++;
		fault->attainment.bits += flow->packet_bits;
		fault->attainment.ns += now_ns - link->backlog_ns;
	}
	link->backlog_ns = packet_has_successor(flow, packet) ? now_ns : 0;
	link->other_strikes = other_strikes;
}

static bool falls_short(const struct fault *fault, char text[REASON_SIZE])
{
	const struct attainment *seen = &fault->attainment;
	const double wanted = (double)fault->rule.bits_per_s;

	if (seen->ns < LEAST_EVIDENCE_NS) {
		(void)snprintf(text, REASON_SIZE,
			       "an untimed fabric passes packets on at well under %.0f Gb/s",
			       HOPELESS_BITS_PER_S / BITS_PER_GBIT);
		return wanted >= HOPELESS_BITS_PER_S;
	}

	const double reached = (double)seen->bits * NS_PER_S / (double)seen->ns;

	(void)snprintf(text, REASON_SIZE, "traffic reached only %.3g Gb/s of its %.4g Gb/s",
		       reached / BITS_PER_GBIT, wanted / BITS_PER_GBIT);
	return reached < HONOURED_SHARE * wanted;
}

static void charge(struct fault *fault, const struct fault_flow *flow, const struct packet *packet)
{
	struct booking *link =
		booking_of(&bookings_of(fault)->links, link_of(&fault->rule, flow, packet));
	struct flow_count *own = fault_count_of(fault, flow);

	if (!link || !own)
		return;

	const uint64_t now_ns = fault->faults->timers->now_ns, rate = fault->rule.bits_per_s;
	const uint64_t work = flow->packet_bits * NS_PER_S + link->remainder;
	/* A timed sender is late only by the packet that its port is sending. */
	const uint64_t credit_ns = !fault->faults->fabric->options.network.is_timed ? CREDIT_NS
				   : link->until_ns				    ? work / rate
										    : 0;

	link->until_ns = MAX(link->until_ns, now_ns - MIN(credit_ns, now_ns)) + work / rate;
	link->remainder = work % rate;
	own->held_until_ns = link->until_ns;
	if (packet->payload_bytes)
		measure(fault, link, flow, packet);
}

static void forget_bookings(struct fault *fault)
{
	struct bookings *bookings = bookings_of(fault);

	tdestroy(bookings->links, free);
	tdestroy(bookings->ports, free);
	*bookings = (struct bookings){ 0 };
}

/* Flows wait side by side, and each may ask many times, but a port counts a moment once. */
static void count_wait(struct fault *fault, const struct packet *packet, uint64_t until_ns)
{
	const struct crossing bottleneck = bottleneck_of(&fault->rule, packet);

	if (!bottleneck.out)
		return;

	struct booking *port =
		booking_of(&bookings_of(fault)->ports,
			   (uint32_t)(bottleneck.out - bottleneck.out->node->subnet->ports));

	if (!port || port->until_ns >= until_ns)
		return;
	forward_count_wait(bottleneck.out, bottleneck.vl,
			   (until_ns - MAX(port->until_ns, fault->faults->timers->now_ns)) *
				   PS_PER_NS);
	port->until_ns = until_ns;
}

static uint64_t held_until_ns(struct fault *fault, const struct packet *packet)
{
	/* An ACK that waited behind data would look like loss to its requester. */
	if (!fault->counts || OPCODES[packet->opcode].kind == PACKET_ACK)
		return 0;

	const struct fault_flow flow = flow_of_packet(fault->faults->fabric, packet);
	const struct flow_count *own = flow_tree_find(&fault->counts, &flow.key);

	if (!own || own->held_until_ns <= fault->faults->timers->now_ns ||
	    !rule_selects(&fault->rule, &flow, packet->opcode))
		return 0;
	count_wait(fault, packet, own->held_until_ns);
	return own->held_until_ns;
}

static void pace(const struct rule *rule UNUSED, struct fate *fate)
{
	fate->paced = true;
}

/* The sending ends of the one cable that a rule names. */
struct slow_link {
	struct subnet_port *ends[2]; /* NULL for a direction that it leaves alone */
	bool is_in_force;
};

static struct slow_link *slow_link_of(struct fault *fault)
{
	return (struct slow_link *)fault->action_state;
}

/* Finds no ends if the rule picks anything but all that crosses one cable. */
static struct slow_link find_slow_link(struct fabric *fabric, const struct rule *rule)
{
	const uint32_t selectors = rule->given & ~(KEY_BIT(KEY_BANDWIDTH) | KEY_BIT(KEY_AFTER) |
						   KEY_BIT(KEY_FOR) | KEY_BIT(KEY_PORT));
	struct port_name found;

	for (enum rule_key key = 0; key < RULE_PLACES; key++) {
		if (selectors != KEY_BIT(key) ||
		    fabric_find_port(fabric, rule_place_name(rule, key), &found, NULL) ||
		    !found.has_number)
			continue;

		struct subnet_port *port = subnet_port_named(&found, found.number);

		if (port->peer)
			return (struct slow_link){ .ends = { key == KEY_TO ? port->peer : port,
							     key == KEY_NODE ? port->peer
									     : NULL } };
	}
	return (struct slow_link){ 0 };
}

static const struct fault_action slow_link_action;

/* Several rules may hold one cable. */
static void update_end(struct faults *faults, struct subnet_port *end)
{
	end->cap_mbps = 0;
	list_for_each(fault, &faults->all, struct fault, link) {
		const struct slow_link *slow = slow_link_of(fault);
		const uint64_t mbps = MIN(fault->rule.bits_per_s / BITS_PER_MBIT, UINT32_MAX);

		if (fault->rule.action == &slow_link_action && slow->is_in_force &&
		    (slow->ends[0] == end || slow->ends[1] == end))
			end->cap_mbps = MIN(end->cap_mbps ?: UINT32_MAX, (uint32_t)mbps);
	}
	subnet_port_changed(end);
}

static void set_slow_link(struct fault *fault, bool is_in_force)
{
	struct slow_link *slow = slow_link_of(fault);

	*slow = find_slow_link(fault->faults->fabric, &fault->rule);
	slow->is_in_force = is_in_force;
	for (size_t i = 0; i < ARRAY_SIZE(slow->ends) && slow->ends[i]; i++)
		update_end(fault->faults, slow->ends[i]);
}

static void begin_slow_link(struct fault *fault)
{
	fault->matched = fault->fired = 1;
	fault_log_firing(fault, NULL);
	set_slow_link(fault, true);
}

static void end_slow_link(struct fault *fault)
{
	set_slow_link(fault, false);
}

static const struct fault_action slow_link_action = { .name = "cap",
						      .state_bytes = sizeof(struct slow_link),
						      .begin = begin_slow_link,
						      .end = end_slow_link };

/* Links run at whole megabits. */
static const struct fault_action *variant(struct fabric *fabric, const struct rule *rule)
{
	return fabric->options.network.is_timed && rule->bits_per_s % BITS_PER_MBIT == 0 &&
			       find_slow_link(fabric, rule).ends[0]
		       ? &slow_link_action
		       : rule->action;
}

const struct fault_action cap_action = {
	.name = "cap",
	.takes = (SELECTOR_KEYS & ~CHOICE_KEYS) | WORK_KEYS | KEY_BIT(KEY_BANDWIDTH),
	.needs = KEY_BIT(KEY_BANDWIDTH),
	.loses_nothing = true,
	.state_bytes = sizeof(struct bookings),
	.variant = variant,
	.strike = pace,
	.charge = charge,
	.held_until_ns = held_until_ns,
	.falls_short = falls_short,
	.end = forget_bookings,
	.release = forget_bookings,
};
