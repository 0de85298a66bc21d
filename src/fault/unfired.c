/* fault/unfired.c: notes what a rule has passed over, and says why one has never fired. */
#include "base/spelling.h"
#include "fault/action.h"
#include "net/cable.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define NEAR_NAMES 3
#define PLACE_KEYS (KEY_BIT(KEY_NODE) | KEY_BIT(KEY_FROM) | KEY_BIT(KEY_TO) | KEY_BIT(KEY_QP))
#define PICKING_KEYS                                                                               \
	(PLACE_KEYS | KEY_BIT(KEY_OPCODE) | KEY_BIT(KEY_ON) | DATAGRAM_KEYS | WORK_KEYS |          \
	 KEY_BIT(KEY_SITE))

static void widen(struct range *range, bool *has_any, uint64_t value)
{
	*range = *has_any ? (struct range){ MIN(range->least, value), MAX(range->most, value) }
			  : (struct range){ value, value };
	*has_any = true;
}

bool fault_selects_work(struct fault *fault, struct work work)
{
	struct passed_over *passed = &fault->passed_over;

	if (rule_selects_work(&fault->rule, work))
		return true;
	if (work.has_size)
		widen(&passed->sizes, &passed->has_sizes, work.size);
	if (work.has_wr_id)
		widen(&passed->wr_ids, &passed->has_wr_ids, work.wr_id);
	return false;
}

bool fault_selects_opcode(struct fault *fault, uint8_t opcode)
{
	if (!rule_has(&fault->rule, KEY_OPCODE) || fault->rule.opcodes.has[opcode])
		return true;
	fault->passed_over.kinds |= UINT32_C(1) << OPCODES[opcode].kind;
	return false;
}

__attribute__((format(printf, 2, 3))) static void say(char text[REASON_SIZE], const char *format,
						      ...)
{
	const size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(text + used, REASON_SIZE - used, format, arguments);
	va_end(arguments);
}

static void say_near_names(char text[REASON_SIZE], const struct fabric *fabric, const char *name)
{
	char node[RULE_NAME_SIZE];
	uint32_t listed = 0;

	(void)snprintf(node, sizeof(node), "%.*s", (int)strcspn(name, "/:"), name);
	for (size_t distance = 0; distance <= RULE_NAME_SIZE && listed < NEAR_NAMES; distance++)
		for (uint32_t i = 0; i < fabric->node_count && listed < NEAR_NAMES; i++)
			if (edit_distance(node, fabric->nodes[i]->name) == distance)
				say(text, "%s\"%s\"", listed++ ? ", " : "; the nearest names are ",
				    fabric->nodes[i]->name);
}

static bool say_missing_place(char text[REASON_SIZE], const struct fault *fault)
{
	struct fabric *fabric = fault->faults->fabric;

	for (enum rule_key key = 0; key < RULE_PLACES; key++) {
		const char *name = rule_place_name(&fault->rule, key);
		struct port_name found;
		struct error err;
		const int status = *name ? fabric_find_port(fabric, name, &found, &err) : 0;

		if (status == -ENOENT) {
			say(text, "there is no node \"%s\"", name);
			say_near_names(text, fabric, name);
			return true;
		}
		if (status == -ENODEV || status == -ENOTUNIQ) {
			say(text, "%s", err.text);
			return true;
		}
		if (*name && !status && found.first_port == 0 && !fault->rule.action->begin &&
		    !fault->rule.action->strike) {
			say(text,
			    "\"%s\" is a switch, and this action picks programs' work; name a host",
			    name);
			return true;
		}
	}
	return false;
}

static double seconds(uint64_t ns)
{
	return (double)ns / (double)NS_PER_S;
}

/* What the rule counts. */
static const char *unit_of(const struct fault *fault)
{
	const struct rule *rule = &fault->rule;

	if (rule_has(rule, KEY_VERB))
		return "call";
	if (fault->trigger)
		return "message";
	if (rule->action->strike)
		return "packet";
	if (rule->action->begin)
		return "cycle";
	return rule->event ? "target" : "work request";
}

