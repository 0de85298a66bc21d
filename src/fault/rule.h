/* fault/rule.h: what a fault rule says, and how it is read from `ACTION key=value...`. */
#pragma once

#include "fault/calls.h"
#include "fault/datagrams.h"
#include "net/fabric.h"
#include "proto/ib/opcode.h"

#define RULE_TEXT_MAX 400
#define RULE_CERTAIN (UINT64_C(1) << 32)

enum rule_key {
	KEY_NODE,
	KEY_FROM,
	KEY_TO,
	KEY_QP,
	KEY_OPCODE,
	KEY_NTH,
	KEY_RATE,
	KEY_AFTER,
	KEY_FOR,
	KEY_TIME,
	KEY_VERB,
	KEY_ERRNO,
	KEY_CLASS,
	KEY_ATTRIBUTE,
	KEY_PORT,
	KEY_DOWN,
	KEY_UP,
	KEY_BANDWIDTH,
	KEY_STATUS,
	KEY_TYPE,
	RULE_KEYS
};

#define KEY_BIT(key) (UINT32_C(1) << (key))
#define SELECTOR_KEYS (KEY_BIT(KEY_TIME) - 1)
#define DATAGRAM_KEYS (KEY_BIT(KEY_CLASS) | KEY_BIT(KEY_ATTRIBUTE))

struct fault;
struct fault_flow;

struct opcode_set {
	bool has[OPCODE_COUNT];
	bool receive, bind, invalidate; /* work requests that send nothing */
};

struct rule {
	char text[RULE_TEXT_MAX + 1]; /* with single spaces */
	const struct rule_action *action;
	uint32_t given; /* KEY_BITs */
	char node[NODE_NAME_MAX + 1], from[NODE_NAME_MAX + 1], to[NODE_NAME_MAX + 1];
	uint64_t qpn, nth;
	struct opcode_set opcodes;
	struct class_set classes;
	struct attribute_choice attributes;
	uint8_t port; /* 0 is all */
	uint64_t down_ns, up_ns, bits_per_s;
	uint64_t rate; /* out of RULE_CERTAIN */
	uint64_t after_ns, for_ns, time_ns;
	enum verb verb;
	int error_code;
	enum ibv_wc_status status;
	const struct event_kind *event;
};

/* What all the rules that fired for a packet do to it. */
struct fate {
	bool dropped, corrupted, paced;
	uint32_t duplicates;
	uint64_t delay_ns;
	uint64_t yield_ns; /* how long it waits for its flow's next packet to overtake it */
};

/* What an action without a `strike` works on, if it is one of these. */
enum rule_target {
	TARGET_OTHER,
	TARGET_POSTING,
	TARGET_COMPLETION,
	TARGET_EVENT,
};

struct rule_action {
	const char *name;
	uint32_t takes, needs; /* KEY_BITs */
	void (*strike)(const struct rule *rule, struct fate *fate);
	/* These may be NULL. `begin` and `end` bracket the time that the rule is in force. */
	int (*check_place)(const struct fabric *fabric, const struct rule *rule, struct error *err);
	void (*begin)(struct fault *fault);
	void (*end)(struct fault *fault);
	void (*charge)(struct fault *fault, const struct fault_flow *flow,
		       const struct packet *packet);
	enum rule_target target;
};

/* Ends with a row that has no name. */
extern const struct rule_action rule_actions[];

/* Returns 0, or -EINVAL with the word at fault and the valid ones. */
int rule_parse(const char *text, struct rule *rule, struct error *err);

static inline bool rule_has(const struct rule *rule, enum rule_key key)
{
	return rule->given & KEY_BIT(key);
}
