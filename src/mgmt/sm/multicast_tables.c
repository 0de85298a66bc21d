/* mgmt/sm/multicast_tables.c: keeps the switches' multicast tables in step with the groups and the
 * cables. */
#include "mgmt/sm/internal.h"
#include "routing/routing.h"

#include <errno.h>
#include <stdlib.h>

#define MASKS_PER_WORD (64 / SMP_MULTICAST_MASK_PORTS)

static int grow(struct multicast_table **table, uint32_t positions, uint32_t count)
{
	const uint32_t had = *table ? (*table)->count : 0;

	if (*table && count <= had)
		return 0;

	struct multicast_table *grown =
		realloc(*table, sizeof(*grown) + count * sizeof(struct multicast_block));

	if (!grown)
		return -ENOMEM;
	memset(&grown->blocks[had], 0, (count - had) * sizeof(struct multicast_block));
	grown->positions = positions;
	grown->count = count;
	*table = grown;
	return 0;
}

/* Sets the ports of the group with this index. `*table` may be NULL. Returns 0 or -ENOMEM. */
static int multicast_table_set(struct multicast_table **table, uint8_t port_count, uint32_t index,
			       const struct port_set *ports)
{
	static const struct port_set none;
	const uint32_t positions = port_count / (uint32_t)SMP_MULTICAST_MASK_PORTS + 1;
	const uint32_t first = index / SMP_MULTICAST_MASKS * positions;
	const bool is_used = *table && first < (*table)->count && (*table)->blocks[first].used;

	if (!is_used && memcmp(ports, &none, sizeof(none)) == 0)
		return 0;
	if (grow(table, positions, first + positions))
		return -ENOMEM;
	for (uint32_t position = 0; position < positions; position++) {
		struct multicast_block *block = &(*table)->blocks[first + position];
		uint16_t *kept = &block->masks[index % SMP_MULTICAST_MASKS];
		const uint16_t mask =
			(uint16_t)(ports->words[position / MASKS_PER_WORD] >>
				   position % MASKS_PER_WORD * SMP_MULTICAST_MASK_PORTS);

		block->unwritten |= !is_used || *kept != mask;
		block->used = true;
		*kept = mask;
	}
	return 0;
}

#define SWEEP_WAIT_NS (5 * NS_PER_MS)

enum switch_step {
	STEP_BLOCKS,
	STEP_DONE,
};

struct sm_multicast {
	struct sm *sm;
	struct multicast_table **tables; /* by node */
	uint32_t node_count;
	uint64_t stale[(MLID_COUNT + 63) / 64]; /* groups whose trees are to be made again */
	uint64_t generation;			/* the model's, at the last sweep */
	/* Changes to groups: those made, those in `tables`, and those sent to the switches. */
	uint64_t changes, planned, written;
	struct sm_job job;
	struct timer timer;
};

const struct multicast_table *multicast_wanted(const struct sm *sm, uint32_t node)
{
	return sm->multicast->tables[node];
}

/* A member that only sends needs the tree at its switch, but no copies. */
static void spare_senders(const struct sm *sm, const struct group *group, struct port_set *sets)
{
	for (uint32_t at = 0; at < group->member_count; at++) {
		const struct port_ref port = group->members[at].port;
		const struct port_ref last = port.port ? model_peer(&sm->model, port) : port;

		if (!(group->members[at].state & JOIN_STATES_RECEIVING) && last.node != NO_NODE &&
		    model_is_switch(&sm->model, last.node))
			port_set_remove(&sets[sm->model.routes.switch_of_node[last.node]],
					last.port);
	}
}

static int make_tree(const struct sm *sm, uint32_t index, struct port_set *sets)
{
	const struct group *group = sm->groups->by_index[index];

	memset(sets, 0, sm->model.routes.switch_count * sizeof(*sets));
	if (!group || !group->member_count)
		return 0;

	struct port_ref *ports = calloc(group->member_count, sizeof(*ports));

	if (!ports)
		return -ENOMEM;
	for (uint32_t at = 0; at < group->member_count; at++)
		ports[at] = group->members[at].port;

	const int status =
		multicast_tree(&sm->routing, &sm->model.topology, LID_MULTICAST_FIRST + index,
			       ports, group->member_count, sets);

	spare_senders(sm, group, sets);
	free(ports);
	return status;
}

