/* core/address.h: checks address vectors, and keeps address handles. */
#pragma once

#include "core/qp.h"
#include "core/resource.h"

/* Returns 0, -EINVAL, -ENODATA for an empty source GID, or -ENETUNREACH for an empty peer's. */
int address_check(struct device *device, const struct ibv_ah_attr *address);
/* Checks a program's address. On RoCE it also finds the peer, as Linux does, and gives the address
 * the hop limit of the route. That may fail with -ETIMEDOUT or -ENETUNREACH. */
int address_resolve(struct device *device, struct ibv_ah_attr *address);
/* The address must have passed its check. */
void path_set(struct device *device, struct path *path, const struct ibv_ah_attr *address);

struct ah_record {
	struct resource resource;
	struct ah *ah;
	struct trail *trail; /* may be NULL */
};

int ah_create(struct resource *pd, const struct ibv_ah_attr *address, struct resource **created);
void ah_release(struct resource *resource);
/* The service's step for address_vector_find. Its record belongs to no context. */
struct ah *ah_learn_vector(struct view *view, struct hca *hca, uint8_t port,
			   const struct address_vector *vector);
