#include "net/subnet/tables.h"

#include <errno.h>
#include <stdlib.h>

#define DEFAULT_SL_TO_VL UINT64_C(0x0123456701234567)

struct port_tables {
	uint64_t guids[GUID_CAPACITY]; /* the first is the topology's, and is not kept here */
	uint16_t pkeys[END_PORT_PKEYS];
	uint16_t pkey_end; /* no entry from here on is in use */
	struct arbitration_entry arbitration[ARBITRATION_PRIORITIES][ARBITRATION_CAPACITY];
	uint64_t sl_to_vl[]; /* by the port that a packet came in at */
};

/* Lanes share a link equally until a manager says otherwise. */
#define EQUAL_SHARES                                                                               \
	{                                                                                          \
		{ 0, 4 }, { 1, 4 }, { 2, 4 }, { 3, 4 }, { 4, 4 }, { 5, 4 }, { 6, 4 },              \
		{                                                                                  \
			7, 4                                                                       \
		}                                                                                  \
	}

static const struct port_tables defaults = {
	.pkeys = { PKEY_DEFAULT },
	.pkey_end = 1,
	.arbitration[ARBITRATION_LOW] = EQUAL_SHARES,
};

static const struct port_tables opa_defaults = {
	.pkeys = { PKEY_DEFAULT, PKEY_DEFAULT_LIMITED },
	.pkey_end = 2,
	.arbitration[ARBITRATION_LOW] = EQUAL_SHARES,
};

static const struct port_tables *defaults_of(const struct subnet_port *port)
{
	return subnet_is_opa(port->node->subnet) ? &opa_defaults : &defaults;
}

static const struct port_tables *tables_of(const struct subnet_port *port)
{
	return port->tables ? port->tables : defaults_of(port);
}

static size_t map_index(const struct subnet_port *out, uint8_t in_port)
{
	return out->node->kind == NODE_SWITCH ? in_port : 0;
}

static bool own_tables(struct subnet_port *port)
{
	const size_t maps = map_index(port, port->node->port_count) + 1;

	if (port->tables)
		return true;
	port->tables = malloc(sizeof(defaults) + maps * sizeof(uint64_t));
	if (!port->tables)
		return false;
	*port->tables = *defaults_of(port);
	for (size_t i = 0; i < maps; i++)
		port->tables->sl_to_vl[i] = DEFAULT_SL_TO_VL;
	return true;
}

/* `current` lies in tables_of(port). Returns 1 if that changed anything, else 0 or -ENOMEM. */
static int replace(struct subnet_port *port, const void *current, const void *wanted, size_t bytes)
{
	const ptrdiff_t offset = (const char *)current - (const char *)tables_of(port);

	if (memcmp(current, wanted, bytes) == 0)
		return 0;
	if (!own_tables(port))
		return -ENOMEM;
	memcpy((char *)port->tables + offset, wanted, bytes);
	return 1;
}

static int announce(struct subnet_port *port, int replaced)
{
	if (replaced > 0)
		subnet_port_changed(port);
	return MIN(replaced, 0);
}

static bool has_guid_block(const struct subnet_port *port, uint32_t block)
{
	return subnet_port_is_end(port) && block < GUID_CAPACITY / GUID_BLOCK;
}

uint64_t subnet_port_guid(const struct subnet_port *port, uint32_t index)
{
	if (index == 0)
		return subnet_port_facts(port)->guid;
	return index < GUID_CAPACITY ? tables_of(port)->guids[index] : 0;
}

union ibv_gid subnet_port_gid(const struct subnet_port *port, uint32_t index)
{
	uint64_t guid = subnet_port_guid(port, index);

	if (index == OPA_LID_GID_INDEX && subnet_is_opa(port->node->subnet))
		guid = port->lid ? opa_lid_guid(port->lid) : 0;
	return gid_from_guid(guid ? port->gid_prefix : 0, guid);
}

