#include "topology/file/port_guids.h"

#include "base/hash.h"

#include <inttypes.h>
#include <stdlib.h>

/* A hash table of ports by GUID. Port 0 of node 0 cannot mark a free slot, so nodes count from 1.
 */
struct owners {
	struct port_ref *slots;
	uint64_t mask;
};

/* Enters the port, unless its GUID has an owner. Returns that one's node, or NO_NODE. */
static uint32_t enter(const struct topology *topology, struct owners *owners, uint32_t node,
		      uint32_t number)
{
	const uint64_t guid = topology_port(topology, node, number)->guid;

	for (uint64_t at = hash_add(0, guid);; at++) {
		struct port_ref *slot = &owners->slots[at & owners->mask];

		if (slot->node == 0) {
			*slot = (struct port_ref){ node + 1, (uint8_t)number };
			return NO_NODE;
		}
		if (topology_port(topology, slot->node - 1, slot->port)->guid == guid)
			return slot->node - 1;
	}
}

static bool is_given(const struct reader *reader, uint32_t index, uint32_t number)
{
	const struct topology_node *node = &reader->topology->nodes[index];

	return node->kind == NODE_SWITCH ? number == 0
					 : reader->has_given_guid[node->first_port + number];
}

static int enter_given(struct reader *reader, struct owners *owners, uint32_t node)
{
	const struct topology *topology = reader->topology;

	for (uint32_t number = 0; number <= topology->nodes[node].port_count; number++) {
		const uint32_t other = is_given(reader, node, number)
					       ? enter(topology, owners, node, number)
					       : NO_NODE;

		if (other != NO_NODE)
			return reader_fail(reader, reader->node_places[node],
					   "duplicate GUID 0x%016" PRIx64
					   " on port %u of \"%s\": a "
					   "port of \"%s\" on line %u has it too; "
					   "give each port its own GUID",
					   topology_port(topology, node, number)->guid, number,
					   topology->nodes[node].name, topology->nodes[other].name,
					   reader->node_places[other].line);
	}
	return 0;
}

static void enter_others(struct reader *reader, struct owners *owners, uint32_t node)
{
	const struct topology *topology = reader->topology;

	if (topology->nodes[node].kind == NODE_SWITCH)
		return;
	for (uint32_t number = 1; number <= topology->nodes[node].port_count; number++) {
		uint64_t *guid = &topology_port(topology, node, number)->guid;

		if (is_given(reader, node, number))
			continue;
		while (!*guid || enter(topology, owners, node, number) != NO_NODE)
			*guid = hash_add(*guid, topology->nodes[node].guid) | LOCAL_GUID_BIT;
	}
}

int port_guids_settle(struct reader *reader)
{
	const struct topology *topology = reader->topology;
	uint64_t count = 0;
	int result = 0;

	for (uint32_t node = 0; node < topology->node_count; node++)
		count += topology->nodes[node].kind == NODE_SWITCH
				 ? 1
				 : topology->nodes[node].port_count;

	const uint64_t slots = UINT64_C(2) << log2_ceil(count);
	struct owners owners = { calloc(slots, sizeof(*owners.slots)), slots - 1 };

	if (!owners.slots)
		return reader_fail_memory(reader);
	for (uint32_t node = 0; result == 0 && node < topology->node_count; node++)
		result = enter_given(reader, &owners, node);
	for (uint32_t node = 0; result == 0 && node < topology->node_count; node++)
		enter_others(reader, &owners, node);
	free(owners.slots);
	return result;
}
