/* fault/action.h: which traffic a rule's selectors pick. */
#pragma once

#include "core/device.h"
#include "fault/faults.h"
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

/* The action `cap`, which paces senders to a bandwidth.
 * Nothing is queued or lost. A packet books its time on the link, and its flow may send the next
 * one when that time has passed, so flows that share a cap take turns. */

struct fault;
struct faults;

/* Into a uint64_t of bits per second. */
value_parser value_parse_bandwidth;

/* Books a packet that the rule picks. */
void cap_charge(struct fault *fault, const struct fault_flow *flow, const struct packet *packet);
void cap_end(struct fault *fault);
/* Whether the sender has to offer this packet again later. */
bool caps_hold_back(struct faults *faults, const struct packet *packet);

/* The actions on work requests, `complete` and `late`. */

struct faults;
struct rule;

/* Into an enum ibv_wc_status. */
value_parser value_parse_status;

/* Rules have come into force or ended: chooses the queue pairs to screen. */
void fault_requests_review(struct faults *faults);
bool rule_is_for_requests(const struct rule *rule);

/* What each asynchronous event can hit, and what it does there. */

/* Every open context of the device is lost, and its queue pairs fail. */
void event_kill_device(struct device *device);
/* Forgets the cables that the rule has pulled. */
void event_release_cables(struct fault *fault, bool puts_back);

/* Changes a port's tables as an injected event says that they have. */
