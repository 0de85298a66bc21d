/* mgmt/sm/forwarding.c: keeps the routes up with the model, and the linear forwarding tables with
 * the routes. */
#include "mgmt/sm/internal.h"
#include "proto/mad/smp.h"
#include "routing/routing.h"

#include <errno.h>
#include <stdlib.h>

#define SWITCH_LIFE_TIME 18 /* 4.096 us << this */

static_assert(ROUTE_BLOCK_LIDS == SMP_LINEAR_ENTRIES, "a block of routes is one attribute");

static uint32_t row_blocks(const struct routes *routes)
{
	return routes->lid_count / ROUTE_BLOCK_LIDS;
}

static uint8_t *unwritten_row(const struct model *model, uint32_t row)
{
	return model->unwritten + (size_t)row * row_blocks(&model->routes);
}

/* The rows and blocks may be about to move, so whoever is behind is written in full. */
static void refill_unfinished(struct model *model)
{
	for (uint32_t row = 0; row < model->routes.switch_count; row++)
		if (memchr(unwritten_row(model, row), true, row_blocks(&model->routes)))
			model->nodes[model->routes.node_of_switch[row]].flags |= MODEL_TO_FILL;
}

/* Without `changes`, everything has changed. Blocks beyond `before` have never been written. */
static void mark_changes(struct model *model, const struct route_changes *changes,
			 const struct routes *before)
{
	const struct routes *routes = &model->routes;
	const bool has_moved = !changes || routes->first_lid != before->first_lid;

	for (uint32_t row = 0; row < routes->switch_count; row++)
		for (uint32_t block = 0; block < row_blocks(routes); block++)
			unwritten_row(model, row)[block] = has_moved ||
							   block >= row_blocks(before) ||
							   route_block_changed(changes, row, block);
}

static void forget_routes(struct sm *sm)
{
	routing_destroy(&sm->routing);
	sm->routing = (struct routing){ 0 };
	sm->model.routes = sm->routing.routes;
	free(sm->model.unwritten);
	sm->model.unwritten = NULL;
}

static int route(struct sm *sm, struct error *err)
{
	struct model *model = &sm->model;
	const struct routes before = model->routes;
	const bool repairs = sm->routing.engine;
	struct route_changes changes;

	refill_unfinished(model);

	const int status = repairs ? routing_repair(&sm->routing, &model->topology, &changes, err)
				   : routing_init(&sm->routing, &model->topology,
						  engine_find(sm->options.engine, NULL), err);

	if (status)
		return status;
	model->routes = sm->routing.routes;
	free(model->unwritten);
	model->unwritten =
		malloc((size_t)model->routes.switch_count * row_blocks(&model->routes) + 1);
	if (model->unwritten)
		mark_changes(model, repairs ? &changes : NULL, &before);
	if (repairs)
		route_changes_destroy(&changes);
	return model->unwritten ? 0 : sm_out_of_memory(err);
}

static bool update_routes(struct sm *sm)
{
	struct model *model = &sm->model;
	struct error err;

	if (sm->sweeping == SM_SWEEP_ANEW)
		forget_routes(sm);
	if ((!sm->routing.engine || sm->routed_generation != model->generation) &&
	    route(sm, &err)) {
		forget_routes(sm);
		sm_trouble(sm, err.code, "%s", err.text);
	}
	sm->routed_generation = model->generation;
	for (uint32_t row = 0; row < model->routes.switch_count; row++) {
		uint16_t *flags = &model->nodes[model->routes.node_of_switch[row]].flags;

		if (*flags & MODEL_TO_FILL)
			memset(unwritten_row(model, row), true, row_blocks(&model->routes));
		*flags &= (uint16_t)~MODEL_TO_FILL;
	}
	return true;
}

static bool has_routes(struct sm *sm)
{
	return sm->routing.engine;
}

const struct sm_stage routing_stage = { .name = "routing",
					.begin = update_routes,
					.end = has_routes };

static bool next_block(struct model *model, uint32_t top, struct sm_cursor *cursor,
		       struct sm_request *request)
{
	const struct routes *routes = &model->routes;
	const uint32_t row = routes->switch_of_node[cursor->port.node];
	const uint32_t first = routes->first_lid / ROUTE_BLOCK_LIDS;
	const uint8_t *unwritten = unwritten_row(model, row);

	while (cursor->block < row_blocks(routes) && !unwritten[cursor->block])
		cursor->block++;
	if (cursor->block == row_blocks(routes) || first + cursor->block > top / ROUTE_BLOCK_LIDS)
		return false;
	request->attribute = SMP_ATTRIBUTE_LINEAR_FORWARDING;
	request->modifier = first + cursor->block;
	request->context = (size_t)row * row_blocks(routes) + cursor->block;
	memcpy(request->data, routes->ports + request->context * ROUTE_BLOCK_LIDS,
	       ROUTE_BLOCK_LIDS);
	cursor->block++;
	return true;
}

/* The top comes first, since some switches take no block above it. */
static bool next_of_switch(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	struct model *model = &sm->model;
	const uint32_t node = cursor->port.node;
	const struct sm_dialect *dialect = sm->options.dialect;
	const uint32_t capacity = model_switch_field(model, node, *dialect->linear_cap);
	const uint32_t top = MIN(model->lid_limit, capacity) - 1;

	if (!capacity || !model->lid_limit)
		return false;
	request->to = cursor->port;
	request->method = MAD_METHOD_SET;
	if (cursor->step++)
		return next_block(model, top, cursor, request);
	if (capacity < model->lid_limit)
		sm_trouble(sm, ENOSPC,
			   "switch \"%s\" has room for %u LIDs, but %u are in use; lower --lmc",
			   model->topology.nodes[node].description, capacity, model->lid_limit);
	if (model_switch_field(model, node, *dialect->linear_top) == top)
		return next_block(model, top, cursor, request);
	field_set(model_rewrite_switch_info(model, request), *dialect->linear_top, top);
	field_set(sm_request_data(request), SWITCH_INFO_LIFE_TIME, SWITCH_LIFE_TIME);
	return true;
}

static bool next_write(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	const struct model *model = &sm->model;

	for (uint32_t node = cursor->port.node; node < model->topology.node_count; node++) {
		if (model_is_switch(model, node) && model->nodes[node].flags & MODEL_PRESENT &&
		    next_of_switch(sm, cursor, request))
			return true;
		*cursor = (struct sm_cursor){ .port.node = node + 1 };
	}
	return false;
}

static void written(struct sm *sm, const struct sm_request *request, struct bytes data)
{
	if (request->attribute == SMP_ATTRIBUTE_SWITCH_INFO)
		model_keep_switch_info(&sm->model, request->to.node, data);
	else
		sm->model.unwritten[request->context] = false;
}

const struct sm_stage linear_tables_stage = { .name = "forwarding tables",
					      .next = next_write,
					      .response = written };

int forwarding_create(struct sm *sm, struct error *err)
{
	return engine_find(sm->options.engine, err) ? 0 : -EINVAL;
}

void forwarding_destroy(struct sm *sm)
{
	forget_routes(sm);
}
