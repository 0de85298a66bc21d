#include "datapath/path.h"

static bool matches(const struct ah *ah, const struct hca *hca, uint8_t port,
		    const struct address_vector *vector)
{
	const struct ibv_ah_attr *address = &ah->path.address;
	const struct ibv_global_route *grh = &address->grh;
	const unsigned class_shift = ah->path.plane & PLANE_ROCE_V1 ? 0 : 2;

	return address->port_num == port && grh->sgid_index == vector->sgid_index &&
	       !memcmp(grh->dgid.raw, vector->dgid, sizeof(vector->dgid)) &&
	       gid_equal(&ah->path.sgid, &hca->ports[port - 1].gids[grh->sgid_index].gid) &&
	       grh->traffic_class >> class_shift == vector->traffic_class &&
	       (grh->flow_label & FLOW_LABEL_MASK) == vector->flow_label &&
	       address->sl == vector->service_level &&
	       /* The route has replaced the hop limit of any other. */
	       (!gid_is_multicast(&grh->dgid) || grh->hop_limit == vector->hop_limit);
}

static _Atomic uint32_t *hint_for(struct hca *hca, const struct address_vector *vector)
{
	const uint8_t *bytes = (const uint8_t *)vector;
	uint32_t hash = 0;

	for (size_t i = 0; i < sizeof(*vector); i++)
		hash = hash * 257 + bytes[i];
	return &hca->ah_hints[hash % ARRAY_SIZE(hca->ah_hints)];
}

struct ah *address_vector_find(struct view *view, struct hca *hca, uint8_t port,
			       const struct address_vector *vector)
{
	_Atomic uint32_t *hint = hint_for(hca, vector);
	const uint32_t first = atomic_load_explicit(hint, memory_order_relaxed);
	struct ah *destroyed = NULL;

	for (uint32_t i = 0; i <= HCA_MAX_AH; i++) {
		const uint32_t number = (first + i) % (HCA_MAX_AH + 1);
		struct ah *ah = table_find(&view->arena, &hca->ahs, number);
		const bool valid = ah && atomic_load(&ah->valid);

		if (!ah || !matches(ah, hca, port, vector))
			continue;
		if (valid) {
			if (i)
				atomic_store_explicit(hint, number, memory_order_relaxed);
			return ah;
		}
		destroyed = ah;
	}
	return destroyed;
}
