#include "datapath/port.h"

#include <errno.h>

union ibv_gid gid_from_guid(uint64_t prefix, uint64_t guid)
{
	return (union ibv_gid){ .global = { htobe64(prefix), htobe64(guid) } };
}

union ibv_gid gid_from_ipv4(struct in_addr address)
{
	return gid_from_guid(0, UINT64_C(0xffff) << 32 | ntohl(address.s_addr));
}

int port_gid_update(struct port *port, uint32_t index, const struct gid_entry *entry)
{
	if (index >= port->gid_count || !entry->gid.global.interface_id)
		return -EINVAL;
	port->gids[index] = *entry;
	return 0;
}

int port_gid_query(const struct port *port, uint32_t index, struct gid_entry *entry)
{
	if (index >= port->gid_count)
		return -EINVAL;
	*entry = port->gids[index];
	return entry->gid.global.interface_id ? 0 : -ENODATA;
}

int port_gid_clear(struct port *port, uint32_t index)
{
	if (index >= port->gid_count)
		return -EINVAL;
	port->gids[index] = (struct gid_entry){ 0 };
	return 0;
}

int port_gid_find_in(const struct port *port, const union ibv_gid *gid, uint16_t plane)
{
	for (int index = 0; gid->global.interface_id && index < port->gid_count; index++)
		if (gid_equal(&port->gids[index].gid, gid) &&
		    gid_plane(&port->gids[index]) == plane)
			return index;
	return -ENOENT;
}

int port_gid_find(const struct port *port, const union ibv_gid *gid)
{
	int found = -ENOENT;

	for (int index = 0; gid->global.interface_id && index < port->gid_count; index++) {
		if (!gid_equal(&port->gids[index].gid, gid))
			continue;
		if (port->gids[index].type != IBV_GID_TYPE_ROCE_V1)
			return index;
		found = index;
	}
	return found;
}

int pkey_table_match(const uint16_t *table, uint16_t count, uint16_t pkey)
{
	int limited = -ENOENT;

	for (int index = 0; index < count; index++) {
		if (!pkeys_match(table[index], pkey))
			continue;
		if (table[index] & PKEY_FULL_MEMBER)
			return index;
		limited = index;
	}
	return limited;
}

int port_pkey_match(const struct port *port, uint16_t pkey)
{
	return pkey_table_match(port->pkeys, port->pkey_count, pkey);
}
