#include "uapi/file.h"

#include "core/qp.h"
#include "fault/faults.h"
#include "proto/service/mgmt_abi.h"
#include "proto/service/uverbs_abi.h"
#include "providers/driver.h"

#include <errno.h>
#include <rdma/ib_user_verbs.h>

#define FORM_METHOD UINT32_MAX
#define WRITE(command, name) [IB_USER_VERBS_CMD_##command] = { .verb = VERB_##name }
#define ON_QP(command, name)                                                                       \
	[IB_USER_VERBS_CMD_##                                                                      \
		command] = { VERB_##name, true, offsetof(struct ib_uverbs_##name, qp_handle) }
#define CM(command, name) [RDMA_USER_CM_CMD_##command] = VERB_##name

/* An extended command has the number of its plain form. */
static const struct {
	enum verb verb;
	bool has_qp;
	size_t qp_at;
} writes[] = {
	WRITE(GET_CONTEXT, open_device),
	WRITE(QUERY_DEVICE, query_device),
	WRITE(QUERY_PORT, query_port),
	WRITE(ALLOC_PD, alloc_pd),
	WRITE(DEALLOC_PD, dealloc_pd),
	WRITE(CREATE_AH, create_ah),
	WRITE(DESTROY_AH, destroy_ah),
	WRITE(REG_MR, reg_mr),
	WRITE(REREG_MR, rereg_mr),
	WRITE(DEREG_MR, dereg_mr),
	WRITE(ALLOC_MW, alloc_mw),
	WRITE(DEALLOC_MW, dealloc_mw),
	WRITE(CREATE_COMP_CHANNEL, create_comp_channel),
	WRITE(CREATE_CQ, create_cq),
	WRITE(RESIZE_CQ, resize_cq),
	WRITE(DESTROY_CQ, destroy_cq),
	WRITE(CREATE_QP, create_qp),
	ON_QP(QUERY_QP, query_qp),
	ON_QP(MODIFY_QP, modify_qp),
	ON_QP(DESTROY_QP, destroy_qp),
	ON_QP(ATTACH_MCAST, attach_mcast),
	ON_QP(DETACH_MCAST, detach_mcast),
	WRITE(CREATE_SRQ, create_srq),
	WRITE(CREATE_XSRQ, create_srq),
	WRITE(MODIFY_SRQ, modify_srq),
	WRITE(QUERY_SRQ, query_srq),
	WRITE(DESTROY_SRQ, destroy_srq),
};

static const struct {
	uint16_t object, id;
	enum verb verb;
} methods[] = {
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT, VERB_open_device },
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT, VERB_query_port },
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, VERB_query_gid },
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, VERB_query_gid_table },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, VERB_reg_dmabuf_mr },
	{ UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, VERB_alloc_dm },
	{ UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE, VERB_free_dm },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG, VERB_reg_dm_mr },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR, VERB_advise_mr },
};

static const enum verb cm_commands[UCMA_COMMANDS] = {
	CM(CREATE_ID, create_id),
	CM(DESTROY_ID, destroy_id),
	CM(BIND_IP, bind_addr),
	CM(BIND, bind_addr),
	CM(RESOLVE_IP, resolve_addr),
	CM(RESOLVE_ADDR, resolve_addr),
	CM(RESOLVE_ROUTE, resolve_route),
	CM(QUERY_ROUTE, query_route),
	CM(QUERY, query_route),
	CM(CONNECT, connect),
	CM(LISTEN, listen),
	CM(ACCEPT, accept),
	CM(REJECT, reject),
	CM(DISCONNECT, disconnect),
	CM(INIT_QP_ATTR, init_qp_attr),
	CM(GET_EVENT, get_cm_event),
	CM(SET_OPTION, set_option),
	CM(NOTIFY, notify),
	CM(JOIN_IP_MCAST, join_multicast),
	CM(JOIN_MCAST, join_multicast),
	CM(LEAVE_MCAST, leave_multicast),
	CM(MIGRATE_ID, migrate_id),
	[UCMA_CMD_WRITE_EVENT] = VERB_write_cm_event,
};

/* A word past the end of the command reads as 0. */
static uint32_t word_at(const struct call *call, size_t offset)
{
	uint32_t word = 0;

	if (offset + sizeof(word) <= call->in_bytes)
		memcpy(&word, (const uint8_t *)call->in + offset, sizeof(word));
	return word;
}

static enum verb verb_of_method(const struct driver *driver, const struct call *call, uint32_t *qpn)
{
	const struct ib_uverbs_ioctl_hdr *header = method_header(call);

	if (!header)
		return VERB_NONE;
	if (method_is_vendors(header) && driver->name_method)
		return driver->name_method(call, qpn);
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (methods[i].object == header->object_id && methods[i].id == header->method_id)
			return methods[i].verb;
	return VERB_NONE;
}

static uint32_t qpn_of(const struct device *device, uint32_t handle)
{
	const struct qp_record *record = pool_find(&device->pools[RESOURCE_QP], handle);

	return record ? atomic_load(&record->qp->number) : 0;
}

