#include "net/subnet/tables.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#define LIFE_TIME_AT_START 16 /* 4.096 us << this */
#define LID_MASK_BLOCKS (LINEAR_CAPACITY / (LID_MASK_BLOCK_BYTES * CHAR_BIT))
#define RANDOM_BLOCK_BYTES (RANDOM_BLOCK * sizeof(struct random_entry))
#define MULTICAST_BLOCK_BYTES (MULTICAST_BLOCK * sizeof(uint16_t))

/* `length` must be more than the table has. */
static bool table_resize(struct growing_table *table, size_t length)
{
	uint8_t *bytes = realloc(table->bytes, length);

	if (!bytes)
		return false;
	memset(bytes + table->length, 0, length - table->length);
	*table = (struct growing_table){ bytes, (uint32_t)length };
	return true;
}

/* Modest steps, since thousands of switches each keep what is left over. */
static bool table_reserve(struct growing_table *table, size_t length)
{
	return length <= table->length ||
	       table_resize(table, MAX(length, table->length + table->length / 4));
}

static uint8_t table_byte(const struct growing_table *table, size_t offset)
{
	return offset < table->length ? table->bytes[offset] : 0;
}

static void table_read(const struct growing_table *table, size_t block, void *out, size_t bytes)
{
	if ((block + 1) * bytes <= table->length)
		memcpy(out, table->bytes + block * bytes, bytes);
	else
		memset(out, 0, bytes);
}

static int table_write(struct subnet_node *node, struct growing_table *table, size_t block,
		       const void *in, size_t bytes)
{
	if (!table_reserve(table, (block + 1) * bytes))
		return -ENOMEM;
	memcpy(table->bytes + block * bytes, in, bytes);
	switch_changed(node);
	return 0;
}

void switch_tables_init(struct switch_tables *tables)
{
	*tables = (struct switch_tables){
		.default_port = NO_PORT,
		.default_multicast_primary_port = NO_PORT,
		.default_multicast_other_port = NO_PORT,
		.adaptive_routing = true,
		.life_time = LIFE_TIME_AT_START,
	};
}

void switch_tables_release(struct switch_tables *tables)
{
	free(tables->linear.bytes);
	free(tables->random.bytes);
	free(tables->random_by_lid.bytes);
	free(tables->multicast.bytes);
	free(tables->groups.bytes);
	free(tables->lid_mask.bytes);
	free(tables->port_sets.bytes);
	free(tables->lid_sets.bytes);
}

void switch_changed(struct subnet_node *node)
{
	subnet_reroute(node->subnet);
}

/* The linear table holds each port inverted, so that an entry never written is NO_PORT. */
static void invert_ports(uint8_t to[LINEAR_BLOCK], const uint8_t from[LINEAR_BLOCK])
{
	for (size_t i = 0; i < LINEAR_BLOCK; i++)
		to[i] = (uint8_t)~from[i];
}

static bool has_linear_block(const struct subnet_node *node, uint32_t block)
{
	const uint32_t capacity = node->subnet->traits.multicast_first_lid;

	return node->subnet->forwarding == FORWARDING_LINEAR && block < capacity / LINEAR_BLOCK;
}

/* A block before the first wraps round, to a place far past the end. */
static uint32_t linear_place(const struct switch_tables *tables, uint32_t block)
{
	return block - tables->linear_first_block;
}

bool switch_read_linear(const struct subnet_node *node, uint32_t block, uint8_t ports[LINEAR_BLOCK])
{
	if (!has_linear_block(node, block))
		return false;
	table_read(&node->tables->linear, linear_place(node->tables, block), ports, LINEAR_BLOCK);
	invert_ports(ports, ports);
	return true;
}

/* Lets the table start no later than `block`. It reaches back in steps that grow with it. */
static bool linear_reach_back(struct switch_tables *tables, uint32_t block)
{
	const uint32_t length = tables->linear.length, first = tables->linear_first_block;

	if (!length)
		tables->linear_first_block = block;
	if (!length || block >= first)
		return true;

	const uint32_t blocks = MAX(first - block, MIN(first, length / LINEAR_BLOCK / 4));
	const size_t shift = (size_t)blocks * LINEAR_BLOCK;

	if (!table_resize(&tables->linear, length + shift))
		return false;
	memmove(tables->linear.bytes + shift, tables->linear.bytes, length);
	memset(tables->linear.bytes, 0, shift);
	tables->linear_first_block = first - blocks;
	return true;
}

int switch_write_linear(struct subnet_node *node, uint32_t block, const uint8_t ports[LINEAR_BLOCK])
{
	struct switch_tables *tables = node->tables;
	const size_t blocks_in_use =
		MIN(tables->linear_top, LINEAR_CAPACITY - 1) / LINEAR_BLOCK + 1;
	uint8_t inverted[LINEAR_BLOCK], present[LINEAR_BLOCK];

	if (!switch_read_linear(node, block, present))
		return -EINVAL;
	if (memcmp(present, ports, LINEAR_BLOCK) == 0)
		return 0;
	if (subnet_has_wide_lids(node->subnet)
		    ? !linear_reach_back(tables, block)
		    : !table_reserve(&tables->linear, blocks_in_use * LINEAR_BLOCK))
		return -ENOMEM;
	invert_ports(inverted, ports);
	return table_write(node, &tables->linear, linear_place(tables, block), inverted,
			   LINEAR_BLOCK);
}

