#include "fault/action.h"
#include "fault/faults.h"
#include "fault/rule.h"

#define DEFAULT_YIELD_NS NS_PER_MS
#define CALL_KEYS (KEY_BIT(KEY_VERB) | KEY_BIT(KEY_ERRNO))
#define CALL_SELECTORS                                                                             \
	(SELECTOR_KEYS & ~(KEY_BIT(KEY_FROM) | KEY_BIT(KEY_TO) | KEY_BIT(KEY_OPCODE)))
#define PACKET_SELECTORS (SELECTOR_KEYS | DATAGRAM_KEYS)
#define CHOICE_KEYS (KEY_BIT(KEY_NTH) | KEY_BIT(KEY_RATE))
#define OUTAGE_KEYS (KEY_BIT(KEY_NODE) | KEY_BIT(KEY_PORT) | KEY_BIT(KEY_AFTER) | KEY_BIT(KEY_FOR))
#define PHASE_KEYS (KEY_BIT(KEY_DOWN) | KEY_BIT(KEY_UP))
#define OUTAGE_HOOKS .check_place = outage_check, .begin = outage_begin, .end = outage_end

static void drop(const struct rule *rule UNUSED, struct fate *fate)
{
	fate->dropped = true;
}

static void delay(const struct rule *rule, struct fate *fate)
{
	fate->delay_ns += rule->time_ns;
}

static void reorder(const struct rule *rule, struct fate *fate)
{
	fate->yield_ns = rule_has(rule, KEY_TIME) ? rule->time_ns : DEFAULT_YIELD_NS;
}

static void duplicate(const struct rule *rule UNUSED, struct fate *fate)
{
	fate->duplicates++;
}

static void corrupt(const struct rule *rule UNUSED, struct fate *fate)
{
	fate->corrupted = true;
}

static void pace(const struct rule *rule UNUSED, struct fate *fate)
{
	fate->paced = true;
}

const struct rule_action rule_actions[] = {
	{ .name = "drop", .takes = PACKET_SELECTORS, .strike = drop },
	{ .name = "delay",
	  .takes = PACKET_SELECTORS | KEY_BIT(KEY_TIME),
	  .needs = KEY_BIT(KEY_TIME),
	  .strike = delay },
	{ .name = "reorder", .takes = PACKET_SELECTORS | KEY_BIT(KEY_TIME), .strike = reorder },
	{ .name = "duplicate", .takes = PACKET_SELECTORS, .strike = duplicate },
	{ .name = "corrupt", .takes = PACKET_SELECTORS, .strike = corrupt },
	{ .name = "partition",
	  .takes = PACKET_SELECTORS & ~KEY_BIT(KEY_NODE),
	  .needs = KEY_BIT(KEY_FROM) | KEY_BIT(KEY_TO),
	  .strike = drop },
	{ .name = "cap",
	  .takes = (SELECTOR_KEYS & ~CHOICE_KEYS) | KEY_BIT(KEY_BANDWIDTH),
	  .needs = KEY_BIT(KEY_BANDWIDTH),
	  .strike = pace,
	  .end = cap_end,
	  .charge = cap_charge },
	{ .name = "flap",
	  .takes = OUTAGE_KEYS | PHASE_KEYS | CHOICE_KEYS,
	  .needs = KEY_BIT(KEY_NODE) | PHASE_KEYS,
	  OUTAGE_HOOKS },
	{ .name = "dead", .takes = OUTAGE_KEYS, .needs = KEY_BIT(KEY_NODE), OUTAGE_HOOKS },
	{ .name = "fail", .takes = CALL_SELECTORS | CALL_KEYS, .needs = CALL_KEYS },
	{ "complete", SELECTOR_KEYS | KEY_BIT(KEY_STATUS), KEY_BIT(KEY_STATUS),
	  .target = TARGET_COMPLETION },
	{ "late", SELECTOR_KEYS | KEY_BIT(KEY_TIME), .target = TARGET_POSTING },
	{ "event", (SELECTOR_KEYS & ~KEY_BIT(KEY_OPCODE)) | KEY_BIT(KEY_TYPE), KEY_BIT(KEY_TYPE),
	  .target = TARGET_EVENT },
	{ 0 },
};
