/* uapi/ucma/marshal.h: converts between the connection manager's structures and the ABI's. */
#pragma once

#include "mgmt/cma/cma.h"

/* All but the handle and the number. */
void marshal_event(const struct cm_id_event *event, enum ibv_qp_type qp_type,
		   struct rdma_ucm_event_resp *out);
void marshal_qp_attributes(const struct ibv_qp_attr *attributes, int mask,
			   struct ib_uverbs_qp_attr *out);
void marshal_route(const struct cm_id *id, struct rdma_ucm_query_route_resp *out);
/* With `as_gids`, both addresses come as AF_IB. */
void marshal_addresses(const struct cm_id *id, bool as_gids, struct rdma_ucm_query_addr_resp *out);
void marshal_path(const struct cm_id *id, struct ib_path_rec_data *out);

/* False unless it is a primary path that serves both ways. */
bool unmarshal_path(const struct ib_path_rec_data *record, struct cm_path *path);
/* The private data stays in `given`. */
struct cm_id_parameters unmarshal_parameters(const struct cm_id *id,
					     const struct rdma_ucm_conn_param *given,
					     const struct rdma_ucm_ece *ece);
