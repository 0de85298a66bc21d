#include "service/link_control.h"

#include "net/cable.h"
#include "service/values.h"

#include <errno.h>

static const char *const phys_state_names[] = {
	[PORT_PHYS_POLLING] = "polling",
	[PORT_PHYS_DISABLED] = "disabled",
	[PORT_PHYS_LINK_UP] = "link up",
};

static json_t *describe_end(const char *node, uint8_t number, enum ibv_port_state state,
			    enum port_phys_state phys_state)
{
	return json_pack("{so si ss ss}", "node", describe_text(node), "port", number, "state",
			 describe_port_state(state), "physical_state",
			 phys_state_names[phys_state]);
}

static json_t *describe_subnet_end(const struct subnet_port *port)
{
	return describe_end(subnet_node_name(port->node), port->number, port->state,
			    port->phys_state);
}

static json_t *describe_link(const struct port_name *name, uint8_t number)
{
	if (!name->place) {
		const struct cable_end end = cable_end_of(name->node, number);
		const struct port *port = hca_port(end.functions[0]->hca, end.port);

		return describe_end(name->node->name, number, port->state, port->phys_state);
	}

	const struct subnet_port *port = &name->place->ports[number];
	json_t *link = describe_subnet_end(port);

	json_object_set_new(link, "peer", describe_subnet_end(port->peer));
	return link;
}

json_t *link_control_set(struct fabric *fabric, const json_t *request, struct error *err)
{
	const char *text = request_text(request, "port");
	struct port_name name;

	if (fabric_find_port(fabric, text ? text : "", &name, err))
		return NULL;

	json_t *links = json_array();

	for (uint32_t next = 1; next <= name.port_count; next++) {
		const uint8_t number = (uint8_t)next;

		if ((name.has_number && number != name.number) || !cable_exists(&name, number))
			continue;
		cable_plug(&name, number, json_is_true(json_object_get(request, "up")));
		json_array_append_new(links, describe_link(&name, number));
	}
	if (json_array_size(links))
		return json_pack("{so}", "links", links);
	json_decref(links);
	fail(err, EINVAL, "\"%s\" has no cable; `verbfab topo dump` shows the ports that have one",
	     text);
	return NULL;
}
