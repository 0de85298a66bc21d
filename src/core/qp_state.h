/* core/qp_state.h: a queue pair's states and attributes: ibv_modify_qp and ibv_query_qp. */
#pragma once

#include "core/qp.h"

/* `mask` has IBV_QP_* bits. On an error nothing has changed. */
int qp_modify(struct qp_record *record, const struct ibv_qp_attr *attr, uint32_t mask);
struct ibv_qp_attr qp_query(const struct qp_record *record);
