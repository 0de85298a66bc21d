#include "net/cable.h"

#include "datapath/explain.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_TEXT_MAX 256
#define LOG_BURST 64
#define LOG_INTERVAL_NS (250 * NS_PER_MS)

uint32_t node_functions(const struct node *node)
{
	return node->devices[0]->identity.function.virtual_count + 1U;
}

struct device *const *device_functions(const struct device *device)
{
	return &device->node->devices[node_device_index(device->node, device) -
				      device->identity.function.number];
}

struct cable_end cable_end_of(const struct port_name *name, uint8_t number)
{
	const struct node *node = name->node;
	const uint32_t ports = node->devices[0]->hca->port_count;
	const uint32_t index = (name->device ? cable_number_of(name->device, number) : number) - 1U;
	const uint32_t first = index / ports * node_functions(node);

	return (struct cable_end){ &node->devices[first], (uint8_t)(index % ports + 1) };
}

uint8_t cable_number_of(const struct device *device, uint8_t port)
{
	const struct node *node = device->node;
	const uint32_t physical =
		node_device_index(node, device) - device->identity.function.number;

	for (uint32_t i = 0; i < physical; i += node_functions(node))
		port += node->devices[i]->hca->port_count;
	return port;
}

struct port_name port_name_of(const struct device *device)
{
	return (struct port_name){ .fabric = device->node->fabric,
				   .place = device->place,
				   .node = device->node,
				   .device = device };
}

/* Copies what comes before the last of the separators, and returns what follows it, or NULL. */
static const char *split_last(const char *text, const char *separators, char head[NAME_TEXT_MAX])
{
	size_t length = strlen(text);

	while (length && !strchr(separators, text[length - 1]))
		length--;
	if (!length)
		return NULL;
	(void)snprintf(head, NAME_TEXT_MAX, "%.*s", (int)length - 1, text);
	return text + length;
}

/* A device's name begins with a letter, so a colon may stand before it too, as in a:rxe1:1. */
static const char *split_device(const char *text, char node[NAME_TEXT_MAX])
{
	return split_last(text, "/:", node);
}

static const char *split_port(const char *text, char rest[NAME_TEXT_MAX])
{
	const char *digits = split_last(text, ":", rest);

	return digits && !digits[strspn(digits, "0123456789")] ? digits : NULL;
}

/* Without a topology, a node is missing because no run has added it. */
static int find_ports(const char *name, struct port_name *found, struct error *err)
{
	const int status = fabric_operations(found->fabric)->find_ports(name, found, err);

	if (status != -ENOENT || found->fabric->options.topology[0])
		return status;
	return fail(err, ENOENT, "the fabric has no node \"%.100s\"; `verbfab nodes` lists them",
		    name);
}

/* GUIDs and descriptions have colons and slashes too, so the whole text is always tried first. */
static int find_device(const char *text, struct port_name *found, struct error *err)
{
	const struct link_operations *operations = fabric_operations(found->fabric);
	char node[NAME_TEXT_MAX];
	const char *device = split_device(text, node);
	int status = find_ports(text, found, err);

	if (status != -ENOENT || !device)
		return status;
	status = find_ports(node, found, err);
	if (status || operations->find_device(device, found))
		return status;
	return fail(err, ENODEV,
		    "node \"%s\" has no port \"%.20s\", and no device of that name; `verbfab "
		    "nodes` lists its devices",
		    node, device);
}

static int find_numbered(const char *name, const char *digits, struct port_name *found,
			 struct error *err)
{
	const unsigned long number = strtoul(digits, NULL, 10);
	const int status = find_device(name, found, err);

	if (status)
		return status;
	if (!*digits || number < found->first_port || number > found->port_count)
		return fail(err, ENODEV, "node \"%s\" has no port \"%.20s\"; give 1 to %u", name,
			    digits, found->port_count);
	found->has_number = true;
	found->number = (uint8_t)number;
	return 0;
}

int fabric_find_port(struct fabric *fabric, const char *text, struct port_name *found,
		     struct error *err)
{
	char name[NAME_TEXT_MAX];
	const char *digits = split_port(text, name);

	*found = (struct port_name){ .fabric = fabric };

	int status = find_device(text, found, err);

	if (digits && (status == -ENOENT || status == -ENODEV))
		status = find_numbered(name, digits, found, err);
	if (status) {
		*found = (struct port_name){ .fabric = fabric };
		if (err)
			err->code = EINVAL;
	}
	return status;
}

static bool device_is_called(const struct device *device, const char *text)
{
	const struct link_operations *operations = fabric_operations(device->node->fabric);
	char node[NAME_TEXT_MAX];
	const char *name = split_device(text, node);

	return (operations->device_is_called && operations->device_is_called(device, text)) ||
	       (name && operations->device_has_name(device, name) &&
		node_is_called(device->node, node));
}

bool flow_end_is_called(struct flow_end end, const char *text)
{
	char rest[NAME_TEXT_MAX];

	if (end.node && node_is_called(end.node, text))
		return true;
	if (!end.device)
		return false;
	if (device_is_called(end.device, text))
		return true;

	const char *digits = split_port(text, rest);
	unsigned long port = digits ? strtoul(digits, NULL, 10) : 0;

	if (port && node_is_called(end.device->node, rest))
		port -= cable_number_of(end.device, 0);
	else if (!port || !device_is_called(end.device, rest))
		return false;
	return end.port ? port == end.port : port >= 1 && port <= end.device->hca->port_count;
}

static struct cable cable_at(const struct port_name *name, uint8_t number)
{
	return fabric_operations(name->fabric)->cable_at(name, number);
}

struct subnet_port *port_name_cable_end(const struct port_name *name, uint32_t number)
{
	struct subnet_port *port = subnet_port_named(name, (uint8_t)number);

	return port->peer && (!name->has_number || number == name->number) ? port : NULL;
}

bool cable_exists(const struct port_name *name, uint8_t number)
{
	return cable_at(name, number).holds;
}

/* A fast flap must not push everything else out of the log. */
static void log_change(struct fabric *fabric, struct cable cable, bool plugged)
{
	const uint64_t now_ns = fabric_timers(fabric)->now_ns;

	if (fabric->link_log_until_ns > now_ns + LOG_BURST * LOG_INTERVAL_NS)
		return;
	fabric->link_log_until_ns = MAX(fabric->link_log_until_ns, now_ns) + LOG_INTERVAL_NS;
	explain(&fabric->registry->view, EXPLAIN_FAULT,
		(struct explain_subject){ .hca = cable.device ? cable.device->hca : NULL },
		"the link at port %u of %s went %s", cable.port, cable.node_name,
		plugged ? "up" : "down");
}

static bool lets_in(struct cable_holds holds)
{
	return !holds.by_hand && !holds.by_rules;
}

static void set_holds(const struct port_name *name, uint8_t number, struct cable_holds wanted)
{
	const struct cable cable = cable_at(name, number);
	const bool plugged = lets_in(wanted);

	if (plugged != lets_in(*cable.holds))
		log_change(name->fabric, cable, plugged);
	*cable.holds = wanted;
	fabric_operations(name->fabric)->plug(name, number, plugged);
}

void cable_plug(const struct port_name *name, uint8_t number, bool plugged)
{
	set_holds(name, number,
		  (struct cable_holds){ !plugged, cable_at(name, number).holds->by_rules });
}

void cable_cut(const struct port_name *name, uint8_t number, bool is_cut)
{
	struct cable_holds holds = *cable_at(name, number).holds;

	holds.by_rules = (uint16_t)(holds.by_rules + (is_cut ? 1 : -1));
	set_holds(name, number, holds);
}
