#include "fabric/fault/rule.h"

#define DEFAULT_YIELD_NS NS_PER_MS
#define CALL_KEYS (KEY_BIT(KEY_VERB) | KEY_BIT(KEY_ERRNO))
#define CALL_SELECTORS                                                                             \
	(SELECTOR_KEYS & ~(KEY_BIT(KEY_FROM) | KEY_BIT(KEY_TO) | KEY_BIT(KEY_OPCODE)))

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

const struct rule_action rule_actions[] = {
	{ "drop", SELECTOR_KEYS, 0, drop },
	{ "delay", SELECTOR_KEYS | KEY_BIT(KEY_TIME), KEY_BIT(KEY_TIME), delay },
	{ "reorder", SELECTOR_KEYS | KEY_BIT(KEY_TIME), 0, reorder },
	{ "duplicate", SELECTOR_KEYS, 0, duplicate },
	{ "corrupt", SELECTOR_KEYS, 0, corrupt },
	{ .name = "fail", .takes = CALL_SELECTORS | CALL_KEYS, .needs = CALL_KEYS },
	{ 0 },
};
