/* mgmt/sm/policy/port_groups.c: adaptive routing. A port is in one group at most, and a switch may
 * send a LID of its mask out by any port in the group of the LID's own port. So a LID is in the
 * mask only if that whole group leads to it equally well. */
#include "mgmt/sm/policy/internal.h"
#include "proto/opa/smp.h"
#include "routing/internal.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#define PORT_NUMBERS 256
#define GROUP_BLOCKS (PORT_NUMBERS / SMP_PORT_GROUP_ENTRIES)
#define OPA_BLOCKS_PER_POSITION (PORT_NUMBERS / OPA_MASKS)
#define OPA_GROUP_BLOCKS (OPA_BLOCKS_PER_POSITION * PORT_NUMBERS / OPA_MASK_PORTS)
#define OPA_NO_GROUP 0xff

/* How a dialect's switches take their port groups. `fill` is false for a block that is left out. */
struct port_group_format {
	uint32_t (*count_blocks)(const struct sm *sm);
	bool (*fill)(const struct sm *sm, uint32_t node, uint32_t block,
		     struct sm_request *request);
};

/* A group is numbered by its lowest port. */
struct switch_plan {
	uint8_t group_of[PORT_NUMBERS], size_of[PORT_NUMBERS];
};

struct port_group_plan {
	uint32_t mask_blocks; /* of each switch */
	uint8_t *masks;	      /* after `switches` */
	struct switch_plan switches[];
};

static uint8_t *mask_of(const struct port_group_plan *plan, uint32_t switch_index)
{
	return plan->masks + (size_t)switch_index * plan->mask_blocks * SMP_DATA_SIZE;
}

static uint32_t list_ports(const struct port_set *set, uint8_t ports[PORT_NUMBERS])
{
	uint32_t count = 0;

	for (uint32_t word = 0; word < ARRAY_SIZE(set->words); word++)
		for (uint64_t bits = set->words[word]; bits; bits &= bits - 1)
			ports[count++] = (uint8_t)(64 * word + (uint32_t)__builtin_ctzll(bits));
	return count;
}

/* A set becomes a group, and ends those that it overlaps, if it is larger than each of them. */
static void offer_group(struct switch_plan *plan, const struct port_set *set)
{
	uint8_t ports[PORT_NUMBERS];
	const uint32_t count = list_ports(set, ports);

	if (count < 2)
		return;
	for (uint32_t i = 0; i < count; i++)
		if (plan->size_of[plan->group_of[ports[i]]] >= count)
			return;
	for (uint32_t i = 0; i < count; i++)
		plan->size_of[plan->group_of[ports[i]]] = 0;
	for (uint32_t port = 0; port < PORT_NUMBERS; port++)
		if (!plan->size_of[plan->group_of[port]])
			plan->group_of[port] = 0;
	for (uint32_t i = 0; i < count; i++)
		plan->group_of[ports[i]] = ports[0];
	plan->size_of[ports[0]] = (uint8_t)count;
}

/* Masks those of the hosts at `target` whose group on this switch lies within `set`. */
static void mask_hosts(struct port_group_plan *plan, const struct routing *routing, uint32_t at,
		       uint32_t target, const struct port_set *set)
{
	const struct switch_plan *own = &plan->switches[at];
	uint8_t ports[PORT_NUMBERS], in_set[PORT_NUMBERS] = { 0 };
	const uint32_t count = list_ports(set, ports);

	for (uint32_t i = 0; i < count; i++)
		in_set[own->group_of[ports[i]]]++;
	for_each_end(index, &routing->graph, target) {
		const struct graph_end *end = &routing->graph.ends[index];

		for (uint32_t lid = end->lid; end->port && lid < end->lid + (1U << end->lmc);
		     lid++) {
			const uint8_t group = own->group_of[routes_port(&routing->routes, at, lid)];

			if (group && in_set[group] == own->size_of[group])
				mask_of(plan, at)[lid / CHAR_BIT] |=
					(uint8_t)(0x80 >> lid % CHAR_BIT);
		}
	}
}

