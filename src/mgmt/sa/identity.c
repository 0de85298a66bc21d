#include "mgmt/sa/identity.h"

#include "proto/ib/packet.h"

static const struct field GID_PREFIX = { "prefix", 0, 64, FIELD_HEX };
static const struct field GID_GUID = { "guid", 64, 64, FIELD_HEX };

void sa_write_gid(const struct sm *sm, struct port_ref port, struct writable_bytes gid)
{
	field_set(gid, GID_PREFIX, sm->options.prefix);
	field_set(gid, GID_GUID, model_port_facts(&sm->model, port)->guid);
}

void sa_write_lid_gid(const struct sm *sm, uint32_t lid, struct writable_bytes gid)
{
	field_set(gid, GID_PREFIX, sm->options.prefix);
	field_set(gid, GID_GUID, opa_lid_guid(lid));
}

uint32_t sa_lid_of_gid(const struct sm *sm, struct bytes gid)
{
	union ibv_gid whole;

	memcpy(&whole, gid.data, sizeof(whole));
	return sm->options.is_opa ? opa_gid_lid(&whole) : 0;
}

uint16_t sa_shown_lid(uint32_t lid)
{
	return lid < LID_MULTICAST_FIRST ? (uint16_t)lid : 0;
}

struct port_ref sa_port_of_gid(const struct sm *sm, struct bytes gid)
{
	const uint64_t prefix = field_get(gid, GID_PREFIX);
	const uint32_t lid = sa_lid_of_gid(sm, gid);

	if (prefix != sm->options.prefix && prefix != SM_DEFAULT_PREFIX)
		return (struct port_ref){ .node = NO_NODE };
	return lid ? model_find_lid(&sm->model, lid)
		   : model_find_port_guid(&sm->model, field_get(gid, GID_GUID));
}

bool bytes_are_zero(struct bytes bytes)
{
	for (size_t at = 0; at < bytes.length; at++)
		if (bytes.data[at])
			return false;
	return true;
}