static int plan_group(struct sm *sm, uint32_t index, struct port_set *sets)
{
	const struct routes *routes = &sm->model.routes;
	int status = make_tree(sm, index, sets);

	for (uint32_t at = 0; !status && at < routes->switch_count; at++) {
		const uint32_t node = routes->node_of_switch[at];

		if (index <
		    field_get(model_switch_info(&sm->model, node), SWITCH_INFO_MULTICAST_CAP))
			status = multicast_table_set(&sm->multicast->tables[node],
						     sm->model.topology.nodes[node].port_count,
						     index, &sets[at]);
	}
	return status;
}

static bool plan(struct sm *sm)
{
	struct sm_multicast *multicast = sm->multicast;
	struct port_set *sets = calloc(sm->model.routes.switch_count + 1, sizeof(*sets));
	int status = sets ? 0 : -ENOMEM;

	multicast->planned = multicast->changes;
	for (uint32_t index = 0; !status && index < sm->groups->limit; index++) {
		const uint64_t bit = UINT64_C(1) << index % 64;

		if (multicast->stale[index / 64] & bit)
			status = plan_group(sm, index, sets);
		if (!status)
			multicast->stale[index / 64] &= ~bit;
	}
	free(sets);
	if (status)
		sm_trouble(sm, ENOMEM, "no memory for the multicast trees");
	return true;
}

static bool cover_new_nodes(struct sm_multicast *multicast, uint32_t node_count)
{
	if (node_count <= multicast->node_count)
		return true;

	struct multicast_table **grown =
		reallocarray(multicast->tables, node_count, sizeof(struct multicast_table *));

	if (!grown)
		return false;
	multicast->tables = grown;
	while (multicast->node_count < node_count)
		grown[multicast->node_count++] = NULL;
	return true;
}

static void job_done(struct sm *sm, struct sm_job *job UNUSED, bool go_on UNUSED)
{
	timer_arm_after(sm->timers, &sm->multicast->timer, 0);
}

static bool begin_in_sweep(struct sm *sm)
{
	struct sm_multicast *multicast = sm->multicast;
	bool changed = multicast->generation != sm->model.generation;

	sm_job_cancel(sm, &multicast->job);
	job_done(sm, &multicast->job, true);
	if (!cover_new_nodes(multicast, sm->model.topology.node_count)) {
		sm_trouble(sm, ENOMEM, "no memory for the multicast tables");
		return false;
	}
	for (uint32_t node = 0; node < multicast->node_count; node++) {
		struct multicast_table *table = multicast->tables[node];

		if (!(sm->model.nodes[node].flags & MODEL_FRESH))
			continue;
		changed = true;
		for (uint32_t at = 0; table && at < table->count; at++)
			table->blocks[at].unwritten = table->blocks[at].used;
	}
	groups_review(sm);
	if (changed)
		memset(multicast->stale, UINT8_MAX, sizeof(multicast->stale));
	multicast->generation = sm->model.generation;
	return plan(sm);
}

/* A switch drops what is above its top MLID, which another manager may have left low. */
static bool raise_top(const struct model *model, const struct multicast_table *table,
		      struct sm_request *request)
{
	const struct bytes info = model_switch_info(model, request->to.node);
	const uint32_t entries = MIN(table->count / table->positions * SMP_MULTICAST_MASKS,
				     field_get32(info, SWITCH_INFO_MULTICAST_CAP));
	const uint32_t top = LID_MULTICAST_FIRST + MIN(entries, MLID_COUNT) - 1;

	if (!model_port_can(model, request->to, PORT_CAP_MULTICAST_TOP) ||
	    field_get(info, SWITCH_INFO_MULTICAST_TOP) >= top)
		return false;
	field_set(model_rewrite_switch_info(model, request), SWITCH_INFO_MULTICAST_TOP, top);
	return true;
}

