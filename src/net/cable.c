#include "net/cable.h"

#include "core/registry.h"
#include "datapath/explain.h"
#include "net/subnet/subnet.h"
#include "topology/topology.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_TEXT_MAX 256
#define LOG_BURST 64
#define LOG_INTERVAL_NS (250 * NS_PER_MS)

static uint32_t functions_per_adapter(const struct node *node)
{
	return node->devices[0]->identity.function.virtual_count + 1U;
}

struct cable_end cable_end_of(const struct node *node, uint8_t number)
{
	const uint32_t ports = node->devices[0]->hca->port_count;
	const uint32_t first = (number - 1U) / ports * functions_per_adapter(node);

	return (struct cable_end){ &node->devices[first], (uint8_t)((number - 1U) % ports + 1) };
}

uint8_t cable_number_of(const struct device *device, uint8_t port)
{
	const struct node *node = device->node;
	const uint32_t adapter = node_device_index(node, device) / functions_per_adapter(node);

	return (uint8_t)(adapter * device->hca->port_count + port);
}

static int find_node(const struct fabric *fabric, const char *name, struct port_name *found,
		     struct error *err)
{
	*found = (struct port_name){ 0 };
	if (fabric->subnet) {
		const int index = topology_lookup(&fabric->subnet->topology, name, err);

		if (index < 0)
			return index;
		found->place = &fabric->subnet->nodes[index];
		found->port_count = found->place->port_count;
		return 0;
	}
	found->node = fabric_find_node(fabric, name);
	if (!found->node)
		return fail(err, ENOENT,
			    "the fabric has no node \"%.100s\"; `verbfab nodes` lists them", name);
	found->port_count =
		(uint8_t)(found->node->device_count / functions_per_adapter(found->node) *
			  found->node->devices[0]->hca->port_count);
	return 0;
}

static int find_numbered(const struct fabric *fabric, const char *text, const char *colon,
			 struct port_name *found, struct error *err)
{
	char name[NAME_TEXT_MAX];

	(void)snprintf(name, sizeof(name), "%.*s", (int)(colon - text), text);

	const int status = find_node(fabric, name, found, err);

	if (status)
		return status;

	const char *digits = colon + 1;
	const unsigned long number = strtoul(digits, NULL, 10);
	const unsigned int first = found->place && found->place->kind == NODE_SWITCH ? 0 : 1;

	if (!*digits || digits[strspn(digits, "0123456789")] || number < first ||
	    number > found->port_count)
		return fail(err, EINVAL, "node \"%s\" has no port \"%.20s\"; give 1 to %u", name,
			    digits, found->port_count);
	found->has_number = true;
	found->number = (uint8_t)number;
	return 0;
}

/* GUIDs and descriptions have colons too, so the whole text is tried first. */
int fabric_find_port(const struct fabric *fabric, const char *text, struct port_name *found,
		     struct error *err)
{
	const char *colon = strrchr(text, ':');
	int status = find_node(fabric, text, found, err);

	if (status == -ENOENT && colon)
		status = find_numbered(fabric, text, colon, found, err);
	if (status && err)
		err->code = EINVAL;
	return status ? -EINVAL : 0;
}

bool cable_exists(const struct port_name *name, uint8_t number)
{
	return !name->place || name->place->ports[number].peer;
}

static void plug_roce(struct device *device, uint8_t number, bool plugged)
{
	struct port *port = hca_port(device->hca, number);

	if (plugged == (port->state == IBV_PORT_ACTIVE))
		return;
	port->state = plugged ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
	port->phys_state = plugged ? PORT_PHYS_LINK_UP : PORT_PHYS_POLLING;
	device_port_counters(device, number)->values[COUNTER_LINK_DOWNED] += !plugged;
	registry_reroute(device->registry);
	node_note_carrier(device->node);
	device_raise_event(device, plugged ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR, number);
}

static void plug_functions(const struct node *node, uint8_t number, bool plugged)
{
	const struct cable_end end = cable_end_of(node, number);

	for (uint32_t i = 0; i < functions_per_adapter(node); i++)
		plug_roce(end.functions[i], end.port, plugged);
}

static struct cable_holds *holds_of(const struct port_name *name, uint8_t number)
{
	if (!name->place) {
		const struct cable_end end = cable_end_of(name->node, number);

		return &hca_port(end.functions[0]->hca, end.port)->holds;
	}

	struct subnet_port *port = &name->place->ports[number];

	return port < port->peer ? &port->holds : &port->peer->holds;
}

/* A fast flap must not push everything else out of the log. */
static void log_change(const struct port_name *name, uint8_t number, bool plugged)
{
	struct fabric *fabric = name->place ? name->place->subnet->fabric : name->node->fabric;
	const struct device *device =
		name->place ? name->place->device : cable_end_of(name->node, number).functions[0];
	const uint64_t now_ns = clock_now_ns();

	if (fabric->link_log_until_ns > now_ns + LOG_BURST * LOG_INTERVAL_NS)
		return;
	fabric->link_log_until_ns = MAX(fabric->link_log_until_ns, now_ns) + LOG_INTERVAL_NS;
	explain(&fabric->registry->view, EXPLAIN_FAULT,
		(struct explain_subject){ .hca = device ? device->hca : NULL },
		"the link at port %u of %s went %s", number,
		name->place ? subnet_node_name(name->place) : name->node->name,
		plugged ? "up" : "down");
}

static bool lets_in(struct cable_holds holds)
{
	return !holds.by_hand && !holds.by_rules;
}

static void set_holds(const struct port_name *name, uint8_t number, struct cable_holds wanted)
{
	struct cable_holds *holds = holds_of(name, number);
	const bool plugged = lets_in(wanted);

	if (plugged != lets_in(*holds))
		log_change(name, number, plugged);
	*holds = wanted;
	if (name->place)
		subnet_port_plug(&name->place->ports[number], plugged);
	else
		plug_functions(name->node, number, plugged);
}

void cable_plug(const struct port_name *name, uint8_t number, bool plugged)
{
	set_holds(name, number, (struct cable_holds){ !plugged, holds_of(name, number)->by_rules });
}

void cable_cut(const struct port_name *name, uint8_t number, bool is_cut)
{
	struct cable_holds holds = *holds_of(name, number);

	holds.by_rules = (uint16_t)(holds.by_rules + (is_cut ? 1 : -1));
	set_holds(name, number, holds);
}
