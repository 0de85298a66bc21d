#include "mgmt/sm/lids.h"

#include "mgmt/sm/dialect.h"

#include <errno.h>

/* Where a port's LID comes from. Each source serves all ports before the next is tried. */
enum source {
	SOURCE_PORT,
	SOURCE_OWNER,
	SOURCE_LOWEST_FREE,
	SOURCES,
};

static struct lid_range range_of(const struct sm *sm)
{
	return lid_range(sm->options.first_lid, sm->options.last_lid);
}

static bool is_free(const struct sm *sm, uint32_t lid, uint8_t lmc)
{
	const uint32_t count = 1U << lmc;

	if (!lid_range_holds(range_of(sm), lid, lmc))
		return false;
	for (uint32_t each = lid; each < MIN(lid + count, sm->model.lid_limit); each++)
		if (model_lid_holder(&sm->model, each).node != NO_NODE)
			return false;
	return true;
}

/* `*next` is where the last search for that many LIDs ended. Returns 0 if none are left. */
static uint32_t lowest_free(const struct sm *sm, uint8_t lmc, uint32_t *next)
{
	const struct lid_range range = range_of(sm);

	*next = MAX(*next, range.first);
	while (*next <= range.last && !is_free(sm, *next, lmc))
		++*next;
	return *next <= range.last ? *next : 0;
}

static uint32_t preferred(const struct sm *sm, struct port_ref port)
{
	const struct sm_options *options = &sm->options;

	return options->preferred_lid
		       ? options->preferred_lid(options->owner,
						sm->model.topology.nodes[port.node].guid, port.port)
		       : 0;
}

/* Returns how many ports are still without. */
static uint32_t assign_from(struct sm *sm, enum source source)
{
	struct model *model = &sm->model;
	uint32_t next[2] = { 0 }, without = 0;

	for (struct port_ref port = { 0 }; model_seek_port(model, &port); port.port++) {
		if (!model_is_end_port(model, port) || model_lid(model, port))
			continue;

		const uint8_t lmc = port.port ? sm->options.lmc : 0;
		uint32_t lid = sm_dialect(sm)->held_lid(sm, port);

		if (source == SOURCE_OWNER)
			lid = preferred(sm, port);
		else if (source == SOURCE_LOWEST_FREE)
			lid = lowest_free(sm, lmc, &next[lmc != 0]);
		if (is_free(sm, lid, lmc))
			model_give_lids(model, port, lid, lmc);
		else
			without++;
	}
	return without;
}

static bool assign(struct sm *sm)
{
	uint32_t without = 1;

	/* Another master may have given out others meanwhile. */
	if (sm->sweeping == SM_SWEEP_ANEW)
		model_forget_lids(&sm->model);
	for (enum source source = 0; without && source < SOURCES; source++)
		without = assign_from(sm, source);
	if (without)
		sm_trouble(sm, ENOSPC, "no LIDs are left for %u ports; lower --lmc", without);
	return false;
}

const struct sm_stage lids_stage = { .name = "LIDs", .begin = assign };
