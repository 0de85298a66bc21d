#include "datapath/requester.h"

#include "datapath/operation.h"

enum ibv_wc_status requester_check(const struct qp *qp, struct send_request *request)
{
	const struct operation_rules *rules = &operation_rules[request->remote.operation];

	if (unlikely(!(rules->services & service_of(qp->type))))
		return IBV_WC_LOC_QP_OP_ERR;
	if (rules->rd_atomic && unlikely(request->is_inline || !qp->attr.max_rd_atomic))
		return IBV_WC_LOC_QP_OP_ERR;
	if (unlikely(request->length > HCA_MAX_MESSAGE))
		return IBV_WC_LOC_LEN_ERR;
	if (rules->eight_bytes) {
		if (request->length < sizeof(uint64_t))
			return IBV_WC_LOC_LEN_ERR;
		request->length = sizeof(uint64_t);
	}
	return IBV_WC_SUCCESS;
}

enum ibv_wc_status requester_gather(struct executor *executor, const struct qp *qp,
				    const struct send_request *request, uint32_t offset,
				    uint32_t length, struct spans *data)
{
	if (request->is_inline) {
		spans_add_own(data, request->inline_data + offset, length);
		return IBV_WC_SUCCESS;
	}

	const bool written = operation_rules[request->remote.operation].rd_atomic;
	const struct key_user user =
		qp_key_user(executor->view, qp, written ? IBV_ACCESS_LOCAL_WRITE : 0);

	return key_gather(executor, &user, request->sges, offset, length, data) == KEY_OK
		       ? IBV_WC_SUCCESS
		       : IBV_WC_LOC_PROT_ERR;
}

bool requester_execute_local(struct executor *executor, const struct qp *qp,
			     const struct send_request *request, enum ibv_wc_status *status)
{
	const struct key_user user = qp_key_user(executor->view, qp, 0);
	const enum mw_result result =
		request->remote.operation == OP_BIND
			? mw_bind(executor, &user, &request->bind)
			: mw_invalidate_local(executor->view, &user, request->remote.immediate);

	/* Verbs has one status for the specification's "memory management operation error". */
	*status = result == MW_DONE ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR;
	return result != MW_BUSY;
}

void requester_drained(struct view *view, struct qp *qp)
{
	if (qp->attr.sq_draining && qp->attr.en_sqd_async_notify)
		service_request_event(view, &qp->service_flags, IBV_EVENT_SQ_DRAINED);
	qp->attr.sq_draining = 0;
}