/* The sets are made twice, as keeping them would take memory by the square of the switches. */
static int fill_plan(struct port_group_plan *plan, const struct routing *routing,
		     struct port_set *sets)
{
	const uint32_t count = routing->graph.switch_count;

	for (uint32_t step = 0; step < 2 * count; step++) {
		const uint32_t target = step % count;

		if (!routing->graph.hosts[target])
			continue;
		if (routing_equal_ports(routing, target, sets))
			return -ENOMEM;
		for (uint32_t at = 0; at < count; at++) {
			if (step < count)
				offer_group(&plan->switches[at], &sets[at]);
			else
				mask_hosts(plan, routing, at, target, &sets[at]);
		}
	}
	return 0;
}

static struct port_group_plan *make_plan(const struct routing *routing)
{
	const size_t count = routing->graph.switch_count;
	const uint32_t blocks =
		howmany(routing->routes.first_lid + routing->routes.lid_count, SMP_ADAPTIVE_LIDS);
	struct port_group_plan *plan =
		calloc(1, sizeof(*plan) + count * (sizeof(*plan->switches) +
						   (size_t)blocks * SMP_DATA_SIZE));
	struct port_set *sets = calloc(count, sizeof(*sets));

	if (plan) {
		plan->mask_blocks = blocks;
		plan->masks = (uint8_t *)&plan->switches[count];
	}
	if (!plan || !sets || fill_plan(plan, routing, sets)) {
		free(plan);
		plan = NULL;
	}
	free(sets);
	return plan;
}

static bool begin(struct sm *sm)
{
	struct sm_policy *policy = sm->policy;

	if (!policy->config.adaptive_routing || !written_may_differ(&policy->group_blocks, sm))
		return false;
	free(policy->plan); /* left by a sweep that was dropped */
	policy->plan = make_plan(&sm->routing);
	if (!policy->plan)
		sm_trouble(sm, ENOMEM, "no memory is left for the port groups");
	return policy->plan != NULL;
}

/* A switch's blocks are those of its groups, and then those of its mask. False for one that lies
 * beyond its ports. */
static bool fill_request(const struct sm *sm, uint32_t node, uint32_t block,
			 struct sm_request *request)
{
	const struct port_group_plan *plan = sm->policy->plan;
	const uint32_t index = sm->model.routes.switch_of_node[node];
	const bool is_mask = block >= GROUP_BLOCKS;
	const uint8_t *table = is_mask ? mask_of(plan, index) : plan->switches[index].group_of;

	*request = (struct sm_request){
		.to = { node, 0 },
		.method = MAD_METHOD_SET,
		.attribute = is_mask ? SMP_ATTRIBUTE_ADAPTIVE_LID_MASK : SMP_ATTRIBUTE_PORT_GROUPS,
		.modifier = is_mask ? block - GROUP_BLOCKS : block,
		.context = block,
	};
	memcpy(request->data, table + (size_t)request->modifier * SMP_DATA_SIZE, SMP_DATA_SIZE);
	return is_mask ||
	       block * SMP_PORT_GROUP_ENTRIES <= sm->model.topology.nodes[node].port_count;
}

/* Omni-Path has a mask of ports for each group, in which bit 0 is port 1. */
static bool fill_opa_groups(const struct switch_plan *own, uint32_t port_count, uint32_t block,
			    struct sm_request *request)
{
	const uint32_t position = block / OPA_BLOCKS_PER_POSITION,
		       number = block % OPA_BLOCKS_PER_POSITION;
	const uint32_t first_port = position * OPA_MASK_PORTS + 1;
	uint64_t masks[OPA_MASKS] = { 0 };

