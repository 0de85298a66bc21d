/* routing/check/links.h: numbers the switches' ports densely, and says where each leads. */
#pragma once

#include "routing/routes.h"

struct links {
	const struct topology *topology;
	const struct routes *routes;
	uint32_t count, most_ports;
	uint32_t *first; /* for each switch and one more: the number of its port 0 */
	uint32_t *peer;	 /* for each link: the switch that it leads to, or NO_NODE */
};

/* Returns 0 or -ENOMEM. Destroy it either way. */
int links_init(struct links *links, const struct topology *topology, const struct routes *routes);
void links_destroy(struct links *links);

/* A port that the switch lacks counts as port 0, which leads to no switch. */
static inline uint32_t links_find(const struct links *links, uint32_t switch_index, uint8_t port)
{
	const uint32_t first = links->first[switch_index];

	return first + port < links->first[switch_index + 1] ? first + port : first;
}

struct port_ref links_port(const struct links *links, uint32_t link);

/* A port with a LID, and the switch port that delivers to it. */
struct end_port {
	struct port_ref port;
	uint32_t lid, lid_count;
	uint32_t last_switch; /* NO_NODE for a host that is cabled to no switch */
	uint8_t last_port;    /* 0 for the switch itself */
	bool is_host;
};

/* Lists them in the topology's order. The caller frees the result; NULL if memory ran out. */
struct end_port *links_end_ports(const struct links *links, uint32_t *count);

/* The LID of the host at the other end of a host's cable, or 0. */
uint32_t links_partner_lid(const struct links *links, const struct end_port *host);
