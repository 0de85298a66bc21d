/* fault/rule.h: what a fault rule says, and how it is read from `ACTION key=value...`. */
#pragma once

#include "base/error.h"
#include "base/numbers.h"
#include "datapath/stack.h"
#include "net/fabric.h"
#include "proto/ib/opcode.h"
#include "proto/ib/packet.h"
#include "proto/service/verbs.h"

/* Reads the text of one value. A failure says what would be valid. */
typedef int value_parser(const char *text, void *value, struct error *err);

/* These read into a uint64_t. An offset is a duration that may be 0. */
value_parser value_parse_count, value_parse_seed, value_parse_offset, value_parse_duration;

/* What the selectors `size` and `wr_id` know of a message, a work request or a call. */
struct work {
	bool has_size, has_wr_id;
	uint64_t size, wr_id;
};

static inline struct work work_of_request(uint64_t size, uint64_t wr_id)
{
	return (struct work){ true, true, size, wr_id };
}

/* Appends to a list with commas, which begins as "". */
void word_list_add(char *list, size_t size, const char *word);

/* The selectors `class` and `attribute` pick MADs by what they hold. */
struct class_set {
	bool has[UINT8_MAX + 1];
};

/* Each class numbers its own attributes, so a name stands for both. */
struct attribute_choice {
	uint64_t named;	 /* a bit for each name that the parser knows */
	uint16_t number; /* in any class; 0 is none */
};

struct verb_info {
	const char *name, *usual_errno;
};

extern const struct verb_info verb_table[VERB_COUNT];

struct verb_call {
	enum verb verb;
	const struct device *device; /* NULL for rdma_cm */
	const struct node *node;
	uint32_t process;
	int32_t pid;
	uint32_t qpn;	   /* 0 unless the call acts on a queue pair */
	const void *queue; /* the CQ or SRQ that it acts on, or NULL */
	stack_id stack;
	const struct posted_request *requests; /* a registration has one, for its size */
	uint32_t request_count;
};

/* What the rules make of a call. */
struct call_verdict {
	int status;	   /* 0, or the -errno that it fails with */
	uint32_t accepted; /* the requests of a failing post that come before the bad one */
	uint64_t delay_ns; /* the program waits for this long first */
	bool is_moot;	   /* until the rules change, none concerns this call from this stack */
};

#define RULE_TEXT_MAX 400
#define RULE_NAME_SIZE 128
#define RULE_CERTAIN (UINT64_C(1) << 32)

enum rule_key {
	KEY_NODE,
	KEY_FROM,
	KEY_TO,
	KEY_QP,
	KEY_OPCODE,
	KEY_NTH,
	KEY_RATE,
	KEY_TIMES,
	KEY_AFTER,
	KEY_FOR,
	KEY_PORT,
	KEY_TIME,
	KEY_VERB,
	KEY_ERRNO,
	KEY_CLASS,
	KEY_ATTRIBUTE,
	KEY_DOWN,
	KEY_UP,
	KEY_BANDWIDTH,
	KEY_STATUS,
	KEY_TYPE,
	KEY_SIZE,
	KEY_WR_ID,
	KEY_ON,
	KEY_AT,
	KEY_SITE,
	KEY_BER,
	KEY_WIDTH,
	KEY_SPEED,
	KEY_PRIORITY,
	RULE_KEYS
};

#define KEY_BIT(key) (UINT32_C(1) << (key))
#define SELECTOR_KEYS (KEY_BIT(KEY_TIME) - 1)
#define WORK_KEYS (KEY_BIT(KEY_SIZE) | KEY_BIT(KEY_WR_ID))
#define DATAGRAM_KEYS (KEY_BIT(KEY_CLASS) | KEY_BIT(KEY_ATTRIBUTE))

/* The points in an rdma_cm identifier's life at which an event can meet it. */
enum cm_point {
	CM_AT_BIND,
	CM_AT_LISTEN,
	CM_AT_RESOLVE_ADDR,
	CM_AT_RESOLVE_ROUTE,
	CM_AT_CONNECT,
	CM_AT_REQUEST,
	CM_AT_ACCEPT,
	CM_AT_RESPONSE,
	CM_AT_ESTABLISHED,
	CM_AT_DISCONNECT,
	CM_AT_JOIN,
	CM_AT_RTU, /* the end of an accept, which rules do not tell from its start */
};

struct opcode_set {
	bool has[OPCODE_COUNT];
	bool receive, bind, invalidate; /* work requests that send nothing */
};

#define RULE_PLACES (KEY_TO + 1)

/* A switch or a cable on the packets' way. */
struct rule_place {
	const struct subnet_node *node; /* NULL if the name only picks the packets' ends */
	const struct subnet_port *port; /* NULL for a whole switch */
};

struct rule {
	char text[RULE_TEXT_MAX + 1]; /* with single spaces, but between quotes */
	const struct fault_action *action;
	uint32_t given; /* KEY_BITs */
	char node[RULE_NAME_SIZE], from[RULE_NAME_SIZE],
		to[RULE_NAME_SIZE];	       /* NODE[/DEVICE][:PORT] */
	struct rule_place places[RULE_PLACES]; /* by key, once a fabric has the rule */
	uint64_t qpn, times;
	struct range nth, size, wr_id;
	struct opcode_set opcodes;
	struct class_set classes;
	struct attribute_choice attributes;
	uint8_t port; /* which `node` then ends in too */
	uint8_t priority;
	uint64_t down_ns, up_ns, bits_per_s;
	uint64_t rate; /* out of RULE_CERTAIN */
	double bit_error_rate;
	struct link_rate most;
	uint64_t after_ns, for_ns, time_ns;
	enum verb verb;
	uint32_t site;
	int error_code;
	enum ibv_wc_status status;
	const struct event_kind *event;
	enum cm_point point;
};

const char *rule_action_name(const struct rule *rule);
bool rule_may_lose_packets(const struct rule *rule);
/* Returns 0, or -EINVAL with the word at fault and the valid ones. */
int rule_parse(const char *text, struct rule *rule, struct error *err);

/* Ends a line of a file at its first # outside quotes. */
void rule_cut_comment(char *line);

/* Those of its settings that have one of the keys, as they were written. */
void rule_quote(const struct rule *rule, uint32_t key_bits, char text[RULE_TEXT_MAX + 1]);
/* Whether a seed can change what it does. */
static inline bool rule_uses_chance(const struct rule *rule)
{
	return (rule->rate && rule->rate < RULE_CERTAIN) || rule->bit_error_rate > 0;
}

static inline bool rule_has(const struct rule *rule, enum rule_key key)
{
	return rule->given & KEY_BIT(key);
}

/* Without these keys, it fires for all that it selects. */
static inline bool rule_has_choice(const struct rule *rule)
{
	return rule->given & (KEY_BIT(KEY_NTH) | KEY_BIT(KEY_RATE) | KEY_BIT(KEY_BER));
}
