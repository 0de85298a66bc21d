#include "mgmt/sm/policy/written.h"

#include "base/hash.h"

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

/* NULL without memory, which costs only a block that is sent again. */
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
