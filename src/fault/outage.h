/* fault/outage.h: the actions that take links down: `flap` and `dead`. */
#pragma once

#include "fault/values.h"
#include "net/cable.h"

struct outage {
	bool is_down;
	bool cut[UINT8_MAX + 1]; /* the ports that this rule holds down, by number */
	struct port_name node;	 /* once it exists */
	struct timer next_phase;
};

struct fault;
struct faults;
struct rule;

/* Into a uint8_t. */
value_parser value_parse_port;

/* Returns 0, or -EINVAL if the rule names a node or a cable that the fabric can never have. */
int outage_check(const struct fabric *fabric, const struct rule *rule, struct error *err);
void outage_begin(struct fault *fault);
void outage_end(struct fault *fault);
/* For a fabric that has just got a node, which rules may have been waiting for. */
void outages_review(struct faults *faults);
