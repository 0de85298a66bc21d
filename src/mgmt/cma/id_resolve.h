/* mgmt/cma/id_resolve.h: what an identifier asks the network: an address, a route, or a place in a
 * multicast group. Each call starts a query, and an event brings the answer. */
#pragma once

#include "mgmt/cma/id.h"

/* `source` has family 0 to leave the choice to us. */
int cm_id_resolve_address(struct cm_id *id, const union cm_address *source,
			  const union cm_address *destination, uint32_t timeout_ms);
int cm_id_resolve_route(struct cm_id *id, uint32_t timeout_ms);
/* Takes the program's own route in place of a query. */
int cm_id_set_route(struct cm_id *id, const struct cm_path *path);

int cm_id_join(struct cm_id *id, struct cm_membership *membership, const union cm_address *group,
	       bool send_only);
void cm_id_leave(struct cm_membership *membership);
