/* mgmt/cma/id_administrator.h: what an identifier on InfiniBand asks the subnet administrator. */
#pragma once

#include "mgmt/cma/id.h"

struct cm_path cm_path_of_record(struct bytes record);
/* The way to a group that has been joined. */
struct cm_path cm_path_of_join(const struct cm_id *id, const struct sa_join *join);

/* Starts id->path_query, for the path between the identifier's GIDs. */
int cm_id_ask_path(struct cm_id *id, uint32_t timeout_ms, sa_answer *answer);
/* Joins the IPoIB broadcast group of the identifier's partition. */
int cm_id_join_broadcast(struct cm_id *id, struct sa_join *join, sa_join_handler *handler);
/* Starts membership->join. A new group is made like the broadcast group, which has been joined. */
int cm_id_join_group(struct cm_membership *membership, sa_join_handler *handler);
