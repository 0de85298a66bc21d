/* mgmt/sa/members.h: joins, leaves and queries of multicast groups (IBA 15.2.5.17). */
#pragma once

#include "mgmt/sa/administrator.h"

extern const struct sa_kind sa_member_kind;
