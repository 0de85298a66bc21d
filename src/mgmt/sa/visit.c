#include "mgmt/sa/visit.h"

#include "mgmt/sa/identity.h"

#define LID_COMPONENT UINT64_C(1)

enum scope {
	SCOPE_END_PORTS,
	SCOPE_SWITCHES,
	SCOPE_ALL_PORTS,
};

bool sa_may_see(const struct sa_query *query, struct port_ref port)
{
	return port.node != NO_NODE &&
	       sa_ports_meet(query->sm, query->requester, model_end_port(&query->sm->model, port));
}

bool sa_next_end_port(const struct model *model, uint32_t *lid, struct port_ref *port)
{
	*lid = MAX(*lid, model->lid_base);
	while (*lid < model->lid_limit) {
		const uint32_t tried = (*lid)++;

		*port = model_find_lid(model, tried);
		if (port->node != NO_NODE && model_lid(model, *port) == tried)
			return true;
	}
	return false;
}

static bool visit_one(struct sa_query *query, struct port_ref port, enum scope scope,
		      sa_visitor *visit)
{
	const struct model *model = &query->sm->model;

	if (!sa_may_see(query, port))
		return true;
	if (!model_is_switch(model, port.node))
		return scope == SCOPE_SWITCHES || visit(query, port);
	if (scope != SCOPE_ALL_PORTS)
		return visit(query, port);
	for (; port.port <= model->topology.nodes[port.node].port_count; port.port++)
		if (model_port_present(model, port) && !visit(query, port))
			return false;
	return true;
}

static uint16_t visit_all(struct sa_query *query, enum scope scope, sa_visitor *visit)
{
	const struct model *model = &query->sm->model;
	const uint32_t wanted = field_get32(query->record, *query->kind->layout->fields[0]);
	struct port_ref port;

	query->compared &= ~LID_COMPONENT;
	if (sa_has(query, LID_COMPONENT)) {
		visit_one(query, model_find_lid(model, wanted), scope, visit);
		return 0;
	}
	for (uint32_t lid = 1; sa_next_end_port(model, &lid, &port);)
		if (!visit_one(query, port, scope, visit))
			break;
	return 0;
}

uint16_t sa_visit_end_ports(struct sa_query *query, sa_visitor *visit)
{
	return visit_all(query, SCOPE_END_PORTS, visit);
}

uint16_t sa_visit_switches(struct sa_query *query, sa_visitor *visit)
{
	return visit_all(query, SCOPE_SWITCHES, visit);
}

uint16_t sa_visit_ports(struct sa_query *query, sa_visitor *visit)
{
	return visit_all(query, SCOPE_ALL_PORTS, visit);
}

struct writable_bytes sa_describe(const struct sa_query *query, uint8_t *record,
				  struct port_ref port, struct bytes inner)
{
	const struct sa_kind *kind = query->kind;
	const struct writable_bytes rest = { record + kind->inner_offset,
					     kind->layout->size - kind->inner_offset };

	field_set((struct writable_bytes){ record, kind->layout->size }, *kind->layout->fields[0],
		  sa_shown_lid(model_lid(&query->sm->model, port)));
	if (inner.length)
		memcpy(rest.data, inner.data, MIN(inner.length, rest.length));
	return rest;
}
