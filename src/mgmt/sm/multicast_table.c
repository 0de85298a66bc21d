#include "mgmt/sm/multicast_table.h"

#include <errno.h>
#include <stdlib.h>

#define MASKS_PER_WORD (64 / SMP_MULTICAST_MASK_PORTS)

static int grow(struct multicast_table **table, uint32_t positions, uint32_t count)
{
	const uint32_t had = *table ? (*table)->count : 0;

	if (*table && count <= had)
		return 0;

	struct multicast_table *grown =
		realloc(*table, sizeof(*grown) + count * sizeof(struct multicast_block));

	if (!grown)
		return -ENOMEM;
	memset(&grown->blocks[had], 0, (count - had) * sizeof(struct multicast_block));
	grown->positions = positions;
	grown->count = count;
	*table = grown;
	return 0;
}

int multicast_table_set(struct multicast_table **table, uint8_t port_count, uint32_t index,
			const struct port_set *ports)
{
	static const struct port_set none;
	const uint32_t positions = port_count / (uint32_t)SMP_MULTICAST_MASK_PORTS + 1;
	const uint32_t first = index / SMP_MULTICAST_MASKS * positions;
	const bool is_used = *table && first < (*table)->count && (*table)->blocks[first].used;

	if (!is_used && memcmp(ports, &none, sizeof(none)) == 0)
		return 0;
	if (grow(table, positions, first + positions))
		return -ENOMEM;
	for (uint32_t position = 0; position < positions; position++) {
		struct multicast_block *block = &(*table)->blocks[first + position];
		uint16_t *kept = &block->masks[index % SMP_MULTICAST_MASKS];
		const uint16_t mask =
			(uint16_t)(ports->words[position / MASKS_PER_WORD] >>
				   position % MASKS_PER_WORD * SMP_MULTICAST_MASK_PORTS);

		block->unwritten |= !is_used || *kept != mask;
		block->used = true;
		*kept = mask;
	}
	return 0;
}
