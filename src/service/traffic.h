/* service/traffic.h: a snapshot of what nodes, ports, links and queue pairs have carried. */
#pragma once

#include "service/service.h"

/* The request may have "active_only", which leaves out what has carried only management datagrams
 * or nothing; "ended", for the last queue pairs to end; and "max_qps", for only the busiest.
 * The result has the totals that docs/guide/watching.md lists, and a subnet's "links". */
json_t *describe_traffic(const struct service *service, const json_t *request);
