/* fault/selectors.c: which flow a packet belongs to, and which flows and packets a rule picks. */
#include "base/util.h"
#include "core/qp.h"
#include "datapath/responder.h"
#include "fault/action.h"
#include "net/cable.h"
#include "proto/ib/opcode.h"
#include "proto/mad/cm.h"
#include "proto/mad/mad.h"
#include "proto/mad/perf.h"
#include "proto/mad/sa.h"
#include "proto/mad/smp.h"

#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

static const struct qp_record *find_qp(const struct device *device, uint32_t qpn)
{
	return device ? qp_record_find(device, qpn) : NULL;
}

struct fault_flow flow_of_packet(struct fabric *fabric, const struct packet *packet)
{
	const struct packet_ends ends = fabric->link_layer->addressing->ends_of(fabric, packet);
	const struct device *from = ends.sender.device, *to = ends.receiver.device;
	uint32_t source_qpn = packet->source_qpn;

	/* On the wire, only a datagram names its sender. */
	if (!source_qpn) {
		const struct qp_record *receiver = find_qp(to, packet->dest_qpn);

		source_qpn = receiver ? receiver->qp->attr.dest_qp_num : 0;
	}
	return (struct fault_flow){
		.key = { ends.source, ends.destination, source_qpn, packet->dest_qpn,
			 opcode_is_response(packet->opcode) },
		.from = flow_end_at(from, ends.sender.port, source_qpn),
		.to = flow_end_at(to, ends.receiver.port, packet->dest_qpn),
		.sender = from,
		.receiver = to,
		.packet_bits = packet_traffic(packet).bytes * CHAR_BIT,
	};
}

static struct flow_end end_of_path(const struct device *device, struct path *path, uint32_t qpn)
{
	const struct route route = path_route(&device->registry->view, device->hca, path);

	return flow_end_at(route.port ? device->registry->devices[route.device] : NULL, route.port,
			   qpn);
}

struct flow_end flow_peer_of(const struct device *device, struct qp *qp)
{
	struct path *path = qp_path(&device->registry->view, qp);

	if (qp->type == IBV_QPT_UD || !path->address.port_num)
		return (struct flow_end){ 0 };
	return end_of_path(device, path, qp->attr.dest_qp_num);
}

struct flow_end flow_target_of(const struct device *device, struct qp *qp,
			       const struct send_request *request)
{
	const enum operation operation = request->remote.operation;
	struct ah *ah = operation == OP_INVALID || operation_rules[operation].local
				? NULL
				: datagram_find_handle(&device->registry->view, qp, request);

	return ah ? end_of_path(device, &ah->path, request->datagram.qpn) : (struct flow_end){ 0 };
}

static uint64_t add_end(uint64_t hash, const struct device *device, uint32_t qpn)
{
	const struct qp_record *record = find_qp(device, qpn);

	hash = hash_add_text(hash, device ? device->node->name : "");
	return hash_add(hash, record ? record->ordinal : 0);
}

uint64_t flow_identity(const struct fault_flow *flow)
{
	const struct flow_key *key = &flow->key;

	/* Calls have a node, and no devices. */
	if (!flow->sender && !flow->receiver && flow->from.node)
		return hash_add_text(0, flow->from.node->name);
	return add_end(add_end(key->is_response, flow->sender, key->source_qpn), flow->receiver,
		       key->dest_qpn);
}

int flow_key_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct flow_key));
}

void *flow_tree_find(void *const *tree, const struct flow_key *key)
{
	void *const *found = tfind(key, tree, flow_key_compare);

	return found ? *found : NULL;
}

void *flow_tree_add(void **tree, const struct flow_key *key, size_t bytes)
{
	struct flow_key *object = calloc(1, bytes);

	if (!object)
		return NULL;
	*object = *key;
	if (tsearch(object, tree, flow_key_compare))
		return object;
	free(object);
	return NULL;
}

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

static bool rule_is_for_datagrams(const struct rule *rule)
{
	return rule->given & DATAGRAM_KEYS;
}

static bool selects_contents(const struct rule *rule, const struct packet *packet)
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

bool rule_selects_work(const struct rule *rule, struct work work)
{
	return (!rule_has(rule, KEY_SIZE) || (work.has_size && range_has(rule->size, work.size))) &&
	       (!rule_has(rule, KEY_WR_ID) ||
		(work.has_wr_id && range_has(rule->wr_id, work.wr_id)));
}

static bool selects_nodes(const struct rule *rule, struct flow_end from, struct flow_end to)
{
	return (!rule_names_end(rule, KEY_NODE) || flow_end_is_called(from, rule->node) ||
		flow_end_is_called(to, rule->node)) &&
	       (!rule_names_end(rule, KEY_FROM) || flow_end_is_called(from, rule->from)) &&
	       (!rule_names_end(rule, KEY_TO) || flow_end_is_called(to, rule->to));
}