bool port_read_guids(const struct subnet_port *port, uint32_t block, uint64_t guids[GUID_BLOCK])
{
	if (!has_guid_block(port, block))
		return false;
	for (uint32_t i = 0; i < GUID_BLOCK; i++)
		guids[i] = subnet_port_guid(port, block * GUID_BLOCK + i);
	return true;
}

int port_write_guids(struct subnet_port *port, uint32_t block, const uint64_t guids[GUID_BLOCK])
{
	const size_t skipped = block == 0;

	if (!has_guid_block(port, block))
		return -EINVAL;
	return announce(port,
			replace(port, &tables_of(port)->guids[(size_t)block * GUID_BLOCK + skipped],
				guids + skipped, (GUID_BLOCK - skipped) * sizeof(*guids)));
}

static bool has_pkey_block(const struct subnet_port *port, uint32_t block)
{
	return block < (subnet_port_is_end(port) ? END_PORT_PKEYS : SWITCH_PORT_PKEYS) / PKEY_BLOCK;
}

bool port_read_pkeys(const struct subnet_port *port, uint32_t block, uint16_t pkeys[PKEY_BLOCK])
{
	if (!has_pkey_block(port, block))
		return false;
	memcpy(pkeys, &tables_of(port)->pkeys[(size_t)block * PKEY_BLOCK],
	       PKEY_BLOCK * sizeof(*pkeys));
	return true;
}

int port_write_pkeys(struct subnet_port *port, uint32_t block, const uint16_t pkeys[PKEY_BLOCK])
{
	if (!has_pkey_block(port, block))
		return -EINVAL;

	const int replaced = replace(port, &tables_of(port)->pkeys[(size_t)block * PKEY_BLOCK],
				     pkeys, PKEY_BLOCK * sizeof(*pkeys));

	if (replaced > 0) {
		struct port_tables *tables = port->tables;

		tables->pkey_end = END_PORT_PKEYS;
		while (tables->pkey_end && !tables->pkeys[tables->pkey_end - 1])
			tables->pkey_end--;
	}
	return announce(port, replaced);
}

uint32_t subnet_port_pkey_end(const struct subnet_port *port)
{
	return tables_of(port)->pkey_end;
}

uint16_t subnet_port_pkey(const struct subnet_port *port, uint32_t index)
{
	return index < END_PORT_PKEYS ? tables_of(port)->pkeys[index] : 0;
}

int subnet_port_pkey_match(const struct subnet_port *port, uint16_t pkey)
{
	return pkey_table_match(tables_of(port)->pkeys, tables_of(port)->pkey_end, pkey);
}

/* The table stands for the node beyond the port. What it sends may claim no more than it is, and
 * what it is sent must be able to match (18.2.4.2). */
bool subnet_port_admits(const struct subnet_port *port, uint16_t pkey, bool inbound)
{
	return subnet_port_pkey_match(port, inbound ? pkey ^ PKEY_FULL_MEMBER : pkey) >= 0;
}

uint64_t port_sl_to_vl(const struct subnet_port *out, uint8_t in_port)
{
	return out->tables && map_index(out, in_port) <= out->node->port_count
		       ? out->tables->sl_to_vl[map_index(out, in_port)]
		       : DEFAULT_SL_TO_VL;
}

int port_write_sl_to_vl(struct subnet_port *out, uint8_t in_port, uint64_t map)
{
	if (map_index(out, in_port) > out->node->port_count)
		return -EINVAL;
	if (map == port_sl_to_vl(out, in_port))
		return 0;
	if (!own_tables(out))
		return -ENOMEM;
	out->tables->sl_to_vl[map_index(out, in_port)] = map;
	subnet_port_changed(out);
	return 0;
}

const struct arbitration_entry *port_arbitration(const struct subnet_port *port,
						 enum arbitration_priority priority)
{
	return tables_of(port)->arbitration[priority];
}

int port_write_arbitration(struct subnet_port *port, enum arbitration_priority priority,
			   const struct arbitration_entry entries[ARBITRATION_CAPACITY])
{
	return announce(port, replace(port, port_arbitration(port, priority), entries,
				      ARBITRATION_CAPACITY * sizeof(*entries)));
}
