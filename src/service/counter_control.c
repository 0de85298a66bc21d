#include "service/counter_control.h"

#include "core/registry.h"
#include "mgmt/pma/pma.h"
#include "mgmt/sma/sma.h"
#include "net/cable.h"
#include "service/values.h"
#include "uapi/counter_names.h"

#include <ctype.h>
#include <errno.h>

/* But for case, dashes and underscores. */
static bool names_match(const char *typed, const char *name)
{
	for (;; typed++, name++) {
		typed += strspn(typed, "-_");
		name += strspn(name, "_");
		if (tolower((unsigned char)*typed) != tolower((unsigned char)*name))
			return false;
		if (!*name)
			return true;
	}
}

static int find_counter(const char *typed, enum port_counter *found, struct error *err)
{
	for (*found = 0; *found < PORT_COUNTERS; (*found)++)
		if (names_match(typed, port_counter_name(*found)))
			return 0;
	for (uint32_t i = 0; i < standard_counters.count; i++) {
		*found = standard_counters.counters[i].index;
		if (names_match(typed, standard_counters.counters[i].name))
			return 0;
	}
	return fail(
		err, EINVAL,
		"a port has no counter \"%.100s\"; give a name that `perfquery -x` prints, such as "
		"PortXmitWait, or one from sysfs, such as symbol_error",
		typed);
}

static void report_rise(struct subnet_port *port, enum port_counter counter, uint64_t rise)
{
	if (counter == COUNTER_LINK_INTEGRITY_ERRORS)
		sma_port_errors(port, TRAP_LINK_INTEGRITY, rise);
	else if (counter == COUNTER_BUFFER_OVERRUNS)
		sma_port_errors(port, TRAP_BUFFER_OVERRUN, rise);
}

static struct port_counters *roce_counters(const struct port_name *name)
{
	const struct cable_end end = cable_end_of(name->node, name->number);

	return device_port_counters(end.functions[0], end.port);
}

static json_t *set_counter(const struct port_name *name, enum port_counter counter,
			   json_int_t value)
{
	struct subnet_port *port = name->place ? &name->place->ports[name->number] : NULL;
	struct port_counters *counters = port ? subnet_port_counters(port) : roce_counters(name);
	const uint64_t unit = port_counter_unit(counter);
	const uint64_t previous = counters->values[counter] / unit;

	counters->values[counter] = (uint64_t)value * unit;
	if (port && (uint64_t)value > previous)
		report_rise(port, counter, (uint64_t)value - previous);
	return json_pack("{so si ss sI sI}", "node",
			 describe_text(port ? subnet_node_name(port->node) : name->node->name),
			 "port", name->number, "counter", port_counter_name(counter), "value",
			 value, "previous", (json_int_t)previous);
}

json_t *counter_control_set(struct fabric *fabric, const json_t *request, struct error *err)
{
	const char *port = request_text(request, "port");
	const char *typed = request_text(request, "counter");
	const json_int_t value = json_integer_value(json_object_get(request, "value"));
	enum port_counter counter;
	struct port_name name;

	if (!port || !typed || value < 0 || value > COUNTER_VALUE_MAX) {
		fail(err, EPROTO,
		     "the request needs a port, a counter and a value that it can hold");
		return NULL;
	}
	if (find_counter(typed, &counter, err) || fabric_find_port(fabric, port, &name, err))
		return NULL;
	if (!name.has_number && name.port_count > 1) {
		fail(err, EINVAL, "\"%.100s\" has %u ports; choose one, as in \"%.100s:1\"", port,
		     name.port_count, port);
		return NULL;
	}
	if (!name.has_number)
		name.number = 1;
	/* Earlier traffic must not be added to the new value. */
	registry_update_counters(fabric->registry);
	return set_counter(&name, counter, value);
}
