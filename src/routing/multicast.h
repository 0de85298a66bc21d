/* routing/multicast.h: the tree of switch ports that joins a multicast group's members. */
#pragma once

#include "routing/engine.h"

/* Fills one set for each switch, empty off the tree. A member is an end port, or a switch's port 0;
 * one without a cable to a switch is left out. Groups with different `mlid`s spread over different
 * links, and a join or a leave moves no other member's branch. Returns 0 or -ENOMEM. */
int multicast_tree(const struct routing *routing, const struct topology *topology, uint32_t mlid,
		   const struct port_ref *members, size_t member_count, struct port_set *sets);
