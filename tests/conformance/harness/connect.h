/* harness/connect.h: take queue pairs through the state table. */
#pragma once

#include "harness/fixture.h"

/* The path from the port under test to itself. */
struct ibv_ah_attr path_to_self(const struct fixture *f);
bool gid_is_ipv4(const union ibv_gid *gid);

/* A valid value for every attribute, and the attributes that entering `state` requires. */
struct ibv_qp_attr qp_attributes(const struct side *side, enum ibv_qp_state state);
int qp_required_mask(enum ibv_qp_type type, enum ibv_qp_state state);

struct ibv_qp_attr qp_query(const struct side *side);
/* Changes the state and no other attribute. Returns what ibv_modify_qp does. */
int qp_move(const struct side *side, enum ibv_qp_state state);
/* Goes step by step up to `state`, which is at most RTS. */
void qp_bring_up(const struct side *side, enum ibv_qp_state state);

void side_connect(struct side *side, struct address peer);
/* Opens both sides and connects them; their queue pairs must be new or in RESET. */
void sides_connect(struct side *a, struct side *b);
void pair_connect(struct fixture *f);