static bool has_random_block(const struct subnet_node *node, uint32_t block)
{
	return node->subnet->forwarding == FORWARDING_RANDOM &&
	       block < RANDOM_CAPACITY / RANDOM_BLOCK;
}

bool switch_read_random(const struct subnet_node *node, uint32_t block,
			struct random_entry entries[RANDOM_BLOCK])
{
	if (!has_random_block(node, block))
		return false;
	table_read(&node->tables->random, block, entries, RANDOM_BLOCK_BYTES);
	return true;
}

static uint32_t random_entry_end(const struct random_entry *entry)
{
	return (entry->lid | ((1U << entry->lmc) - 1)) + 1;
}

int switch_write_random(struct subnet_node *node, uint32_t block,
			const struct random_entry entries[RANDOM_BLOCK])
{
	struct switch_tables *tables = node->tables;

	if (!has_random_block(node, block))
		return -EINVAL;
	/* The index gets its room here, so that a look-up cannot fail. */
	for (size_t i = 0; i < RANDOM_BLOCK; i++)
		if (entries[i].valid &&
		    !table_reserve(&tables->random_by_lid,
				   random_entry_end(&entries[i]) * sizeof(uint16_t)))
			return -ENOMEM;
	tables->random_by_lid_is_stale = true;
	return table_write(node, &tables->random, block, entries, RANDOM_BLOCK_BYTES);
}

/* The index holds one more than each LID's port. Where entries overlap, the first one holds. */
RARE static void index_random_table(struct switch_tables *tables)
{
	const struct random_entry *entries = (const void *)tables->random.bytes;
	uint16_t *ports = (void *)tables->random_by_lid.bytes;

	memset(ports, 0, tables->random_by_lid.length);
	for (size_t i = tables->random.length / sizeof(*entries); i--;) {
		const struct random_entry *entry = &entries[i];
		const uint32_t end = random_entry_end(entry);

		for (uint32_t lid = end - (1U << entry->lmc); entry->valid && lid < end; lid++)
			ports[lid] = entry->port + 1;
	}
	tables->random_by_lid_is_stale = false;
}

static uint8_t random_port(struct switch_tables *tables, uint32_t lid)
{
	uint16_t found;

	if (tables->random_by_lid_is_stale && tables->random_by_lid.length)
		index_random_table(tables);
	table_read(&tables->random_by_lid, lid, &found, sizeof(found));
	return found ? (uint8_t)(found - 1) : tables->default_port;
}

uint8_t switch_unicast_port(const struct subnet_node *node, uint32_t lid)
{
	const uint32_t place = lid - node->tables->linear_first_block * LINEAR_BLOCK;

	if (!lid || !subnet_lid_is_unicast(node->subnet, lid))
		return NO_PORT;
	if (node->subnet->forwarding == FORWARDING_RANDOM)
		return random_port(node->tables, lid);
	return lid <= node->tables->linear_top ? (uint8_t)~table_byte(&node->tables->linear, place)
					       : NO_PORT;
}

static uint32_t mask_positions(const struct subnet_node *node)
{
	return node->port_count / PORTS_PER_MASK + 1U;
}

static bool has_multicast_block(const struct subnet_node *node, uint32_t block, uint32_t position)
{
	return block <= (MULTICAST_CAPACITY - 1) / MULTICAST_BLOCK &&
	       position < mask_positions(node);
}

bool switch_read_multicast(const struct subnet_node *node, uint32_t block, uint32_t position,
			   uint16_t masks[MULTICAST_BLOCK])
{
	if (!has_multicast_block(node, block, position))
		return false;
	table_read(&node->tables->multicast, block * mask_positions(node) + position, masks,
		   MULTICAST_BLOCK_BYTES);
	return true;
}

int switch_write_multicast(struct subnet_node *node, uint32_t block, uint32_t position,
			   const uint16_t masks[MULTICAST_BLOCK])
{
	uint16_t kept[MULTICAST_BLOCK];

	if (!has_multicast_block(node, block, position))
		return -EINVAL;

	const uint32_t ports =
		MIN(node->port_count + 1U - position * PORTS_PER_MASK, PORTS_PER_MASK);

	for (size_t i = 0; i < MULTICAST_BLOCK; i++)
		kept[i] = (uint16_t)(masks[i] & ((1U << ports) - 1));
	return table_write(node, &node->tables->multicast, block * mask_positions(node) + position,
			   kept, MULTICAST_BLOCK_BYTES);
}

