/* mgmt/sa/visit.h: the ports that a query is about, and that its requester may know of. */
#pragma once

#include "mgmt/sa/administrator.h"

/* False ends the visit. */
typedef bool sa_visitor(struct sa_query *query, struct port_ref port);

/* Whether it shares a partition with the requester (IBA 15.4.1). False for NO_NODE. */
bool sa_may_see(const struct sa_query *query, struct port_ref port);

/* The first end port whose base LID is `*lid` or higher. Moves `*lid` past it. */
bool sa_next_end_port(const struct model *model, uint32_t *lid, struct port_ref *port);

/* For records whose first component is a LID, which may be any of its port's. They go in the order
 * of LIDs, and return 0. */
uint16_t sa_visit_end_ports(struct sa_query *query, sa_visitor *visit);
/* Only port 0 of each. */
uint16_t sa_visit_switches(struct sa_query *query, sa_visitor *visit);
/* Also the external ports of switches. */
uint16_t sa_visit_ports(struct sa_query *query, sa_visitor *visit);

/* Writes the port's LID and the inner attribute. Returns the record from that attribute on. */
struct writable_bytes sa_describe(const struct sa_query *query, uint8_t *record,
				  struct port_ref port, struct bytes inner);
