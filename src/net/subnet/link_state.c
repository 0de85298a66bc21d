#include "net/subnet/link_state.h"

#include "net/subnet/switch_tables.h"

/* Two lanes came with HDR, so an older port has them only if that is how it runs. */
uint8_t subnet_port_widths_supported(const struct subnet_port *port)
{
	const struct topology_port *facts = subnet_port_facts(port);
	unsigned int supported = link_width_of(facts->lanes);

	for (size_t bit = 0; bit < ARRAY_SIZE(LINK_WIDTH_LANES); bit++)
		if (LINK_WIDTH_LANES[bit] < facts->lanes &&
		    (1U << bit != LINK_WIDTH_2X || facts->speed >= SPEED_HDR))
			supported |= 1U << bit;
	return (uint8_t)supported;
}

uint16_t subnet_port_speeds_supported(const struct subnet_port *port)
{
	return (uint16_t)((2U << subnet_port_facts(port)->speed) - 1);
}

/* False if the two ends have no width or no speed in common. */
static bool negotiate(struct subnet_port *port, struct subnet_port *peer)
{
	const unsigned int speeds = port->speeds_enabled & peer->speeds_enabled;
	const uint8_t lanes = link_widest(port->widths_enabled & peer->widths_enabled);

	if (!speeds || !lanes)
		return false;
	port->lanes = peer->lanes = lanes;
	port->speed = peer->speed = log2_floor(speeds);
	return true;
}

static void set_states(struct subnet_port *port, enum ibv_port_state state,
		       enum port_phys_state phys_state)
{
	port->state = (uint8_t)state;
	port->phys_state = (uint8_t)phys_state;
}

void subnet_port_power_on(struct subnet_port *port)
{
	const struct topology_port *facts = subnet_port_facts(port);

	port->lanes = facts->lanes;
	port->speed = facts->speed;
	port->widths_enabled = subnet_port_widths_supported(port);
	port->speeds_enabled = subnet_port_speeds_supported(port);
	/* A base port 0 has no link state for a manager to move. */
	if (port->number == 0 && !subnet_node_facts(port->node)->enhanced_port0)
		set_states(port, IBV_PORT_ACTIVE, PORT_PHYS_LINK_UP);
	else if (port->number == 0 || port->peer)
		set_states(port, IBV_PORT_INIT, PORT_PHYS_LINK_UP);
	else
		set_states(port, IBV_PORT_DOWN, PORT_PHYS_POLLING);
}

/* Tells everyone that a link went down or came up. */
static void announce(struct subnet_port *port)
{
	struct subnet_port *const ends[] = { port, port->peer };
	const struct subnet *subnet = port->node->subnet;

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		if (ends[i]->node->tables)
			ends[i]->node->tables->port_state_change = true;
		subnet_port_changed(ends[i]);
	}
	for (size_t i = 0; subnet->link_changed && i < ARRAY_SIZE(ends); i++)
		subnet->link_changed(ends[i]);
}

/* Leaves the port in `phys_state`, and the far end of a link that was up polling. */
static void take_down(struct subnet_port *port, enum port_phys_state phys_state)
{
	const bool was_up = port->phys_state == PORT_PHYS_LINK_UP;

	set_states(port, IBV_PORT_DOWN, phys_state);
	if (!was_up) {
		subnet_port_changed(port);
		return;
	}
	set_states(port->peer, IBV_PORT_DOWN, PORT_PHYS_POLLING);
	subnet_port_counters(port)->values[COUNTER_LINK_DOWNED]++;
	subnet_port_counters(port->peer)->values[COUNTER_LINK_DOWNED]++;
	announce(port);
}

static void try_training(struct subnet_port *port)
{
	struct subnet_port *peer = port->peer;

	if (!peer || port->unplugged || port->phys_state != PORT_PHYS_POLLING ||
	    peer->phys_state != PORT_PHYS_POLLING || !negotiate(port, peer))
		return;
	set_states(port, IBV_PORT_INIT, PORT_PHYS_LINK_UP);
	set_states(peer, IBV_PORT_INIT, PORT_PHYS_LINK_UP);
	announce(port);
}

bool subnet_port_may_enter(const struct subnet_port *port, enum ibv_port_state state)
{
	return state == IBV_PORT_DOWN ||
	       (state == IBV_PORT_ARMED && port->state == IBV_PORT_INIT) ||
	       (state == IBV_PORT_ACTIVE && port->state == IBV_PORT_ARMED);
}

void subnet_port_enter(struct subnet_port *port, enum ibv_port_state state)
{
	if (state != IBV_PORT_DOWN) {
		port->state = (uint8_t)state;
		subnet_port_changed(port);
	} else if (port->phys_state != PORT_PHYS_DISABLED) {
		subnet_port_train(port);
	}
}

void subnet_port_disable(struct subnet_port *port)
{
	if (port->number)
		take_down(port, PORT_PHYS_DISABLED);
}

void subnet_port_train(struct subnet_port *port)
{
	if (port->number == 0) {
		subnet_port_power_on(port);
		subnet_port_changed(port);
		return;
	}
	take_down(port, PORT_PHYS_POLLING);
	try_training(port);
}

void subnet_port_plug(struct subnet_port *port, bool plugged)
{
	if (!port->peer)
		return;
	port->unplugged = port->peer->unplugged = !plugged;
	if (plugged)
		try_training(port);
	else if (port->phys_state == PORT_PHYS_LINK_UP)
		take_down(port, PORT_PHYS_POLLING);
}
