/* The commands for queue pairs, XRC domains, address handles and multicast groups. */
#include "check/check.h"
#include "core/address.h"
#include "core/mcast.h"
#include "core/qp_state.h"
#include "core/registry.h"
#include "core/xrc.h"
#include "proto/service/uverbs_abi.h"
#include "uapi/uverbs/command.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

int uverbs_open_xrcd(struct command *command)
{
	const struct ib_uverbs_open_xrcd *in = command->in;
	struct file_extra file;
	struct xrc_handle *handle;

	if (!adapter_has_qp_type(device_adapter(command->context->device), IBV_QPT_XRC_RECV))
		return -EOPNOTSUPP;
	if (command->call->extra_bytes != sizeof(file))
		return -EINVAL;
	memcpy(&file, command->call->extra, sizeof(file));

	const struct xrc_domain_request request = { .inode = { file.device, file.inode },
						    .flags = (int)in->oflags,
						    .pid = command->call->pid,
						    .fd = (int32_t)in->fd };
	const int status = xrc_open_domain(command->context, &request, &handle);

	if (status)
		return status;

	const struct ib_uverbs_open_xrcd_resp response = { .xrcd_handle = handle->number };

	return command_respond(command, &response, sizeof(response));
}

int uverbs_close_xrcd(struct command *command)
{
	const struct ib_uverbs_close_xrcd *in = command->in;
	struct xrc_handle *handle = xrc_find_domain(command->context, in->xrcd_handle);

	return handle ? xrc_close(handle, NULL) : -ENOENT;
}

static int respond_target(struct command *command, const struct xrc_handle *handle)
{
	const struct ib_uverbs_ex_create_qp_resp response = {
		.base = { .qp_handle = handle->number, .qpn = handle->target->qp->number },
		.response_length = command_response_length(command, sizeof(response)),
	};

	/* It has no rings, so the provider's part of the response is all zeros. */
	return command_respond(command, &response, sizeof(response))
		       ?: call_respond(command->call, command->udata.out, &response, 0);
}

static int uverbs_create_target(struct command *command, const struct ib_uverbs_ex_create_qp *in)
{
	struct xrc_handle *domain = xrc_find_domain(command->context, in->pd_handle);
	struct xrc_handle *handle;
	const int status = domain ? xrc_create_target(domain, in->user_handle, &handle) : -ENOENT;

	return status ?: respond_target(command, handle);
}

int uverbs_open_qp(struct command *command)
{
	const struct ib_uverbs_open_qp *in = command->in;
	struct xrc_handle *domain = xrc_find_domain(command->context, in->pd_handle);
	struct xrc_handle *handle;

	if (!domain || in->qp_type != IBV_QPT_XRC_RECV)
		return -EINVAL;
	return xrc_open_target(domain, in->qpn, in->user_handle, &handle)
		       ?: respond_target(command, handle);
}

#define QKEY_CONTROLLED UINT32_C(0x80000000)

static struct qp_record *find_qp(const struct ucontext *context, uint32_t handle)
{
	const struct xrc_handle *shared = xrc_find_target(context, handle);

	return shared ? shared->target : resource_find(context, RESOURCE_QP, handle);
}

int uverbs_create_qp(struct command *command)
{
	/* After its response address, the plain command is the start of the extended one. */
	const struct ib_uverbs_ex_create_qp *in =
		command->extended ? command->in : (const void *)((const uint64_t *)command->in + 1);
	const struct ucontext *context = command->context;
	const bool only_sends = in->qp_type == IBV_QPT_XRC_SEND;
	struct resource *pd = resource_find(context, RESOURCE_PD, in->pd_handle);
	struct qp_request request = {
		.type = in->qp_type,
		.send_cq = resource_find(context, RESOURCE_CQ, in->send_cq_handle),
		.recv_cq = resource_find(context, RESOURCE_CQ,
					 only_sends ? in->send_cq_handle : in->recv_cq_handle),
		.srq = in->is_srq && !only_sends
			       ? resource_find(context, RESOURCE_SRQ, in->srq_handle)
			       : NULL,
		.cap = { in->max_send_wr, in->max_recv_wr, in->max_send_sge, in->max_recv_sge,
			 in->max_inline_data },
		.signal_all = in->sq_sig_all,
		.blocks_own_multicast = in->create_flags & IBV_QP_CREATE_BLOCK_SELF_MCAST_LB,
		.user_handle = in->user_handle,
	};
	struct qp_record *record;

	if (in->comp_mask || in->create_flags & ~device_adapter(context->device)->qp_flags ||
	    !adapter_has_qp_type(device_adapter(context->device), request.type))
		return -EOPNOTSUPP;
	if (request.type == IBV_QPT_XRC_RECV)
		return uverbs_create_target(command, in);
	if (!pd || !request.send_cq || !request.recv_cq ||
	    (in->is_srq && !only_sends && !request.srq))
		return -ENOENT;
	if (request.srq && request.srq->domain)
		return -EINVAL;

	const int status =
		DRIVER_CALL(command, place_qp, &request) ?: qp_create(pd, &request, &record);

	if (status)
		return status;

	const struct ibv_qp_cap cap = qp_capabilities(record->qp);
	const struct ib_uverbs_ex_create_qp_resp response = {
		.base = { .qp_handle = record->resource.number,
			  /* A DC target gets its number at RTR. */
			  .qpn = request.type == QPT_DCT ? 0 : record->qp->number,
			  .max_send_wr = cap.max_send_wr,
			  .max_recv_wr = cap.max_recv_wr,
			  .max_send_sge = cap.max_send_sge,
			  .max_recv_sge = cap.max_recv_sge,
			  .max_inline_data = cap.max_inline_data },
		.response_length = command_response_length(command, sizeof(response)),
	};

	return command_respond(command, &response, sizeof(response))
		       ?: DRIVER_CALL(command, qp, record);
}

