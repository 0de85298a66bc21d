#include "net/subnet/trail.h"

#include "net/subnet/lane_counts.h"

#include <stdlib.h>

/* Of one link. */
struct crossing {
	struct subnet_port *out;
	uint8_t vl;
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
		struct subnet_port *out = own->crossings[i].out;

		/* End ports count their totals for themselves. */
		if (!subnet_port_is_end(out))
			port_count_sent(subnet_port_counters(out), traffic, UNICAST);
		if (!subnet_port_is_end(out->peer))
			port_count_received(subnet_port_counters(out->peer), traffic, UNICAST);
		lane_count_link(out, own->crossings[i].vl, traffic);
	}
}

static void keep_crossing(void *context, const struct hop *hop)
{
	struct subnet_trail *own = context;

	if (!hop->drop && hop->out && hop->out->number)
		own->crossings[own->count++] = (struct crossing){ hop->out, hop->vl };
}

struct trail *subnet_lay_trail(struct subnet_port *source, const struct forward_header *header)
{
	const size_t links = forward_walk(source, header, NULL, NULL).links;
	struct subnet_trail *own =
		links ? malloc(sizeof(*own) + links * sizeof(*own->crossings)) : NULL;

	if (!own)
		return NULL;
	own->trail.count = count;
	own->count = 0;
	forward_walk(source, header, keep_crossing, own);
	return &own->trail;
}
