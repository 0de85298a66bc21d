/* fault/action.h: the table that a fault action fills in, and what an action may use: flows,
 * selectors and the readers of values. */
#pragma once

#include "fault/faults.h"
#include "net/subnet/forward.h"

/* A key has no padding, so memcmp compares it. */
struct flow_key {
	union ibv_gid sgid, dgid;
	uint32_t source_qpn, dest_qpn;
	uint32_t is_response; /* of a work request: it is a receive */
	uint32_t reached;     /* as in struct packet, for one that waits there to be overtaken */
};

/* The packets that one queue pair sends to another. Requests and responses are two flows, because
 * how they interleave depends on scheduling. */
struct fault_flow {
	struct flow_key key;
	struct flow_end from, to;
	const struct device *sender, *receiver; /* NULL like the nodes */
	uint64_t packet_bits;			/* of the packet that it was made for */
};

struct fault_flow flow_of_packet(struct fabric *fabric, const struct packet *packet);
/* A hash that is the same in every run of the same programs: it comes from the nodes' names and
 * from the order in which each program made its queue pairs, not from their numbers or addresses.
 */
uint64_t flow_identity(const struct fault_flow *flow);
/* These serve tsearch trees of objects that begin with a struct flow_key. */
int flow_key_compare(const void *a, const void *b);
/* NULL if the tree has no such object. */
void *flow_tree_find(void *const *tree, const struct flow_key *key);
/* Adds one that is zeroed but for its key, to be ended with free. NULL when memory runs out. */
void *flow_tree_add(void **tree, const struct flow_key *key, size_t bytes);

/* These take KEY_NODE, KEY_FROM or KEY_TO. A name that is given and is no switch's picks an end. */
const char *rule_place_name(const struct rule *rule, enum rule_key key);
bool rule_names_end(const struct rule *rule, enum rule_key key);
/* Fills in `places`. Returns -EINVAL for a node, device or port that the fabric can never have. */
int rule_find_places(struct fabric *fabric, struct rule *rule, struct error *err);
/* Refuses, with -EINVAL, a topology's port that has no cable. */
int rule_check_cable(const struct port_name *found, const char *name, struct error *err);
/* The `check_place` of an action on links. */
int outage_check_place(struct fabric *fabric, const struct rule *rule, struct error *err);
/* The switch or cable at which the rule acts. NULL if it acts as a packet is sent. */
const struct rule_place *rule_acting_place(const struct rule *rule);
/* The link of the way on which it acts, or NULL. */
const struct crossing *rule_meets_way(const struct rule *rule, const struct way *way);
/* Whether it acts on a packet that has just crossed the cable of `out`. */
bool rule_acts_on_crossing(const struct rule *rule, const struct packet *packet,
			   struct subnet_port *out);
/* These two are also true if the rule names no switch or cable, and the first for multicast. */
bool rule_is_on_way_of(const struct rule *rule, const struct packet *packet);
bool rule_is_between(const struct rule *rule, struct flow_end from, struct flow_end to);

/* Whether the rule selects the flow by node, from, to, qp and opcode. */
bool rule_selects(const struct rule *rule, const struct fault_flow *flow, uint8_t opcode);
/* The same for what happens at one queue pair, `own`: node and qp must name that end. */
bool rule_selects_owner(const struct rule *rule, struct flow_end own, struct flow_end from,
			struct flow_end to);
/* Whether the rule could select any packet of that transport between these ends, in either
 * direction. */
bool rule_could_select(const struct rule *rule, struct flow_end a, struct flow_end b,
		       enum opcode_transport transport);
/* Whether nth and rate choose a flow's selected packet number `count`, from 1. `salt` stands for
 * the seed, the rule and the flow. */
bool rule_chooses(const struct rule *rule, uint64_t salt, uint64_t count);
/* The same, and by `ber` for a packet of so many bits. */
bool rule_chooses_packet(const struct rule *rule, uint64_t salt, uint64_t count, uint64_t bits);
/* The first count from `count` on that it chooses in that way, or else `end`. */
uint64_t rule_next_choice(const struct rule *rule, uint64_t salt, uint64_t count, uint64_t end,
			  uint64_t bits);