static void name_write(const struct call *call, struct verb_call *named)
{
	const uint32_t number = word_at(call, 0) & IB_USER_VERBS_CMD_COMMAND_MASK;
	size_t headers = sizeof(struct ib_uverbs_cmd_hdr);

	if (number >= ARRAY_SIZE(writes))
		return;
	named->verb = writes[number].verb;
	if (!writes[number].has_qp)
		return;
	if (word_at(call, 0) & IB_USER_VERBS_CMD_FLAG_EXTENDED)
		headers += sizeof(struct ib_uverbs_ex_cmd_hdr);
	named->qpn = qpn_of(named->device, word_at(call, headers + writes[number].qp_at));
}

/* librdmacm begins by binding an id of RDMA_PS_IB on a channel of its own, and hides the outcome.
 */
static bool is_probe(struct ufile *file, const struct call *call)
{
	uint32_t *prober = &faults_of(file->node->fabric)->probers[call->process % FAULTS_PROBERS];
	const uint32_t space = word_at(call, sizeof(struct rdma_ucm_cmd_hdr) +
						     offsetof(struct rdma_ucm_create_id, ps));

	if (word_at(call, 0) == RDMA_USER_CM_CMD_CREATE_ID) {
		file->failing.is_probe = *prober != call->process && (uint16_t)space == RDMA_PS_IB;
		*prober = call->process;
	}
	return file->failing.is_probe;
}

static struct verb_call unnamed_call(const struct ufile *file, const struct call *call)
{
	return (struct verb_call){ .device = file->device,
				   .node = file->node,
				   .process = call->process,
				   .pid = call->pid,
				   .stack = call->stack };
}

static struct verb_call name_call(struct ufile *file, const struct call *call)
{
	struct verb_call named = unnamed_call(file, call);

	if (file->ops == &ucma_ops && word_at(call, 0) < UCMA_COMMANDS && !is_probe(file, call))
		named.verb = cm_commands[word_at(call, 0)];
	else if (file->ops == &uverbs_ops && call->in_bytes)
		name_write(call, &named);
	else if (file->ops == &uverbs_ops)
		named.verb = verb_of_method(driver_of(file->device), call, &named.qpn);
	return named;
}

static bool makes_libibverbs_fall_back(int status)
{
	return status == -EPROTONOSUPPORT || status == -ENOTTY || status == -EOPNOTSUPP ||
	       status == -ENOSYS;
}

/* An older form of a command that has just failed is still the same call. */
static int judge(struct ufile *file, struct call *call, const struct verb_call *named)
{
	struct failing_state *last = &file->failing;
	const uint32_t form = call->in_bytes ? word_at(call, 0) : FORM_METHOD;

	if (last->verb != named->verb || form >= last->form ||
	    !makes_libibverbs_fall_back(last->status)) {
		const struct call_verdict verdict =
			faults_intercept_call(faults_of(file->node->fabric), named);

		last->status = verdict.status;
		call->delay_ns = verdict.delay_ns;
	}
	last->verb = named->verb;
	last->form = form;
	return last->status;
}

struct call_verdict failing_judge(struct ufile *file, const struct call *call)
{
	struct view *view = &file->device->registry->view;
	struct hca *hca = file->device->hca;
	struct verb_call named = unnamed_call(file, call);
	const uint32_t handle = word_at(call, offsetof(struct call_question, handle));

	named.verb = word_at(call, offsetof(struct call_question, verb));
	named.requests = call->extra;
	named.request_count = (uint32_t)(call->extra_bytes / sizeof(*named.requests));
	if (named.verb == VERB_post_send || named.verb == VERB_post_recv)
		named.qpn = qpn_of(file->device, handle);
	else if (named.verb == VERB_post_srq_recv)
		named.queue = table_find(&view->arena, &hca->srqs, handle);
	else if (named.verb == VERB_poll_cq || named.verb == VERB_req_notify_cq)
		named.queue = cq_find(view, hca, handle);
	else
		return (struct call_verdict){ .status = -EINVAL };
	return call->was_delayed ? (struct call_verdict){ 0 }
				 : faults_intercept_call(faults_of(file->node->fabric), &named);
}

int failing_write(struct ufile *file, struct call *call)
{
	struct verb_call named = name_call(file, call);
	struct posted_request region;

	if (named.verb == VERB_reg_mr) {
		const size_t at = sizeof(struct ib_uverbs_cmd_hdr) +
				  offsetof(struct ib_uverbs_reg_mr, length);

		region = (struct posted_request){ .bytes = word_at(call, at) |
							   (uint64_t)word_at(call, at + 4) << 32 };
		named.requests = &region;
		named.request_count = 1;
	}

	const uint64_t unfinished = VERB_BIT(named.verb);
	const bool is_new = named.verb != VERB_NONE && !call->was_delayed &&
			    !(file->failing.unfinished & unfinished);
	int status = is_new ? judge(file, call, &named) : 0;

	/* The program only asks about advice, and follows it by itself. */
	if (status || call->delay_ns || named.verb == VERB_advise_mr)
		return status;
	status = file->ops->write(file, call);
	file->failing.unfinished &= ~unfinished;
	if (status == -EINPROGRESS)
		file->failing.unfinished |= unfinished;
	return status;
}