uint16_t switch_multicast_mask(const struct subnet_node *node, uint32_t lid, uint32_t position)
{
	const uint32_t top = node->tables->multicast_top;
	const uint32_t group = subnet_has_wide_lids(node->subnet) ? lid_narrow(lid) : lid;
	const uint32_t entry = group - LID_MULTICAST_FIRST;
	uint16_t masks[MULTICAST_BLOCK];

	if (!lid_is_multicast(group) || (top && group > top) ||
	    !switch_read_multicast(node, entry / MULTICAST_BLOCK, position, masks))
		return 0;
	return masks[entry % MULTICAST_BLOCK];
}

bool switch_read_port_groups(const struct subnet_node *node, uint32_t block,
			     uint8_t groups[PORT_GROUP_BLOCK])
{
	if (block > node->port_count / PORT_GROUP_BLOCK)
		return false;
	table_read(&node->tables->groups, block, groups, PORT_GROUP_BLOCK);
	return true;
}

int switch_write_port_groups(struct subnet_node *node, uint32_t block,
			     const uint8_t groups[PORT_GROUP_BLOCK])
{
	if (block > node->port_count / PORT_GROUP_BLOCK)
		return -EINVAL;
	return table_write(node, &node->tables->groups, block, groups, PORT_GROUP_BLOCK);
}

static uint8_t port_group(const struct subnet_node *node, uint8_t port)
{
	return port ? table_byte(&node->tables->groups, port) : 0;
}

bool switch_read_lid_mask(const struct subnet_node *node, uint32_t block,
			  uint8_t bits[LID_MASK_BLOCK_BYTES])
{
	if (block >= LID_MASK_BLOCKS)
		return false;
	table_read(&node->tables->lid_mask, block, bits, LID_MASK_BLOCK_BYTES);
	return true;
}

int switch_write_lid_mask(struct subnet_node *node, uint32_t block,
			  const uint8_t bits[LID_MASK_BLOCK_BYTES])
{
	if (block >= LID_MASK_BLOCKS)
		return -EINVAL;
	return table_write(node, &node->tables->lid_mask, block, bits, LID_MASK_BLOCK_BYTES);
}

static uint32_t set_positions(const struct subnet_node *node)
{
	return (node->port_count - 1U) / PORTS_PER_SET_MASK + 1;
}

static bool has_set_block(const struct subnet_node *node, uint32_t block, uint32_t position)
{
	return block <= PORT_SETS / PORT_SET_BLOCK && position < set_positions(node);
}

bool switch_read_port_sets(const struct subnet_node *node, uint32_t block, uint32_t position,
			   uint64_t masks[PORT_SET_BLOCK])
{
	if (!has_set_block(node, block, position))
		return false;
	table_read(&node->tables->port_sets, block * set_positions(node) + position, masks,
		   PORT_SET_BLOCK * sizeof(*masks));
	return true;
}

int switch_write_port_sets(struct subnet_node *node, uint32_t block, uint32_t position,
			   const uint64_t masks[PORT_SET_BLOCK])
{
	if (!has_set_block(node, block, position))
		return -EINVAL;
	return table_write(node, &node->tables->port_sets, block * set_positions(node) + position,
			   masks, PORT_SET_BLOCK * sizeof(*masks));
}

bool switch_read_lid_sets(const struct subnet_node *node, uint32_t block,
			  uint8_t sets[LINEAR_BLOCK])
{
	if (block >= LINEAR_CAPACITY / LINEAR_BLOCK)
		return false;
	table_read(&node->tables->lid_sets, block, sets, LINEAR_BLOCK);
	invert_ports(sets, sets);
	return true;
}

int switch_write_lid_sets(struct subnet_node *node, uint32_t block,
			  const uint8_t sets[LINEAR_BLOCK])
{
	uint8_t inverted[LINEAR_BLOCK];

	if (block >= LINEAR_CAPACITY / LINEAR_BLOCK)
		return -EINVAL;
	invert_ports(inverted, sets);
	return table_write(node, &node->tables->lid_sets, block, inverted, LINEAR_BLOCK);
}

static uint8_t lid_set(const struct subnet_node *node, uint32_t lid)
{
	return (uint8_t)~table_byte(&node->tables->lid_sets, lid);
}

bool switch_port_is_alternative(const struct subnet_node *node, uint32_t lid, uint8_t routed,
				uint8_t port)
{
	const uint8_t set = lid_set(node, lid);
	const uint32_t bit = port - 1U;
	uint64_t masks[PORT_SET_BLOCK];

	if (set == NO_PORT_SET)
		return port_group(node, routed) &&
		       port_group(node, routed) == port_group(node, port);
	return switch_read_port_sets(node, set / PORT_SET_BLOCK, bit / PORTS_PER_SET_MASK, masks) &&
	       masks[set % PORT_SET_BLOCK] >> bit % PORTS_PER_SET_MASK & 1;
}

bool switch_lid_is_adaptive(const struct subnet_node *node, uint32_t lid)
{
	return node->tables->adaptive_routing &&
	       (lid_set(node, lid) != NO_PORT_SET ||
		table_byte(&node->tables->lid_mask, lid / CHAR_BIT) & 0x80 >> lid % CHAR_BIT);
}
