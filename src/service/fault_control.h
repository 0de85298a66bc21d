/* service/fault_control.h: adds fault rules for commands, picks their seeds, and describes them.
 * A rule that a `run` brings to a running fabric is a loan: it ends with the last such run. */
#pragma once

#include "fault/faults.h"
#include "service/control.h"

struct fault_control {
	struct fabric *fabric;
	uint64_t random_seed; /* for rules that come without one */
	struct list loans;
};

void fault_control_init(struct fault_control *control, struct fabric *fabric);
void fault_control_destroy(struct fault_control *control);

/* For good. NULL, with the cause, on failure. */
struct fault *fault_control_add(struct fault_control *control, const char *text, struct error *err);
/* Adds each --fault among fabric options that the fabric does not have yet: for as long as
 * `lender` holds the fabric, or for good if that is NULL. */
int fault_control_take_options(struct fault_control *control, const json_t *given,
			       const struct control_client *lender, struct error *err);
/* Call it whenever one of the clients has left or let go. */
void fault_control_review_loans(struct fault_control *control, const struct list *clients);
void fault_control_clear(struct fault_control *control);

json_t *fault_describe(const struct fault *fault);
json_t *fault_control_describe(const struct fault_control *control);
/* Sets "random_seed" in `reply`, and returns that, if a rule that has not ended relies on it. */
json_t *fault_control_tell_seed(const struct fault_control *control, json_t *reply);
