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

struct cable_end cable_end_of(const struct node *node, uint8_t number)
{
	const uint32_t ports = node->devices[0]->hca->port_count;
	const uint32_t first = (number - 1U) / ports * node_functions(node);

	return (struct cable_end){ &node->devices[first], (uint8_t)((number - 1U) % ports + 1) };
}

uint8_t cable_number_of(const struct device *device, uint8_t port)
{
	const struct node *node = device->node;
	const uint32_t adapter = node_device_index(node, device) / node_functions(node);

	return (uint8_t)(adapter * device->hca->port_count + port);
}

static int find_numbered(const char *text, const char *colon, struct port_name *found,
			 struct error *err)
{
	char name[NAME_TEXT_MAX];

	(void)snprintf(name, sizeof(name), "%.*s", (int)(colon - text), text);

	const int status = fabric_operations(found->fabric)->find_ports(name, found, err);

	if (status)
		return status;

	const char *digits = colon + 1;
	const unsigned long number = strtoul(digits, NULL, 10);

	if (!*digits || digits[strspn(digits, "0123456789")] || number < found->first_port ||
	    number > found->port_count)
		return fail(err, EINVAL, "node \"%s\" has no port \"%.20s\"; give 1 to %u", name,
			    digits, found->port_count);
	found->has_number = true;
	found->number = (uint8_t)number;
	return 0;
}

/* GUIDs and descriptions have colons too, so the whole text is tried first. */
int fabric_find_port(struct fabric *fabric, const char *text, struct port_name *found,
		     struct error *err)
{
	const char *colon = strrchr(text, ':');

	*found = (struct port_name){ .fabric = fabric };

	int status = fabric_operations(fabric)->find_ports(text, found, err);

	if (status == -ENOENT && colon)
		status = find_numbered(text, colon, found, err);
	if (status && err)
		err->code = EINVAL;
	return status ? -EINVAL : 0;
}

static struct cable cable_at(const struct port_name *name, uint8_t number)
{
	return fabric_operations(name->fabric)->cable_at(name, number);
}

bool cable_exists(const struct port_name *name, uint8_t number)
{
	return cable_at(name, number).holds;
}

/* A fast flap must not push everything else out of the log. */
static void log_change(struct fabric *fabric, struct cable cable, uint8_t number, bool plugged)
{
	const uint64_t now_ns = fabric_timers(fabric)->now_ns;

	if (fabric->link_log_until_ns > now_ns + LOG_BURST * LOG_INTERVAL_NS)
		return;
	fabric->link_log_until_ns = MAX(fabric->link_log_until_ns, now_ns) + LOG_INTERVAL_NS;
	explain(&fabric->registry->view, EXPLAIN_FAULT,
		(struct explain_subject){ .hca = cable.device ? cable.device->hca : NULL },
		"the link at port %u of %s went %s", number, cable.node_name,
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
		log_change(name->fabric, cable, number, plugged);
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
