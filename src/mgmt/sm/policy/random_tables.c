/* mgmt/sm/policy/random_tables.c: writes the routes to switches that have a random forwarding table
 * instead of a linear one. Digests, which port groups use too, spare the blocks that have not
 * changed. */
#include "base/util.h"
#include "mgmt/sm/policy/internal.h"

#include <errno.h>
#include <stdlib.h>

#define UNKNOWN 0

struct switch_digests {
	uint64_t *blocks;
	uint32_t count;
};

void written_release(struct written_blocks *written)
{
	for (uint32_t node = 0; node < written->node_count; node++)
		free(written->switches[node].blocks);
	free(written->switches);
}

bool written_may_differ(const struct written_blocks *written, const struct sm *sm)
{
	const struct model *model = &sm->model;

	for (uint32_t index = 0; index < model->routes.switch_count; index++)
		if (written->generation != model->generation ||
		    model->nodes[model->routes.node_of_switch[index]].flags & MODEL_FRESH)
			return true;
	return false;
}

static uint64_t digest_of(const struct sm_request *request)
{
	uint64_t words[SMP_DATA_SIZE / sizeof(uint64_t)], digest = request->attribute;

	memcpy(words, request->data, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		digest = hash_add(digest, words[i]);
	return digest | 1;
}

/* Returns a block's digest. Without memory it is NULL, and the block is just sent again. */
static uint64_t *slot_of(struct written_blocks *written, const struct sm_request *request)
{
	struct switch_digests *all =
		sm_reach(written->switches, &written->node_count, request->to.node, sizeof(*all));

	if (!all)
		return NULL;
	written->switches = all;

	struct switch_digests *own = &all[request->to.node];
	uint64_t *blocks =
		sm_reach(own->blocks, &own->count, (uint32_t)request->context, sizeof(*blocks));

	if (!blocks)
		return NULL;
	own->blocks = blocks;
	return &blocks[request->context];
}

bool written_must_send(struct written_blocks *written, const struct sm *sm,
		       const struct sm_request *request)
{
	uint64_t *slot = slot_of(written, request);

	if (!slot)
		return true;
	if (*slot == digest_of(request) && !(sm->model.nodes[request->to.node].flags & MODEL_FRESH))
		return false;
	*slot = UNKNOWN;
	return true;
}

void written_confirm(struct written_blocks *written, const struct sm_request *request)
{
	uint64_t *slot = slot_of(written, request);

	if (slot)
		*slot = digest_of(request);
}

void written_settle(struct written_blocks *written, const struct sm *sm)
{
	written->generation = sm->trouble.code ? UNKNOWN : sm->model.generation;
}

bool seek_routed_switch(const struct sm *sm, struct sm_cursor *cursor)
{
	const struct model *model = &sm->model;

	for (; cursor->port.node < model->topology.node_count; cursor->port.node++)
		if (model_is_switch(model, cursor->port.node) &&
		    model->nodes[cursor->port.node].flags & MODEL_PRESENT)
			return true;
	return false;
}

static uint32_t capacity_of(const struct model *model, uint32_t node)
{
	const struct bytes info = model_switch_info(model, node);

	return field_get(info, SWITCH_INFO_LINEAR_CAP) ? 0
						       : field_get32(info, SWITCH_INFO_RANDOM_CAP);
}

/* The way to the manager, up to the last switch. A packet for a LID that nobody has thus takes a
 * proper route and is dropped at its end, and cannot circle or close a credit loop. */
static uint8_t default_port_of(const struct model *model, uint32_t node)
{
	const uint8_t port = routes_port(&model->routes, model->routes.switch_of_node[node],
					 model_lid(model, model->home));

	if (port == 0 || port == ROUTE_NONE)
		return ROUTE_NONE;

	const struct port_ref peer = model_peer(model, (struct port_ref){ node, port });

	return peer.node != NO_NODE && model_is_switch(model, peer.node) ? port : ROUTE_NONE;
}

/* The cursor's `step` is the next LID. Where the table is large enough each LID has its own entry,
 * so that a change moves no other. Otherwise they are packed. */
static void fill_block(const struct model *model, struct sm_cursor *cursor, uint32_t entries,
		       struct writable_bytes data)
{
	const uint32_t node = cursor->port.node;
	const uint8_t default_port = default_port_of(model, node);
	const bool is_packed = capacity_of(model, node) < model->lid_limit;

	for (uint32_t index = 0; cursor->step < model->lid_limit; cursor->step++) {
		const uint8_t port = routes_port(&model->routes, model->routes.switch_of_node[node],
						 cursor->step);
		const bool is_listed = port != ROUTE_NONE && port != default_port;

		if (is_packed && !is_listed)
			continue;
		if (index == entries)
			return;
		if (is_listed) {
			const struct writable_bytes entry = {
				data.data + index * RANDOM_ENTRY_LAYOUT.size,
				RANDOM_ENTRY_LAYOUT.size
			};

			field_set(entry, RANDOM_ENTRY_LID, cursor->step);
			field_set(entry, RANDOM_ENTRY_VALID, true);
			field_set(entry, RANDOM_ENTRY_PORT, port);
		}
		index++;
	}
}

static bool ask_for_default_port(const struct model *model, struct sm_request *request)
{
	const struct bytes info = model_switch_info(model, request->to.node);
	const uint8_t port = default_port_of(model, request->to.node);

	field_set(model_rewrite_switch_info(model, request), SWITCH_INFO_DEFAULT_PORT, port);
	return field_get(info, SWITCH_INFO_DEFAULT_PORT) != port;
}

/* The blocks, and then the default port. */
static bool next_of_switch(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	const struct model *model = &sm->model;
	const uint32_t capacity = capacity_of(model, cursor->port.node);
	const uint32_t blocks = howmany(MIN(capacity, model->lid_limit), SMP_RANDOM_ENTRIES);

	while (capacity && cursor->block <= blocks) {
		const uint32_t block = cursor->block++;

		*request = (struct sm_request){ .to = cursor->port, .method = MAD_METHOD_SET };
		if (block == blocks) {
			if (cursor->step < model->lid_limit)
				sm_trouble(sm, ENOSPC,
					   "the forwarding table of \"%s\" holds only %u LIDs; use "
					   "fewer, as with a lower LMC",
					   model->topology.nodes[cursor->port.node].description,
					   capacity);
			return ask_for_default_port(model, request);
		}
		request->attribute = SMP_ATTRIBUTE_RANDOM_FORWARDING;
		request->context = request->modifier = block;
		fill_block(model, cursor,
			   MIN(capacity - block * SMP_RANDOM_ENTRIES, SMP_RANDOM_ENTRIES),
			   sm_request_data(request));
		if (written_must_send(&sm->policy->random_blocks, sm, request))
			return true;
	}
	return false;
}

static bool begin(struct sm *sm)
{
	return written_may_differ(&sm->policy->random_blocks, sm);
}

static bool next(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	for (; seek_routed_switch(sm, cursor); cursor->port.node++) {
		if (next_of_switch(sm, cursor, request))
			return true;
		cursor->block = cursor->step = 0;
	}
	return false;
}

static void response(struct sm *sm, const struct sm_request *request, struct bytes data)
{
	if (request->attribute == SMP_ATTRIBUTE_SWITCH_INFO)
		model_keep_switch_info(&sm->model, request->to.node, data);
	else
		written_confirm(&sm->policy->random_blocks, request);
}

static bool end(struct sm *sm)
{
	written_settle(&sm->policy->random_blocks, sm);
	return true;
}

const struct sm_stage policy_random_tables_stage = {
	.name = "writing random forwarding tables",
	.begin = begin,
	.next = next,
	.response = response,
	.end = end,
};
