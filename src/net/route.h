/* net/route.h: works out where what a port sends along a path arrives, and by which path. */
#pragma once

#include "core/registry.h"
#include "datapath/path.h"
#include "net/fabric.h"

static inline bool endpoint_takes(struct endpoint at, const union ibv_gid *gid, uint16_t plane)
{
	return port_gid_find_in(hca_port(at.device->hca, at.port), gid, plane) >= 0;
}

/* The active port that has this GID. */
static inline struct endpoint fabric_locate(struct fabric *fabric, const union ibv_gid *gid)
{
	const struct endpoint found = gid_index_find(&fabric->gids, fabric->registry, gid);

	return found.device && hca_port(found.device->hca, found.port)->state == IBV_PORT_ACTIVE
		       ? found
		       : (struct endpoint){ 0 };
}

/* Serves registry_hooks.resolve_gid. */
int fabric_resolve_gid(const struct device *from, const union ibv_gid *sgid,
		       const union ibv_gid *dgid, uint8_t *hop_limit);

/* The route's generation is left to the caller. With VERDICT_PACKET, its port is 0 unless the
 * destination is one local port. */
struct route fabric_route(struct fabric *fabric, const struct device *from,
			  const struct path *path);
/* For a path whose route is direct. NULL on RoCE. */
struct trail *fabric_lay_trail(const struct device *from, const struct path *path);

/* Says in words where a queue pair's packets end. */

void fabric_report_route(const struct device *from, const struct qp *qp,
			 struct route_report *report);
