/* mgmt/sa/kinds.h: the kinds of record that describe the subnet, and cannot be set. */
#pragma once

#include "mgmt/sa/administrator.h"

extern const struct sa_kind sa_class_kind, sa_path_kind;
extern const struct sa_kind sa_node_kind, sa_port_kind, sa_switch_kind, sa_link_kind;
extern const struct sa_kind sa_linear_kind, sa_random_kind, sa_multicast_kind, sa_pkey_kind;
extern const struct sa_kind sa_guid_kind, sa_sl_to_vl_kind, sa_arbitration_kind, sa_manager_kind;

/* For a path query whose DGID is a group's. `source`, if the query names one, must be a member. */
void sa_offer_group_path(struct sa_query *query, const struct port_ref *source);