/* Within what `nth` counts. */
static const char *flow_of(const struct fault *fault)
{
	if (rule_has(&fault->rule, KEY_VERB))
		return "process";
	if (fault->trigger)
		return "sending node";
	return fault->rule.action->strike ? "flow" : "queue";
}

static void say_not_chosen(char text[REASON_SIZE], const struct fault *fault)
{
	const struct rule *rule = &fault->rule;
	const uint64_t most = fault->passed_over.longest_flow ?: fault->matched;
	const bool is_short = rule_has(rule, KEY_NTH) && most < rule->nth.least;
	char choice[RULE_TEXT_MAX + 1];

	rule_quote(rule, is_short ? KEY_BIT(KEY_NTH) : CHOICE_KEYS | KEY_BIT(KEY_BER), choice);
	say(text, is_short ? "it has %s, but only " : "%s chose none when ", choice);
	say(text, "%" PRIu64 " %s%s matched", is_short ? most : fault->matched, unit_of(fault),
	    (is_short ? most : fault->matched) == 1 ? "" : "s");
	if (is_short && most < fault->matched)
		say(text, " in any one %s, of %" PRIu64 " in all", flow_of(fault), fault->matched);
}

static void say_range(char text[REASON_SIZE], const char *key, struct range range)
{
	say(text, "; those that came had %s=%" PRIu64, key, range.least);
	if (range.most != range.least)
		say(text, "-%" PRIu64, range.most);
}

static void say_passed_over(char text[REASON_SIZE], const struct fault *fault)
{
	const struct passed_over *passed = &fault->passed_over;
	char families[REASON_SIZE] = "";

	opcode_families_list(passed->kinds, families, sizeof(families));
	if (rule_has(&fault->rule, KEY_SIZE) && passed->has_sizes)
		say_range(text, "size", passed->sizes);
	if (rule_has(&fault->rule, KEY_WR_ID) && passed->has_wr_ids)
		say_range(text, "wr_id", passed->wr_ids);
	if (fault->rule.event && event_hint(&fault->rule))
		say(text, "; %s", event_hint(&fault->rule));
	if (*families && !passed->has_sizes)
		say(text, "; there was %s", families);
}

static void say_no_match(char text[REASON_SIZE], const struct fault *fault)
{
	const struct rule *rule = &fault->rule;
	char selectors[RULE_TEXT_MAX + 1];

	rule_quote(rule, PICKING_KEYS, selectors);
	if (rule_has(rule, KEY_VERB))
		say(text, "no program called %s", verb_table[rule->verb].name);
	else if (rule->event)
		say(text, "there was no %s", event_awaited(rule));
	else if (rule->action->begin && !fault->trigger)
		say(text, "there was no cable");
	else
		say(text, "there was no %s", unit_of(fault));
	if (*selectors)
		say(text, " with %s", selectors);
}

void fault_why_unfired(const struct fault *fault, char text[REASON_SIZE])
{
	const struct rule *rule = &fault->rule;
	const uint64_t age_ns =
		(fault->ended_ns ?: fault->faults->timers->now_ns) - fault->added_ns;
	char words[RULE_TEXT_MAX + 1];

	text[0] = '\0';
	if (say_missing_place(text, fault))
		return;
	if (fault->state == FAULT_WAITING || age_ns < rule->after_ns) {
		rule_quote(rule, KEY_BIT(KEY_AFTER), words);
		say(text, "it has %s, but only %.3g s passed; shorten `after`", words,
		    seconds(age_ns));
		return;
	}

	const bool has_choice = fault->matched && rule_has_choice(rule);

	if (has_choice)
		say_not_chosen(text, fault);
	else
		say_no_match(text, fault);
	rule_quote(rule, KEY_BIT(KEY_AFTER) | (fault->trigger ? 0 : KEY_BIT(KEY_FOR)), words);
	if (*words)
		say(text, " while it was in force (%s)", words);
	if (!has_choice)
		say_passed_over(text, fault);
}
