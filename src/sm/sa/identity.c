#include "sm/sa/identity.h"

static const struct field GID_PREFIX = { "prefix", 0, 64, FIELD_HEX };
static const struct field GID_GUID = { "guid", 64, 64, FIELD_HEX };

void sa_write_gid(const struct sm *sm, struct port_ref port, struct writable_bytes gid)
{
	field_set(gid, GID_PREFIX, sm->options.prefix);
	field_set(gid, GID_GUID, topology_port(&sm->model.topology, port.node, port.port)->guid);
}

struct port_ref sa_port_of_gid(const struct sm *sm, struct bytes gid)
{
	const uint64_t prefix = field_get(gid, GID_PREFIX);

	if (prefix != sm->options.prefix && prefix != SM_DEFAULT_PREFIX)
		return (struct port_ref){ .node = NO_NODE };
	return model_find_port_guid(&sm->model, field_get(gid, GID_GUID));
}

bool bytes_are_zero(struct bytes bytes)
{
	for (size_t at = 0; at < bytes.length; at++)
		if (bytes.data[at])
			return false;
	return true;
}
