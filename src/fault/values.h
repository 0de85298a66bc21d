/* fault/values.h: reads the values in a rule. A failure says what would be valid. */
#pragma once

#include "base/error.h"

typedef int value_parser(const char *text, void *value, struct error *err);

/* Into a uint64_t. */
value_parser value_parse_count, value_parse_qpn, value_parse_rate, value_parse_seed;
value_parser value_parse_offset, value_parse_duration; /* an offset may be 0 */
/* Into NODE_NAME_MAX + 1 characters. */
value_parser value_parse_node;
/* Into a struct opcode_set. */
value_parser value_parse_opcodes;

/* Appends to a list with commas, which begins as "". */
void word_list_add(char *list, size_t size, const char *word);
/* The word without that prefix, in either case, if it has it. */
const char *word_without(const char *word, const char *prefix);
