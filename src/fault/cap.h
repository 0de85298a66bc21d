/* fault/cap.h: the action `cap`, which paces senders to a bandwidth.
 * Nothing is queued or lost. A packet books its time on the link, and its flow may send the next
 * one when that time has passed, so flows that share a cap take turns. */
#pragma once

#include "fault/flow.h"
#include "fault/values.h"

struct fault;
struct faults;

/* Into a uint64_t of bits per second. */
value_parser value_parse_bandwidth;

/* Books a packet that the rule picks. */
void cap_charge(struct fault *fault, const struct fault_flow *flow, const struct packet *packet);
void cap_end(struct fault *fault);
/* Whether the sender has to offer this packet again later. */
bool caps_hold_back(struct faults *faults, const struct packet *packet);
