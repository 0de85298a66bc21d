#include "fault/match.h"

#include "base/hash.h"
#include "mgmt/mad/gsi.h"

static bool is_at(struct flow_end end, const char *node)
{
	return end.node && node_is_called(end.node, node);
}

static bool selects_nodes(const struct rule *rule, struct flow_end from, struct flow_end to)
{
	return (!rule_has(rule, KEY_NODE) || is_at(from, rule->node) || is_at(to, rule->node)) &&
	       (!rule_has(rule, KEY_FROM) || is_at(from, rule->from)) &&
	       (!rule_has(rule, KEY_TO) || is_at(to, rule->to));
}

/* Each adapter numbers its own queue pairs, so `node` and `qp` together name one end. */
static bool is_the_qp(const struct rule *rule, struct flow_end end, bool if_unknown)
{
	return (end.qpn ? end.qpn == rule->qpn : if_unknown) &&
	       (!rule_has(rule, KEY_NODE) || is_at(end, rule->node));
}

static bool selects_qp(const struct rule *rule, struct flow_end a, struct flow_end b,
		       bool if_unknown)
{
	return !rule_has(rule, KEY_QP) || is_the_qp(rule, a, if_unknown) ||
	       is_the_qp(rule, b, if_unknown);
}

bool rule_selects(const struct rule *rule, const struct fault_flow *flow, uint8_t opcode)
{
	return (!rule_has(rule, KEY_OPCODE) || rule->opcodes.has[opcode]) &&
	       selects_nodes(rule, flow->from, flow->to) &&
	       selects_qp(rule, flow->from, flow->to, false);
}

bool rule_selects_owner(const struct rule *rule, struct flow_end own, struct flow_end from,
			struct flow_end to)
{
	return (!rule_has(rule, KEY_NODE) || is_at(own, rule->node)) &&
	       selects_nodes(rule, from, to) && selects_qp(rule, own, own, false);
}

static bool selects_transport(const struct rule *rule, enum opcode_transport transport)
{
	for (uint32_t opcode = 0; opcode < OPCODE_COUNT; opcode++)
		if (rule->opcodes.has[opcode] && opcode_transport((uint8_t)opcode) == transport)
			return true;
	return !rule_has(rule, KEY_OPCODE);
}

bool rule_could_select(const struct rule *rule, struct flow_end a, struct flow_end b,
		       enum opcode_transport transport)
{
	return !rule_is_for_datagrams(rule) &&
	       (selects_nodes(rule, a, b) || selects_nodes(rule, b, a)) &&
	       selects_qp(rule, a, b, rule->qpn != GSI_QPN) && selects_transport(rule, transport);
}

bool rule_chooses(const struct rule *rule, uint64_t salt, uint64_t count)
{
	return (!rule_has(rule, KEY_NTH) || count == rule->nth) &&
	       hash_add(hash_add(0, salt), count) % RULE_CERTAIN < rule->rate;
}
