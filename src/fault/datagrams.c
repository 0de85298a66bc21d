#include "fault/datagrams.h"

#include "fault/rule.h"
#include "mgmt/mad/gsi.h"
#include "proto/mad/cm_messages.h"
#include "proto/mad/mad.h"
#include "proto/mad/perf.h"
#include "proto/mad/sa.h"
#include "proto/mad/smp.h"

#include <errno.h>
#include <stdio.h>

#define WORD_LIST_MAX 400

static const struct {
	const char *name;
	uint8_t class;
} classes[] = {
	{ "cm", MAD_CLASS_CM },
	{ "smp", MAD_CLASS_SUBNET },
	{ "sa", MAD_CLASS_SUBNET_ADMINISTRATION },
	{ "perf", MAD_CLASS_PERFORMANCE },
};

static const struct {
	const char *name;
	uint8_t class;
	uint16_t number;
} attributes[] = {
	{ "REQ", MAD_CLASS_CM, CM_ATTRIBUTE_REQ },
	{ "MRA", MAD_CLASS_CM, CM_ATTRIBUTE_MRA },
	{ "REJ", MAD_CLASS_CM, CM_ATTRIBUTE_REJ },
	{ "REP", MAD_CLASS_CM, CM_ATTRIBUTE_REP },
	{ "RTU", MAD_CLASS_CM, CM_ATTRIBUTE_RTU },
	{ "DREQ", MAD_CLASS_CM, CM_ATTRIBUTE_DREQ },
	{ "DREP", MAD_CLASS_CM, CM_ATTRIBUTE_DREP },
	{ "SIDR_REQ", MAD_CLASS_CM, CM_ATTRIBUTE_SIDR_REQ },
	{ "SIDR_REP", MAD_CLASS_CM, CM_ATTRIBUTE_SIDR_REP },
	{ "Notice", MAD_CLASS_SUBNET, SMP_ATTRIBUTE_NOTICE },
	{ "NodeInfo", MAD_CLASS_SUBNET, SMP_ATTRIBUTE_NODE_INFO },
	{ "SwitchInfo", MAD_CLASS_SUBNET, SMP_ATTRIBUTE_SWITCH_INFO },
	{ "PortInfo", MAD_CLASS_SUBNET, SMP_ATTRIBUTE_PORT_INFO },
	{ "SMInfo", MAD_CLASS_SUBNET, SMP_ATTRIBUTE_SM_INFO },
	{ "NodeRecord", MAD_CLASS_SUBNET_ADMINISTRATION, SA_ATTRIBUTE_NODE_RECORD },
	{ "PathRecord", MAD_CLASS_SUBNET_ADMINISTRATION, SA_ATTRIBUTE_PATH_RECORD },
	{ "MCMemberRecord", MAD_CLASS_SUBNET_ADMINISTRATION, SA_ATTRIBUTE_MCMEMBER_RECORD },
	{ "PortCounters", MAD_CLASS_PERFORMANCE, PERF_PORT_COUNTERS },
	{ "PortCountersExtended", MAD_CLASS_PERFORMANCE, PERF_PORT_COUNTERS_EXTENDED },
};

/* SMPs are one class here, however they are routed. */
static uint8_t family_of(uint8_t class)
{
	return class == MAD_CLASS_SUBNET_DIRECTED ? MAD_CLASS_SUBNET : class;
}

static bool add_class(struct class_set *set, const char *name)
{
	const bool is_all = strcasecmp(name, "all") == 0;
	uint64_t number = 0;
	uint8_t family = 0;

	for (size_t i = 0; i < ARRAY_SIZE(classes); i++)
		if (strcasecmp(name, classes[i].name) == 0)
			family = classes[i].class;
	if (!is_all && !family && (value_parse_count(name, &number, NULL) || number > UINT8_MAX))
		return false;
	for (uint32_t class = 1; class <= UINT8_MAX; class ++)
		set->has[class] |=
			is_all || class == number || family_of((uint8_t) class) == family;
	return true;
}

int value_parse_classes(const char *text, void *value, struct error *err)
{
	char copy[RULE_TEXT_MAX + 1];

	(void)snprintf(copy, sizeof(copy), "%s", text);
	for (char *rest = copy; rest;)
		if (!add_class(value, strsep(&rest, ",")))
			return fail(err, EINVAL,
				    "the classes are cm, smp, sa, perf, all, and numbers to 0xff");
	return 0;
}

static bool add_attribute(struct attribute_choice *choice, const char *name)
{
	uint64_t number = 0;

	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++) {
		if (strcasecmp(name, attributes[i].name) == 0) {
			choice->named |= UINT64_C(1) << i;
			return true;
		}
	}
	if (choice->number || value_parse_count(name, &number, NULL) || number > UINT16_MAX)
		return false;
	choice->number = (uint16_t)number;
	return true;
}

int value_parse_attributes(const char *text, void *value, struct error *err)
{
	char copy[RULE_TEXT_MAX + 1], valid[WORD_LIST_MAX] = "";

	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		word_list_add(valid, sizeof(valid), attributes[i].name);
	(void)snprintf(copy, sizeof(copy), "%s", text);
	for (char *rest = copy; rest;)
		if (!add_attribute(value, strsep(&rest, ",")))
			return fail(err, EINVAL, "give one number, or any of %s", valid);
	return 0;
}

static bool is_chosen(const struct attribute_choice *choice, uint8_t class, uint64_t number)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		if (choice->named >> i & 1 && attributes[i].class == family_of(class) &&
		    attributes[i].number == number)
			return true;
	return choice->number && choice->number == number;
}

bool rule_is_for_datagrams(const struct rule *rule)
{
	return rule->given & DATAGRAM_KEYS;
}

bool rule_selects_contents(const struct rule *rule, const struct packet *packet)
{
	if (!rule_is_for_datagrams(rule))
		return true;
	if (packet_is_plain(packet) || packet->dest_qpn > GSI_QPN ||
	    packet->payload_bytes < MAD_HEADER_SIZE)
		return false;

	const struct bytes mad = { packet->payload, packet->payload_bytes };
	const uint8_t class = field_get8(mad, MAD_CLASS);

	return (!rule_has(rule, KEY_CLASS) || rule->classes.has[class]) &&
	       (!rule_has(rule, KEY_ATTRIBUTE) ||
		is_chosen(&rule->attributes, class, field_get(mad, MAD_ATTRIBUTE)));
}
