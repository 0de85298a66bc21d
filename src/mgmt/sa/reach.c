#include "mgmt/sa/reach.h"

#include "mgmt/sm/policy.h"
#include "proto/mad/sa.h"

#define ALL_SLS 0xffff
#define SPEED_BIT_XDR 0x10

uint32_t sa_extended_speed(const struct model *model, struct port_ref port)
{
	const struct bytes info = model_port_info(model, port);
	const struct bytes able = model_port_info(model, model_end_port(model, port));

	if (!(field_get(able, PORT_INFO_CAPABILITIES) & PORT_CAP_EXTENDED_SPEEDS))
		return 0;
	if (field_get(able, PORT_INFO_CAPABILITIES2) & PORT_CAP2_EXTENDED_SPEEDS2 &&
	    field_get(info, PORT_INFO_SPEED_EXT2_ACTIVE))
		return SPEED_BIT_XDR;
	return field_get32(info, PORT_INFO_SPEED_EXT_ACTIVE);
}

/* The entry for the highest bit that is set, or else the first. */
static uint32_t by_bit(const uint32_t *entries, size_t count, uint32_t bits)
{
	return entries[MIN(log2_floor(bits | 1), count - 1)];
}

uint32_t sa_port_mbps(const struct model *model, struct port_ref port)
{
	static const uint32_t base_mbps[] = { 2500, 5000, 10000 };
	static const uint32_t extended_mbps[] = { 14000, 25000, 50000, 100000, 200000 };
	const struct bytes info = model_port_info(model, port);
	const uint32_t extended = sa_extended_speed(model, port);
	const uint32_t lane_mbps =
		extended ? by_bit(extended_mbps, ARRAY_SIZE(extended_mbps), extended)
			 : by_bit(base_mbps, ARRAY_SIZE(base_mbps),
				  field_get32(info, PORT_INFO_SPEED_ACTIVE));

	return lane_mbps * (link_widest(field_get8(info, PORT_INFO_WIDTH_ACTIVE)) ?: 1U);
}

uint32_t sa_routed_switch(const struct sm *sm, uint32_t node)
{
	const struct routes *routes = &sm->model.routes;

	/* Discovery may have added nodes since the routes were made. */
	if (!routes->switch_count || node > routes->node_of_switch[routes->switch_count - 1])
		return NO_NODE;
	return routes->switch_of_node[node];
}

static void pass_port(const struct model *model, struct port_ref port, struct sa_reach *reach)
{
	const uint8_t mtu = field_get8(model_port_info(model, port), PORT_INFO_MTU_CAP);
	const uint32_t mbps = sa_port_mbps(model, port);

	reach->mtu = MIN(reach->mtu, mtu);
	reach->mbps = MIN(reach->mbps, mbps);
}

static void leave_port(const struct sm *sm, struct port_ref port, struct sa_reach *reach)
{
	const uint8_t mtu = field_get8(model_port_info(&sm->model, port), PORT_INFO_NEIGHBOR_MTU);
	uint8_t lanes[SMP_DATA_SIZE];

	if (mtu)
		reach->mtu = MIN(reach->mtu, mtu);
	if (!policy_sl_to_vl(sm, port, (struct writable_bytes){ lanes, sizeof(lanes) }))
		return;
	for (uint32_t sl = 0; sl < SMP_SERVICE_LEVELS; sl++)
		if (field_get((struct bytes){ lanes, sizeof(lanes) }, smp_entry(sl, 4)) ==
		    MANAGEMENT_VL)
			reach->sls &= (uint16_t) ~(1U << sl);
}

/* Where a switch sends the LID, or ROUTE_NONE. */
static uint8_t way_out(const struct sm *sm, uint32_t node, uint32_t lid)
{
	const uint32_t index = sa_routed_switch(sm, node);
	const uint8_t port =
		index == NO_NODE ? ROUTE_NONE : routes_port(&sm->model.routes, index, lid);

	return port <= sm->model.topology.nodes[node].port_count ? port : ROUTE_NONE;
}

bool sa_follow(const struct sm *sm, struct port_ref from, uint32_t lid, struct sa_reach *reach)
{
	const struct model *model = &sm->model;
	const struct port_ref target = model_find_lid(model, lid);
	struct port_ref at = from;

	*reach = (struct sa_reach){ sm->options.largest_mtu, UINT32_MAX, ALL_SLS };
	for (uint32_t hops = 0; hops <= model->routes.switch_count + 1; hops++) {
		pass_port(model, at, reach);
		if (model_is_switch(model, at.node)) {
			at.port = at.node == target.node ? 0 : way_out(sm, at.node, lid);
			if (at.port == ROUTE_NONE)
				return false;
			pass_port(model, at, reach);
		}
		if (at.node == target.node && at.port == target.port) {
			reach->mbps = sa_rate_mbps(sa_rate_code(reach->mbps));
			return true;
		}
		if (hops && !model_is_switch(model, at.node))
			return false;
		leave_port(sm, at, reach);
		at = model_peer(model, at);
		if (at.node == NO_NODE)
			return false;
	}
	return false;
}
