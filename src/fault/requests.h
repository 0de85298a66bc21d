/* fault/requests.h: the actions on work requests, `complete` and `late`. */
#pragma once

#include "fault/values.h"

struct faults;
struct rule;

/* Into an enum ibv_wc_status. */
value_parser value_parse_status;

/* Rules have come into force or ended: chooses the queue pairs to screen. */
void fault_requests_review(struct faults *faults);
bool rule_is_for_requests(const struct rule *rule);
