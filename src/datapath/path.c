#include "datapath/path.h"

#include "proto/ib/packet.h"

static bool matches(const struct ah *ah, const struct hca *hca, uint8_t port,
		    const struct address_vector *vector)
{
	/* A GID's index may have passed to another address. */
	return ah->path.address.port_num == port && !memcmp(&ah->vector, vector, sizeof(*vector)) &&
	       (!vector->is_global ||
		gid_equal(&ah->path.sgid, &hca->ports[port - 1].gids[vector->sgid_index].gid));
}

_Atomic uint32_t *address_vector_bucket(struct view *view, const struct hca *hca,
					const struct address_vector *vector)
{
	_Atomic uint32_t *buckets = arena_at(&view->arena, hca->vector_buckets);
	uint32_t words[sizeof(*vector) / sizeof(uint32_t)];
	uint64_t hash = 0;

	memcpy(words, vector, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		hash = hash_add(hash, words[i]);
	return &buckets[hash % VECTOR_BUCKETS];
}

struct ah *address_vector_find(struct view *view, struct hca *hca, uint8_t port,
			       const struct address_vector *vector)
{
	uint32_t number = hca->vector_buckets
				  ? atomic_load_explicit(address_vector_bucket(view, hca, vector),
							 memory_order_acquire)
				  : 0;

	for (struct ah *ah; number && (ah = table_find(&view->arena, &hca->ahs, number));
	     number = ah->next < number ? ah->next : 0)
		if (matches(ah, hca, port, vector))
			return ah;
	return view->steps ? view->steps->learn_vector(view, hca, port, vector) : NULL;
}

struct hca *frame_direct_target(struct view *view, struct hca *from,
				const struct network_header *network)
{
	const struct port *port = from->ports;
	const int source = port_gid_find_in(port, &network->sgid, network->plane);
	struct address_vector vector = { .sgid_index = (uint8_t)source, .is_global = true };

	if (source < 0 || port->traits.counts_at_switches)
		return NULL;
	memcpy(vector.dgid, network->dgid.raw, sizeof(vector.dgid));

	struct ah *ah = address_vector_find(view, from, port->number, &vector);
	const struct route route = ah ? path_route(view, from, &ah->path) : (struct route){ 0 };

	return route.verdict == VERDICT_DIRECT && route.port == 1 ? view_hca(view, route.device)
								  : NULL;
}
