/* routing/lids.c: gives LIDs to a topology that no subnet manager has seen. */
#include "routing/routing.h"

#include <errno.h>

struct lid_space {
	struct lid_range range;
	uint32_t base;
	uint8_t taken[LID_SPAN];	     /* from `base` on */
	uint32_t next[TOPOLOGY_MAX_LMC + 1]; /* by LMC: no lower range is free */
};

uint32_t lids_base(uint32_t first_lid)
{
	return (uint32_t)align_down(first_lid, 1U << TOPOLOGY_MAX_LMC);
}

struct lid_range lid_range(uint32_t first, uint32_t last)
{
	return (struct lid_range){ MAX(first, 1), MIN(last, lids_base(first) + LID_SPAN - 1) };
}

bool lid_range_holds(struct lid_range range, uint32_t lid, uint8_t lmc)
{
	const uint32_t count = 1U << lmc, last = lid + count - 1;

	return lid >= range.first && lid % count == 0 && last <= range.last;
}

static bool take(struct lid_space *space, uint32_t lid, uint8_t lmc)
{
	const uint32_t count = 1U << lmc;

	if (!lid_range_holds(space->range, lid, lmc) ||
	    memchr(&space->taken[lid - space->base], true, count))
		return false;
	memset(&space->taken[lid - space->base], true, count);
	return true;
}

static bool keep(struct lid_space *space, struct topology_port *port, uint8_t lmc)
{
	if (port->lmc < lmc || port->lmc > TOPOLOGY_MAX_LMC || !take(space, port->lid, port->lmc))
		port->lid = 0;
	return true;
}

static bool give(struct lid_space *space, struct topology_port *port, uint8_t lmc)
{
	for (uint32_t *next = &space->next[lmc]; !port->lid; *next += 1U << lmc) {
		if (space->base + *next > space->range.last)
			return false;
		if (take(space, space->base + *next, lmc)) {
			port->lid = space->base + *next;
			port->lmc = lmc;
		}
	}
	return true;
}

static bool visit_ports(struct topology *topology, struct lid_space *space, uint8_t lmc,
			bool (*visit)(struct lid_space *, struct topology_port *, uint8_t))
{
	for (uint32_t node = 0; node < topology->node_count; node++) {
		struct topology_port *ports = topology_port(topology, node, 0);

		if (topology->nodes[node].kind == NODE_SWITCH) {
			if (!visit(space, ports, 0))
				return false;
			continue;
		}
		for (uint32_t i = 1; i <= topology->nodes[node].port_count; i++)
			if ((ports[i].lid || ports[i].peer_node != NO_NODE) &&
			    !visit(space, &ports[i], lmc))
				return false;
	}
	return true;
}

int lids_assign(struct topology *topology, uint8_t lmc, struct error *err)
{
	return lids_assign_within(topology, lid_range(1, TOPOLOGY_MAX_LID), lmc, err);
}

int lids_assign_within(struct topology *topology, struct lid_range range, uint8_t lmc,
		       struct error *err)
{
	struct lid_space space = { .range = range, .base = lids_base(range.first) };

	if (lmc > TOPOLOGY_MAX_LMC)
		return fail(err, EINVAL, "an LMC of %u is too high; choose 0 to %u", lmc,
			    TOPOLOGY_MAX_LMC);
	visit_ports(topology, &space, lmc, keep);
	if (!visit_ports(topology, &space, lmc, give))
		return fail(err, ENOSPC,
			    "with an LMC of %u the ports need more than the %u unicast LIDs; "
			    "choose a lower LMC%s or a smaller fabric",
			    lmc, range.last - range.first + 1,
			    range.first > 1 ? ", a lower first LID" : "");
	return 0;
}
