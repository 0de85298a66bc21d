#include "fabric/subnet/trail.h"

#include <stdlib.h>

struct crossing {
	struct subnet_port *in, *out;
};

struct subnet_trail {
	struct trail trail;
	uint32_t count;
	struct crossing crossings[];
};

static void count(const struct trail *trail, struct traffic traffic)
{
	const struct subnet_trail *own = container_of(trail, struct subnet_trail, trail);

	for (uint32_t i = 0; i < own->count; i++) {
		const struct crossing crossing = own->crossings[i];

		/* Port 0 is an end, and so counts for itself. */
		if (crossing.in->number)
			port_count_received(subnet_port_counters(crossing.in), traffic, UNICAST);
		if (crossing.out->number)
			port_count_sent(subnet_port_counters(crossing.out), traffic, UNICAST);
	}
}

static void keep_crossing(void *context, const struct hop *hop)
{
	struct subnet_trail *own = context;

	if (hop->in && hop->out)
		own->crossings[own->count++] = (struct crossing){ hop->in, hop->out };
}

struct trail *subnet_lay_trail(struct subnet_port *source, const struct forward_header *header)
{
	const size_t links = forward_walk(source, header, NULL, NULL).links;
	struct subnet_trail *own =
		links ? malloc(sizeof(*own) + (links + 1) * sizeof(*own->crossings)) : NULL;

	if (!own)
		return NULL;
	own->trail.count = count;
	own->count = 0;
	forward_walk(source, header, keep_crossing, own);
	return &own->trail;
}
