/* mgmt/cma/id_port.h: each node's port spaces: which identifiers hold a port, and which listen
 * there. */
#pragma once

#include "mgmt/cma/id.h"

/* One port of one port space of one node. */
struct cm_binding {
	const struct node *node;
	uint64_t service_id;
	struct list ids;
	struct cm_listener *listener; /* while any of them listens */
};

/* Port 0 picks a free one. */
int cm_id_bind(struct cm_id *id, const union cm_address *address);
void cm_id_unbind(struct cm_id *id);
/* `on_request` gets the binding as its owner. */
int cm_id_open_port(struct cm_id *id, cm_handler *on_request);

/* Who takes a request for `address` that came to the GID `arrival`. NULL if nobody does. */
struct cm_id *cm_binding_listener(const struct cm_binding *binding, const union cm_address *address,
				  const union ibv_gid *arrival);