static struct ibv_ah_attr address_from_dest(const struct ib_uverbs_qp_dest *dest)
{
	struct ibv_ah_attr address = { .dlid = dest->dlid,
				       .sl = dest->sl % 16,
				       .src_path_bits = dest->src_path_bits,
				       .static_rate = dest->static_rate,
				       .is_global = dest->is_global != 0,
				       .port_num = dest->port_num };

	if (address.is_global) {
		memcpy(address.grh.dgid.raw, dest->dgid, sizeof(dest->dgid));
		address.grh.flow_label = dest->flow_label;
		address.grh.sgid_index = dest->sgid_index;
		address.grh.hop_limit = dest->hop_limit;
		address.grh.traffic_class = dest->traffic_class;
	}
	return address;
}

static struct ib_uverbs_qp_dest dest_from_address(const struct ibv_ah_attr *address)
{
	struct ib_uverbs_qp_dest dest = { .flow_label = address->grh.flow_label,
					  .dlid = address->dlid,
					  .sgid_index = address->grh.sgid_index,
					  .hop_limit = address->grh.hop_limit,
					  .traffic_class = address->grh.traffic_class,
					  .sl = address->sl,
					  .src_path_bits = address->src_path_bits,
					  .static_rate = address->static_rate,
					  .is_global = address->is_global,
					  .port_num = address->port_num };

	memcpy(dest.dgid, address->grh.dgid.raw, sizeof(dest.dgid));
	return dest;
}

/* The attributes that have one name in verbs, in the command and in the query's response. */
#define COMMON_ATTRIBUTES(from)                                                                    \
	.qkey = (from)->qkey, .rq_psn = (from)->rq_psn, .sq_psn = (from)->sq_psn,                  \
	.dest_qp_num = (from)->dest_qp_num, .qp_access_flags = (from)->qp_access_flags,            \
	.pkey_index = (from)->pkey_index, .alt_pkey_index = (from)->alt_pkey_index,                \
	.qp_state = (uint8_t)(from)->qp_state, .cur_qp_state = (uint8_t)(from)->cur_qp_state,      \
	.path_mtu = (uint8_t)(from)->path_mtu, .path_mig_state = (uint8_t)(from)->path_mig_state,  \
	.max_rd_atomic = (from)->max_rd_atomic, .max_dest_rd_atomic = (from)->max_dest_rd_atomic,  \
	.min_rnr_timer = (from)->min_rnr_timer, .port_num = (from)->port_num,                      \
	.timeout = (from)->timeout, .retry_cnt = (from)->retry_cnt,                                \
	.rnr_retry = (from)->rnr_retry, .alt_port_num = (from)->alt_port_num,                      \
	.alt_timeout = (from)->alt_timeout

/* False too if the process is not to be seen from here. */
static bool lacks_net_raw(int32_t pid)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, pid };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return pid > 0 && syscall(SYS_capget, &header, sets) == 0 &&
	       !(sets[CAP_TO_INDEX(CAP_NET_RAW)].effective & CAP_TO_MASK(CAP_NET_RAW));
}

int uverbs_modify_qp(struct command *command)
{
	const struct ib_uverbs_modify_qp *in = command->in;
	struct qp_record *record = find_qp(command->context, in->qp_handle);
	const struct driver *driver = driver_of(command->context->device);
	uint32_t mask = in->attr_mask;
	struct ibv_qp_attr attr = { COMMON_ATTRIBUTES(in),
				    .en_sqd_async_notify = in->en_sqd_async_notify,
				    .ah_attr = address_from_dest(&in->dest),
				    .alt_ah_attr = address_from_dest(&in->alt_dest) };

	command->qpn = record ? record->qp->number : 0;
	if (in->attr_mask >= IBV_QP_DEST_QPN << 1)
		return -EOPNOTSUPP;
	if (!record)
		return -ENOENT;
	if (mask & IBV_QP_QKEY && attr.qkey & QKEY_CONTROLLED && lacks_net_raw(command->call->pid))
		return decline(command->context->device, EPERM,
			       "the Q_Key %#x has its top bit set, which takes CAP_NET_RAW; choose "
			       "one below 0x80000000",
			       attr.qkey);
	if (driver->imply_attributes)
		mask |= driver->imply_attributes(record, &attr);
	return qp_modify(record, &attr, mask) ?: DRIVER_CALL(command, qp_modified, record);
}