	if (first_port > port_count || number * OPA_MASKS >= port_count)
		return false;
	for (uint32_t port = first_port; port < MIN(first_port + OPA_MASK_PORTS, port_count + 1);
	     port++)
		if (own->group_of[port] && own->group_of[port] / OPA_MASKS == number)
			masks[own->group_of[port] % OPA_MASKS] |= UINT64_C(1)
								  << (port - first_port);
	for (uint32_t entry = 0; entry < OPA_MASKS; entry++)
		field_set(sm_request_data(request), smp_entry(entry, OPA_MASK_PORTS), masks[entry]);
	request->attribute = OPA_ATTRIBUTE_PORT_GROUPS;
	request->modifier |= opa_modifier(OPA_MODIFIER_POSITION, position) |
			     opa_modifier(OPA_MODIFIER_GROUP_BLOCK, number);
	return true;
}

/* After the groups come the blocks that name each LID's group. */
static bool fill_opa_request(const struct sm *sm, uint32_t node, uint32_t block,
			     struct sm_request *request)
{
	const struct port_group_plan *plan = sm->policy->plan;
	const struct routes *routes = &sm->model.routes;
	const uint32_t index = routes->switch_of_node[node];

	*request = (struct sm_request){ .to = { node, 0 },
					.method = MAD_METHOD_SET,
					.modifier = opa_modifier(OPA_MODIFIER_COUNT, 1),
					.context = block };
	if (block < OPA_GROUP_BLOCKS)
		return fill_opa_groups(&plan->switches[index],
				       sm->model.topology.nodes[node].port_count, block, request);

	const uint32_t first = routes->first_lid + (block - OPA_GROUP_BLOCKS) * SMP_LINEAR_ENTRIES;

	for (uint32_t lid = first; lid < first + SMP_LINEAR_ENTRIES; lid++)
		request->data[lid - first] =
			mask_of(plan, index)[lid / CHAR_BIT] & 0x80 >> lid % CHAR_BIT
				? plan->switches[index].group_of[routes_port(routes, index, lid)]
				: OPA_NO_GROUP;
	request->attribute = OPA_ATTRIBUTE_PORT_GROUP_FORWARDING;
	request->modifier |= opa_modifier(OPA_MODIFIER_LINEAR_BLOCK, first / SMP_LINEAR_ENTRIES);
	return true;
}

static uint32_t count_blocks(const struct sm *sm)
{
	return GROUP_BLOCKS + sm->policy->plan->mask_blocks;
}

static uint32_t count_opa_blocks(const struct sm *sm)
{
	return OPA_GROUP_BLOCKS + sm->model.routes.lid_count / SMP_LINEAR_ENTRIES;
}

const struct port_group_format ib_port_groups = { count_blocks, fill_request };
const struct port_group_format opa_port_groups = { count_opa_blocks, fill_opa_request };

static bool next(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	const struct port_group_format *format = sm->options.dialect->port_groups;
	const uint32_t blocks = format->count_blocks(sm);

	for (; seek_routed_switch(sm, cursor); cursor->port.node++, cursor->block = 0)
		while (cursor->block < blocks)
			if (format->fill(sm, cursor->port.node, cursor->block++, request) &&
			    written_must_send(&sm->policy->group_blocks, sm, request))
				return true;
	return false;
}

static void response(struct sm *sm, const struct sm_request *request, struct bytes data UNUSED)
{
	written_confirm(&sm->policy->group_blocks, request);
}

/* A switch without these tables still forwards by its fixed routes. */
static bool refused(struct sm *sm, const struct sm_request *request, int status)
{
	if (status < 0)
		return false;
	written_confirm(&sm->policy->group_blocks, request);
	if (request->context == 0)
		log_warning("\"%s\" takes no port groups, so it will not route adaptively",
			    sm->model.topology.nodes[request->to.node].description);
	return true;
}

static bool end(struct sm *sm)
{
	free(sm->policy->plan);
	sm->policy->plan = NULL;
	written_settle(&sm->policy->group_blocks, sm);
	return true;
}

const struct sm_stage policy_port_groups_stage = {
	.name = "writing port groups",
	.begin = begin,
	.next = next,
	.response = response,
	.fail = refused,
	.end = end,
};
