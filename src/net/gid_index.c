#include "net/gid_index.h"

#include "base/hash.h"

#include <stdlib.h>

struct gid_slot {
	union ibv_gid gid;
	struct endpoint endpoint;
};

/* Where the GID is, or would go. At least half of the slots are empty. */
static struct gid_slot *probe(const struct gid_index *index, const union ibv_gid *gid)
{
	uint64_t at = hash_add(hash_add(0, gid->global.subnet_prefix), gid->global.interface_id);

	for (;; at++) {
		struct gid_slot *slot = &index->slots[at & index->mask];

		if (!slot->endpoint.device || gid_equal(&slot->gid, gid))
			return slot;
	}
}

/* Returns how many GIDs it has. Without slots, it only counts. */
static uint32_t enter_port(struct gid_index *index, struct device *device, const struct port *port)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < port->gid_count; i++) {
		const union ibv_gid *gid = &port->gids[i].gid;

		if (!gid->global.interface_id)
			continue;

		struct gid_slot *slot = index->slots ? probe(index, gid) : NULL;

		if (slot && !slot->endpoint.device)
			*slot = (struct gid_slot){ *gid, { device, port->number } };
		count++;
	}
	return count;
}

static uint32_t enter_all(struct gid_index *index, const struct registry *registry)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < registry->device_count; i++) {
		struct device *device = registry->devices[i];

		for (uint8_t port = 0; port < device->hca->port_count; port++)
			count += enter_port(index, device, &device->hca->ports[port]);
	}
	return count;
}

RARE static bool rebuild(struct gid_index *index, const struct registry *registry)
{
	gid_index_destroy(index);

	const uint32_t size = UINT32_C(2) << log2_ceil(enter_all(index, registry));

	index->slots = calloc(size, sizeof(*index->slots));
	if (!index->slots)
		return false;
	index->mask = size - 1;
	index->generation = atomic_load(&registry->view.root->generation);
	enter_all(index, registry);
	return true;
}

/* For want of memory. To find nobody instead would be remembered as a lost route. */
RARE static struct endpoint search_all(const struct registry *registry, const union ibv_gid *gid)
{
	for (uint32_t i = 0; gid->global.interface_id && i < registry->device_count; i++) {
		struct device *device = registry->devices[i];
		const struct port *port = device->hca->ports;

		for (; port < device->hca->ports + device->hca->port_count; port++)
			for (uint32_t row = 0; row < port->gid_count; row++)
				if (gid_equal(&port->gids[row].gid, gid))
					return (struct endpoint){ device, port->number };
	}
	return (struct endpoint){ 0 };
}

struct endpoint gid_index_find(struct gid_index *index, const struct registry *registry,
			       const union ibv_gid *gid)
{
	const bool is_current =
		index->slots && index->generation == atomic_load(&registry->view.root->generation);

	return is_current || rebuild(index, registry) ? probe(index, gid)->endpoint
						      : search_all(registry, gid);
}

void gid_index_destroy(struct gid_index *index)
{
	free(index->slots);
	*index = (struct gid_index){ 0 };
}
