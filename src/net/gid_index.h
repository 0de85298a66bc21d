/* net/gid_index.h: finds the port that has a GID, in constant time.
 * It follows the ports' tables whenever registry_reroute has been called. */
#pragma once

#include "core/registry.h"

struct endpoint {
	struct device *device; /* NULL for none */
	uint8_t port;
};

/* Starts zeroed. */
struct gid_index {
	struct gid_slot *slots;
	uint32_t mask;
	uint32_t generation;
};

void gid_index_destroy(struct gid_index *index);
/* The port may be in any state. */
struct endpoint gid_index_find(struct gid_index *index, const struct registry *registry,
			       const union ibv_gid *gid);
