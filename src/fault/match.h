/* fault/match.h: which traffic a rule's selectors pick. */
#pragma once

#include "fault/flow.h"
#include "fault/rule.h"

/* By node, from, to, qp and opcode. */
bool rule_selects(const struct rule *rule, const struct fault_flow *flow, uint8_t opcode);
/* For what happens at one queue pair, `own`: node and qp must name that end. */
bool rule_selects_owner(const struct rule *rule, struct flow_end own, struct flow_end from,
			struct flow_end to);
/* Whether it could select any packet of that transport between these ends, in either direction. */
bool rule_could_select(const struct rule *rule, struct flow_end a, struct flow_end b,
		       enum opcode_transport transport);
/* By nth and rate, for a flow's selected packet number `count`, from 1. `salt` stands for the
 * seed, the rule and the flow. */
bool rule_chooses(const struct rule *rule, uint64_t salt, uint64_t count);
