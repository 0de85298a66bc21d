/* cli/decode/words.h: the names and number formats that both kinds of report use. */
#pragma once

#include "cli/decode/flows.h"

extern const char *const flow_count_names[FLOW_COUNTS];

/* Each of these is NULL if the packet has none. */
const char *opcode_words(const struct dissection *dissection);
const char *syndrome_words(const struct dissection *dissection);

/* Of the start of `flow->opcode_name`, which names the transport. */
int transport_name_length(const struct flow *flow);

/* The field must have been captured. */
void print_field_value(struct bytes from, struct field field);