/* Whether it selects the ends of a flow that has no MADs. */
bool rule_selects_data_flow(const struct rule *rule, const struct fault_flow *flow);

/* Whether the rule selects it by size and wr_id. */
bool rule_selects_work(const struct rule *rule, struct work work);
/* These four select too, and note what the fault passes over. `rule` is its own, or its trigger's.
 */
bool fault_selects_packet(struct fault *fault, const struct rule *rule,
			  const struct fault_flow *flow, const struct packet *packet);
bool fault_selects_message(struct fault *fault, uint8_t opcode, struct work work);
bool fault_selects_opcode(struct fault *fault, uint8_t opcode);
bool fault_selects_work(struct fault *fault, struct work work);

/* Whether it is the first packet of a message, and no retransmission. */
bool packet_begins_message(const struct fault_flow *flow, const struct packet *packet);
/* Whether its queue pair has more to send right behind it. */
bool packet_has_successor(const struct fault_flow *flow, const struct packet *packet);
/* The message that the packet is a part of, or responds to. It searches the send queue. */
struct work work_of_packet(const struct fault_flow *flow, const struct packet *packet);

/* Logs that the rule has fired, at most once a second. `flow` may be NULL. */
void fault_log_firing(struct fault *fault, const struct fault_flow *flow);
/* Counts one more of the flow that the rule selects. Returns whether it fires for that one, by
 * nth, rate and times. */
bool fault_fires(struct fault *fault, const struct fault_flow *flow);

/* Whether an event or a trigger has done its work. Each acts once, unless `times`, `rate` or a
 * range asks for more. */
bool fault_is_over(const struct fault *fault);

/* Ends it from the loop. Its end drains the links, which cannot be done while a packet is being
 * sent or delivered. */
void fault_end_soon(struct fault *fault);

/* A rule with one of its action's `trigger_keys` waits for a message. The trigger calls the
 * action's `begin` and `end`, and `for` counts from that message. */
bool rule_is_triggered(const struct rule *rule);
/* NULL when memory runs out. */
struct trigger *trigger_create(struct fault *fault);
void trigger_destroy(struct trigger *trigger);
/* Ends what it has set off. */
void trigger_reset(struct trigger *trigger);
/* The selectors of the packets that it has to see. */
const struct rule *trigger_watched(const struct trigger *trigger);
/* Whether it waits for its message, and so harms no other. */
bool trigger_is_watching(const struct trigger *trigger);
/* Shows it a packet. Returns whether that is lost. */
bool trigger_loses(struct trigger *trigger, const struct fault_flow *flow,
		   const struct packet *packet);

/* What an `event` rule waits for, as a noun. */
const char *event_awaited(const struct rule *rule);
/* What its user may have overlooked, or NULL. */
const char *event_hint(const struct rule *rule);

/* lossy_cables.c loses packets on the cables that have an error rate. The first returns false
 * without memory. The second counts a packet that has crossed the cable of `out`. */
bool lossy_cables_start(struct faults *faults);
bool lossy_cable_loses(struct faults *faults, const struct subnet_port *out);

/* Tells programs which of the calls that they execute themselves they must ask about. */
void faults_announce_calls(struct faults *faults);

/* The same for each run of a build of a program. */
uint32_t site_of_stack(struct view *view, stack_id stack);
/* Adds it to the sites that are being recorded. */
void faults_note_site(struct faults *faults, const struct verb_call *call, uint32_t id);
/* A rule on work requests notes what is posted at its site. It knows them again by their wr_id. */
void fault_note_post(struct fault *fault, const struct verb_call *call);
/* Whether the rule has no `site`, or the request was posted there. Ask once for each. */
bool fault_takes_post(struct fault *fault, const struct device *device, const struct qp *qp,
		      bool is_receive, uint64_t wr_id);

/* What all the rules that fired for a packet do to it. */
struct fate {
	bool dropped, corrupted, paced;
	bool is_damage; /* if a cable loses it, the port there counts that */
	uint32_t duplicates;
	uint64_t delay_ns;
	uint64_t yield_ns; /* how long it waits for its flow's next packet to overtake it */
	uint32_t holder;   /* the ID of the last rule that made it late */
};