/* Each adapter numbers its own queue pairs, so `node` and `qp` together name one end. */
static bool is_the_qp(const struct rule *rule, struct flow_end end, bool if_unknown)
{
	return (end.qpn ? end.qpn == rule->qpn : if_unknown) &&
	       (!rule_names_end(rule, KEY_NODE) || flow_end_is_called(end, rule->node));
}

static bool selects_qp(const struct rule *rule, struct flow_end a, struct flow_end b,
		       bool if_unknown)
{
	return !rule_has(rule, KEY_QP) || is_the_qp(rule, a, if_unknown) ||
	       is_the_qp(rule, b, if_unknown);
}

static bool selects_ends(const struct rule *rule, const struct fault_flow *flow)
{
	return selects_nodes(rule, flow->from, flow->to) &&
	       selects_qp(rule, flow->from, flow->to, false);
}

bool rule_selects(const struct rule *rule, const struct fault_flow *flow, uint8_t opcode)
{
	return (!rule_has(rule, KEY_OPCODE) || rule->opcodes.has[opcode]) &&
	       selects_ends(rule, flow);
}

bool rule_selects_data_flow(const struct rule *rule, const struct fault_flow *flow)
{
	return !rule_is_for_datagrams(rule) && selects_ends(rule, flow);
}

/* A response has the size and wr_id of its request, but `opcode` must ask for it. */
bool fault_selects_message(struct fault *fault, uint8_t opcode, struct work work)
{
	const struct rule *rule = &fault->rule;

	return fault_selects_opcode(fault, opcode) &&
	       (!(rule->given & WORK_KEYS) ||
		((!opcode_is_response(opcode) || rule_has(rule, KEY_OPCODE)) &&
		 fault_selects_work(fault, work)));
}

bool fault_selects_packet(struct fault *fault, const struct rule *rule,
			  const struct fault_flow *flow, const struct packet *packet)
{
	return selects_ends(rule, flow) && selects_contents(rule, packet) &&
	       fault_selects_message(fault, packet->opcode,
				     rule->given & WORK_KEYS ? work_of_packet(flow, packet)
							     : (struct work){ 0 });
}

bool rule_selects_owner(const struct rule *rule, struct flow_end own, struct flow_end from,
			struct flow_end to)
{
	return (!rule_has(rule, KEY_NODE) || flow_end_is_called(own, rule->node)) &&
	       selects_nodes(rule, from, to) && selects_qp(rule, own, own, false);
}

static bool selects_transport(const struct rule *rule, enum opcode_transport transport)
{
	for (uint32_t opcode = 0; opcode < OPCODE_COUNT; opcode++)
		if (rule->opcodes.has[opcode] && opcode_transport((uint8_t)opcode) == transport)
			return true;
	return !rule_has(rule, KEY_OPCODE);
}

static bool could_select_from(const struct rule *rule, struct flow_end from, struct flow_end to)
{
	return selects_nodes(rule, from, to) && rule_is_between(rule, from, to);
}

bool rule_could_select(const struct rule *rule, struct flow_end a, struct flow_end b,
		       enum opcode_transport transport)
{
	return !rule_is_for_datagrams(rule) &&
	       (could_select_from(rule, a, b) || could_select_from(rule, b, a)) &&
	       selects_qp(rule, a, b, rule->qpn != GSI_QPN) && selects_transport(rule, transport);
}

/* Out of RULE_CERTAIN, that at least one of so many bits is wrong. */
static uint64_t chance_of_bit_error(double bit_error_rate, uint64_t bits)
{
	double chance = 0, of_run = bit_error_rate; /* the run doubles in each step */

	for (; bits; bits /= 2) {
		if (bits % 2)
			chance += of_run * (1 - chance);
		of_run *= 2 - of_run;
	}
	return (uint64_t)(chance * (double)RULE_CERTAIN + 0.5);
}

uint64_t rule_next_choice(const struct rule *rule, uint64_t salt, uint64_t count, uint64_t end,
			  uint64_t bits)
{
	const uint64_t chance = rule_has(rule, KEY_BER)
					? chance_of_bit_error(rule->bit_error_rate, bits)
					: rule->rate;
	const struct range nth = rule_has(rule, KEY_NTH) ? rule->nth : (struct range){ 0, end };
	const uint64_t hash = hash_add(0, salt);

	for (count = MAX(count, nth.least); count < end && count <= nth.most; count++)
		if (hash_add(hash, count) % RULE_CERTAIN < chance)
			return count;
	return end;
}

bool rule_chooses_packet(const struct rule *rule, uint64_t salt, uint64_t count, uint64_t bits)
{
	return rule_next_choice(rule, salt, count, count + 1, bits) == count;
}

bool rule_chooses(const struct rule *rule, uint64_t salt, uint64_t count)
{
	return rule_chooses_packet(rule, salt, count, 0);
}
