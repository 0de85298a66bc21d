/* fault/datagrams.h: the selectors that pick management datagrams by what they hold. */
#pragma once

#include "fault/values.h"
#include "proto/ib/packet.h"

struct class_set {
	bool has[UINT8_MAX + 1];
};

/* Each class numbers its own attributes, so a name stands for both. */
struct attribute_choice {
	uint64_t named;	 /* a bit for each name that the parser knows */
	uint16_t number; /* in any class; 0 is none */
};

/* Into a struct class_set, and into a struct attribute_choice. */
value_parser value_parse_classes, value_parse_attributes;

struct rule;

bool rule_is_for_datagrams(const struct rule *rule);
/* By class and attribute. A rule with neither picks every packet. */
bool rule_selects_contents(const struct rule *rule, const struct packet *packet);