/* An action needs only a name and its keys. */
struct fault_action {
	const char *name;
	uint32_t takes, needs; /* KEY_BITs */
	uint32_t trigger_keys;
	bool picks_receives; /* it takes opcode=recv */
	bool damages_cable;  /* so a host's port stands for its cable too */
	bool makes_late;
	bool loses_nothing;
	bool touches_all;		     /* its effect can spread to any connection */
	size_t state_bytes;		     /* of the fault's `action_state` */
	const struct fault_action *on_calls; /* what the name stands for in a rule with `verb` */
	/* Returns the action that serves the rule in this fabric, which may be another. May be
	 * NULL. */
	const struct fault_action *(*variant)(struct fabric *fabric, const struct rule *rule);
	/* These refuse, with -EINVAL, a rule that makes no sense anywhere, or none in this fabric.
	 */
	int (*check)(const struct rule *rule, struct error *err);
	int (*check_place)(struct fabric *fabric, const struct rule *rule, struct error *err);

	/* An action on packets has `strike`, which is called for each that the rule fires for.
	 * `charge` follows it, and `held_until_ns` may keep a packet with its sender until then. */
	void (*strike)(const struct rule *rule, struct fate *fate);
	void (*charge)(struct fault *fault, const struct fault_flow *flow,
		       const struct packet *packet);
	uint64_t (*held_until_ns)(struct fault *fault, const struct packet *packet);
	/* Serves fault_falls_short, in an untimed fabric. */
	bool (*falls_short)(const struct fault *fault, char text[REASON_SIZE]);

	/* These bracket the time that the rule is in force. */
	void (*begin)(struct fault *fault);
	void (*end)(struct fault *fault);
	/* While the rule is in force, the fabric has got a node, or may have something new to hit.
	 */
	void (*node_added)(struct fault *fault);
	void (*search)(struct fault *fault);
	/* A rule of this action has been added, has changed its state or has gone. */
	void (*rules_changed)(struct faults *faults);
	/* `undo` takes back what outlasts the rule's end, when a user removes it. `release` only
	 * frees. */
	void (*undo)(struct fault *fault);
	void (*release)(struct fault *fault);
};

/* Each is defined as NAME_action in fault/actions/. Messages list them in this order. */
#define FAULT_ACTIONS(X)                                                                           \
	X(drop)                                                                                    \
	X(delay)                                                                                   \
	X(reorder)                                                                                 \
	X(duplicate)                                                                               \
	X(corrupt)                                                                                 \
	X(partition) X(cap) X(flap) X(dead) X(degrade) X(pause) X(fail) X(complete) X(late) X(event)

#define DECLARE_ACTION(name) extern const struct fault_action name##_action;
FAULT_ACTIONS(DECLARE_ACTION)
DECLARE_ACTION(delay_call)

/* All of them, followed by NULL. */
extern const struct fault_action *const fault_actions[];

#define CHOICE_KEYS (KEY_BIT(KEY_NTH) | KEY_BIT(KEY_RATE))

/* Passes the packet on to the link layer now, later, more than once or never. */
void fate_carry_out(struct faults *faults, const struct flow_key *flow, const struct packet *packet,
		    struct fate fate);
/* Forgets the packets that `holder` has made late, or all if that is NULL, after passing them on at
 * once if it `delivers`. */
void faults_release_packets(struct faults *faults, const struct fault *holder, bool delivers);

/* Each of these reads into the member of struct rule that rule.c names beside it. */
value_parser value_parse_qpn, value_parse_rate, value_parse_node, value_parse_opcodes,
	value_parse_classes, value_parse_attributes, value_parse_verb, value_parse_errno,
	value_parse_bandwidth, value_parse_port, value_parse_status, value_parse_event,
	value_parse_places, value_parse_sizes, value_parse_wr_ids, value_parse_point,
	value_parse_site, value_parse_description, value_parse_bit_error_rate, value_parse_width,
	value_parse_speed, value_parse_priority;

/* Appends the names that `opcode` has for these enum packet_kinds, each a bit. */
void opcode_families_list(uint32_t kinds, char *list, size_t size);

/* The word without that prefix, in either case, if it has it. */
const char *word_without(const char *word, const char *prefix);