int uverbs_query_qp(struct command *command)
{
	const struct ib_uverbs_query_qp *in = command->in;
	const struct qp_record *record = find_qp(command->context, in->qp_handle);

	if (!record)
		return -ENOENT;

	const struct ibv_qp_attr attr = qp_query(record);
	const struct ib_uverbs_query_qp_resp response = {
		COMMON_ATTRIBUTES(&attr),
		.dest = dest_from_address(&attr.ah_attr),
		.alt_dest = dest_from_address(&attr.alt_ah_attr),
		.max_send_wr = attr.cap.max_send_wr,
		.max_recv_wr = attr.cap.max_recv_wr,
		.max_send_sge = attr.cap.max_send_sge,
		.max_recv_sge = attr.cap.max_recv_sge,
		.max_inline_data = attr.cap.max_inline_data,
		.sq_draining = attr.sq_draining,
		.sq_sig_all = record->qp->signal_all,
	};

	return command_respond(command, &response, sizeof(response));
}

int uverbs_destroy_qp(struct command *command)
{
	const struct ib_uverbs_destroy_qp *in = command->in;
	struct events_read events = { 0 };
	struct xrc_handle *shared = xrc_find_target(command->context, in->qp_handle);
	const int status = shared ? xrc_close(shared, &events)
				  : command_destroy(command, RESOURCE_QP, in->qp_handle, &events);
	const struct ib_uverbs_destroy_qp_resp response = { events.asynchronous };

	return status ?: command_respond(command, &response, sizeof(response));
}

/* The program rings the doorbell itself, once this has succeeded. */
int uverbs_post_send(struct command *command)
{
	const struct ib_uverbs_post_send *in = command->in;
	struct qp_record *record = resource_find(command->context, RESOURCE_QP, in->qp_handle);
	struct device *device = command->context->device;
	struct view *view = &device->registry->view;

	if (!record || !queue_exists(&record->qp->sender.queue))
		return decline(device, ENOENT,
			       "the queue pair is destroyed or belongs to another context; check "
			       "its lifetime");

	struct qp *qp = record->qp;

	command->qpn = qp->number;
	if (state_precedes_rts(qp_state(qp))) {
		queue_discard(view, &qp->sender.queue);
		inspect_afresh(view, qp);
		return decline(device, EINVAL,
			       "the queue pair is in %s, and sends need RTS; move it there with "
			       "ibv_modify_qp first",
			       qp_state_word(qp_state(qp)));
	}
	if (qp->checked)
		inspect_posted(view, qp, registry_now_ns(device->registry));
	return 0;
}

int uverbs_create_ah(struct command *command)
{
	const struct ib_uverbs_create_ah *in = command->in;
	const struct ib_uverbs_ah_attr *attr = &in->attr;
	struct resource *pd = resource_find(command->context, RESOURCE_PD, in->pd_handle);
	struct ib_uverbs_qp_dest dest = { .flow_label = attr->grh.flow_label,
					  .dlid = attr->dlid,
					  .sgid_index = attr->grh.sgid_index,
					  .hop_limit = attr->grh.hop_limit,
					  .traffic_class = attr->grh.traffic_class,
					  .sl = attr->sl,
					  .src_path_bits = attr->src_path_bits,
					  .static_rate = attr->static_rate,
					  .is_global = attr->is_global,
					  .port_num = attr->port_num };
	struct resource *ah;

	memcpy(dest.dgid, attr->grh.dgid, sizeof(dest.dgid));

	const struct ibv_ah_attr address = address_from_dest(&dest);
	const int status = pd ? ah_create(pd, &address, &ah) : -ENOENT;

	if (status)
		return status;

	const struct ib_uverbs_create_ah_resp response = { .ah_handle = ah->number };

	return command_respond(command, &response, sizeof(response))
		       ?: DRIVER_CALL(command, ah, ah);
}

int uverbs_destroy_ah(struct command *command)
{
	const struct ib_uverbs_destroy_ah *in = command->in;

	return command_destroy(command, RESOURCE_AH, in->ah_handle, NULL);
}

/* The two commands have one layout. */
static int change_membership(struct command *command, bool attach)
{
	const struct ib_uverbs_attach_mcast *in = command->in;
	struct qp_record *record = find_qp(command->context, in->qp_handle);
	union ibv_gid gid;

	memcpy(gid.raw, in->gid, sizeof(gid.raw));
	if (!record)
		return -ENOENT;
	return attach ? mcast_attach(record, &gid, in->mlid) : mcast_detach(record, &gid, in->mlid);
}

int uverbs_attach_mcast(struct command *command)
{
	return change_membership(command, true);
}

int uverbs_detach_mcast(struct command *command)
{
	return change_membership(command, false);
}