static bool next_block(const struct multicast_table *table, struct sm_cursor *cursor,
		       struct sm_request *request)
{
	while (cursor->block < table->count) {
		const uint32_t at = cursor->block++;

		if (!table->blocks[at].unwritten)
			continue;
		request->attribute = SMP_ATTRIBUTE_MULTICAST_FORWARDING;
		request->modifier =
			smp_modifier(SMP_MODIFIER_MULTICAST_POSITION, at % table->positions) |
			smp_modifier(SMP_MODIFIER_MULTICAST_BLOCK, at / table->positions);
		request->context = at;
		smp_block_set16(sm_request_data(request), table->blocks[at].masks);
		return true;
	}
	return false;
}

static bool next(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	for (; cursor->port.node < sm->multicast->node_count;
	     *cursor = (struct sm_cursor){ .port.node = cursor->port.node + 1 }) {
		const struct multicast_table *table = sm->multicast->tables[cursor->port.node];

		if (!table || cursor->step == STEP_DONE ||
		    !model_port_present(&sm->model, cursor->port))
			continue;
		request->to = cursor->port;
		request->method = MAD_METHOD_SET;
		if (next_block(table, cursor, request))
			return true;
		cursor->step = STEP_DONE;
		if (raise_top(&sm->model, table, request))
			return true;
	}
	return false;
}

static void response(struct sm *sm, const struct sm_request *request, struct bytes data)
{
	if (request->attribute == SMP_ATTRIBUTE_SWITCH_INFO)
		model_keep_switch_info(&sm->model, request->to.node, data);
	else
		sm->multicast->tables[request->to.node]->blocks[request->context].unwritten = false;
}

/* The block stays unwritten, and a sweep finds out what became of its switch. */
static bool fail_outside_sweep(struct sm *sm, const struct sm_request *request UNUSED,
			       int status UNUSED)
{
	sm_sweep_soon(sm, SM_SWEEP_LIGHT);
	return true;
}

static bool end(struct sm *sm)
{
	sm->multicast->written = sm->multicast->planned;
	sm->sa_ops->groups_settled(sm, sm->multicast->written, true);
	return true;
}

const struct sm_stage multicast_stage = { "multicast", begin_in_sweep, next, response, .end = end };

/* The routes must be those of the cables, so changes wait for a sweep that is under way. */
static bool may_plan(const struct sm *sm)
{
	return sm->state == SM_STATE_MASTER && !sm->sweeping && sm->multicast->node_count &&
	       sm->multicast->generation == sm->model.generation;
}

static bool begin_outside_sweep(struct sm *sm)
{
	return may_plan(sm) && plan(sm);
}

static const struct sm_stage change_stage = { "multicast", begin_outside_sweep, next,
					      response,	   fail_outside_sweep,	end };

static void catch_up(struct timer *timer)
{
	struct sm_multicast *multicast = container_of(timer, struct sm_multicast, timer);
	struct sm *sm = multicast->sm;

	if (sm->state != SM_STATE_MASTER)
		sm->sa_ops->groups_settled(sm, UINT64_MAX, false);
	else if (multicast->written == multicast->changes || multicast->job.running)
		return;
	else if (may_plan(sm))
		sm_job_start(sm, &multicast->job);
	else
		timer_arm_after(sm->timers, timer, SWEEP_WAIT_NS);
}

void multicast_group_changed(struct sm *sm, uint32_t index)
{
	sm->multicast->stale[index / 64] |= UINT64_C(1) << index % 64;
	sm->multicast->changes++;
	timer_arm_after(sm->timers, &sm->multicast->timer, 0);
}

uint64_t groups_unwritten_change(const struct sm *sm)
{
	return sm->multicast->written == sm->multicast->changes ? 0 : sm->multicast->changes;
}

int multicast_create(struct sm *sm, struct error *err)
{
	struct sm_multicast *multicast = calloc(1, sizeof(*multicast));

	if (!multicast)
		return sm_out_of_memory(err);
	multicast->sm = sm;
	multicast->job = (struct sm_job){ .stage = &change_stage, .done = job_done };
	timer_init(&multicast->timer, catch_up);
	sm->multicast = multicast;
	return 0;
}

void multicast_destroy(struct sm *sm)
{
	struct sm_multicast *multicast = sm->multicast;

	if (!multicast)
		return;
	sm_job_cancel(sm, &multicast->job);
	timer_cancel(sm->timers, &multicast->timer);
	for (uint32_t node = 0; node < multicast->node_count; node++)
		free(multicast->tables[node]);
	free(multicast->tables);
	free(multicast);
}
