/* net/subnet/devices.c: a node's device, whose ports mirror the subnet's for programs. */
#include "net/fabric.h"
#include "net/subnet/link_state.h"
#include "net/subnet/port_tables.h"

#include <stdlib.h>

static bool mirror_gids(struct port *mirror, const struct subnet_port *port)
{
	bool changed = false;

	for (uint32_t index = 0; index < GUID_CAPACITY; index++) {
		const union ibv_gid gid = subnet_port_gid(port, index);

		changed |= !gid_equal(&mirror->gids[index].gid, &gid);
		mirror->gids[index] = (struct gid_entry){ gid, IBV_GID_TYPE_IB, 0 };
	}
	return changed;
}

static bool mirror_pkeys(struct port *mirror, const struct subnet_port *port)
{
	bool changed = false;

	for (uint32_t index = 0; index < END_PORT_PKEYS; index++) {
		changed |= mirror->pkeys[index] != subnet_port_pkey(port, index);
		mirror->pkeys[index] = subnet_port_pkey(port, index);
	}
	return changed;
}

/* Returns the events that are due, as 1 << enum ibv_event_type. */
static uint32_t mirror_port(struct port *mirror, const struct subnet_port *port)
{
	const bool is_active = port->state == IBV_PORT_ACTIVE;
	uint32_t events = 0;

	if (is_active != (mirror->state == IBV_PORT_ACTIVE))
		events |= 1U << (is_active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	if (mirror->lid != port->lid || mirror->lmc != port->lmc)
		events |= 1U << IBV_EVENT_LID_CHANGE;
	if (mirror->sm_lid != port->sm_lid || mirror->sm_sl != port->sm_sl)
		events |= 1U << IBV_EVENT_SM_CHANGE;
	if (mirror_gids(mirror, port))
		events |= 1U << IBV_EVENT_GID_CHANGE;
	if (mirror_pkeys(mirror, port))
		events |= 1U << IBV_EVENT_PKEY_CHANGE;
	mirror->lid = port->lid;
	mirror->lmc = port->lmc;
	mirror->sm_lid = port->sm_lid;
	mirror->sm_sl = port->sm_sl;
	mirror->subnet_timeout = port->subnet_timeout;
	mirror->active_width = (uint8_t)link_width_of(port->lanes);
	mirror->active_speed = (uint16_t)(1U << port->speed);
	mirror->active_mtu = subnet_port_verbs_mtu(port);
	mirror->cap_flags = port->capabilities;
	mirror->phys_state = port->phys_state;
	mirror->state = port->state;
	return events;
}

static struct device *device_of(const struct subnet_port *port)
{
	return subnet_port_is_end(port) ? port->node->device : NULL;
}

void subnet_port_changed(struct subnet_port *port)
{
	struct device *device = device_of(port);
	const uint8_t number = subnet_device_port(port);

	subnet_reroute(port->node->subnet);
	if (!device)
		return;

	uint32_t due = mirror_port(hca_port(device->hca, number), port);

	if (due & (1U << IBV_EVENT_PORT_ACTIVE | 1U << IBV_EVENT_PORT_ERR))
		node_note_carrier(device->node);
	for (; due; due &= due - 1)
		device_raise_event(device, (enum ibv_event_type)__builtin_ctz(due), number);
}

void subnet_port_ask_reregister(struct subnet_port *port)
{
	if (device_of(port))
		device_raise_event(device_of(port), IBV_EVENT_CLIENT_REREGISTER,
				   subnet_device_port(port));
}

struct subnet_port *subnet_port_of(const struct device *device, uint8_t number)
{
	struct subnet_node *place = device->node ? device->node->place : NULL;

	if (!place || place->device != device || !hca_port(device->hca, number))
		return NULL;
	return &place->ports[place->kind == NODE_SWITCH ? 0 : number];
}

static void start_mirror(struct device *device, uint8_t number)
{
	struct subnet_port *port = subnet_port_of(device, number);
	struct port *mirror = hca_port(device->hca, number);

	mirror->link_layer = IBV_LINK_LAYER_INFINIBAND;
	mirror->is_opa = subnet_is_opa(port->node->subnet);
	mirror->opa_header = (uint8_t)port->node->subnet->opa.header;
	mirror->max_mtu = machine_mtu(&device->node->fabric->options.machine);
	mirror->guid = subnet_port_guid(port, 0);
	mirror->gid_count = GUID_CAPACITY;
	mirror->pkey_count = END_PORT_PKEYS;
	mirror_port(mirror, port);
	if (port->counters)
		*device_port_counters(device, number) = *port->counters;
	free(port->counters);
	port->counters = NULL;
}

const char *subnet_node_name(const struct subnet_node *node)
{
	const struct topology_node *facts = subnet_node_facts(node);

	return facts->name ? facts->name : facts->description;
}

struct device *subnet_node_device(struct subnet_node *node)
{
	if (node->device)
		return node->device;

	const struct topology_node *facts = subnet_node_facts(node);
	const struct machine *machine = &node->subnet->fabric->options.machine;
	struct device_identity identity = {
		.limits = machine->limits,
		.kind = ADAPTER_RXE,
		.guid = facts->guid,
		.system_guid = facts->system_guid,
		.vendor_id = facts->vendor_id,
		.part_id = facts->device_id,
		.port_count = node->kind == NODE_SWITCH ? 1 : node->port_count,
	};

	machine_name_device(machine, 0, identity.name);

	struct node *host = node_create(node->subnet->fabric, subnet_node_name(node),
					node->host_number, &identity);

	if (!host)
		return NULL;
	host->place = node;
	node->device = host->devices[0];
	for (uint32_t number = 1; number <= identity.port_count; number++)
		start_mirror(node->device, (uint8_t)number);
	return node->device;
}
