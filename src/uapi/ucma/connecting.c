/* The commands that connect an identifier to its peer, and part them again. */
#include "uapi/ucma/command.h"
#include "uapi/ucma/marshal.h"

#include <errno.h>

/* Linux's net.rdma_ucm.max_backlog, raised from 1,024 as on a server: whoever finds a backlog
 * full asks again only after four seconds. */
#define MAX_BACKLOG 65536U

int ucma_listen(struct ucma_command *command)
{
	const uint32_t backlog = command->in.listen.backlog;
	const int status = cm_id_listen(&command->id->id);

	if (!status)
		command->id->backlog = backlog ? MIN(backlog, MAX_BACKLOG) : MAX_BACKLOG;
	return status;
}

int ucma_connect(struct ucma_command *command)
{
	const struct rdma_ucm_connect *in = &command->in.connect;
	struct cm_id *id = &command->id->id;
	const struct cm_id_parameters parameters =
		unmarshal_parameters(id, &in->conn_param, &in->ece);

	return in->conn_param.valid ? cm_id_connect(id, &parameters) : -EINVAL;
}

int ucma_accept(struct ucma_command *command)
{
	const struct rdma_ucm_accept *in = &command->in.accept;
	struct cm_id *id = &command->id->id;
	const struct cm_id_parameters parameters =
		unmarshal_parameters(id, &in->conn_param, &in->ece);
	const int status = cm_id_accept(id, in->conn_param.valid ? &parameters : NULL);

	if (!status && in->conn_param.valid)
		command->id->handle = in->uid;
	return status;
}

int ucma_reject(struct ucma_command *command)
{
	const struct rdma_ucm_reject *in = &command->in.reject;
	const enum cm_reject_reason reason = in->reason ?: CM_REJECT_CONSUMER;

	if (reason != CM_REJECT_CONSUMER && reason != CM_REJECT_VENDOR_OPTION)
		return -EINVAL;
	return cm_id_reject(&command->id->id, reason,
			    (struct cm_private_data){ in->private_data, in->private_data_len });
}

int ucma_disconnect(struct ucma_command *command)
{
	return cm_id_disconnect(&command->id->id);
}

int ucma_notify(struct ucma_command *command)
{
	return cm_id_notify(&command->id->id, command->in.notify.event);
}

int ucma_init_qp_attr(struct ucma_command *command)
{
	const struct rdma_ucm_init_qp_attr *in = &command->in.init_qp_attr;
	struct ibv_qp_attr attributes;
	struct ib_uverbs_qp_attr response;
	int mask = 0;
	const int status =
		in->qp_state > IBV_QPS_ERR
			? -EINVAL
			: cm_id_qp_attributes(&command->id->id, in->qp_state, &attributes, &mask);

	if (status)
		return status;
	marshal_qp_attributes(&attributes, mask, &response);
	return ucma_respond(command, in->response, &response, sizeof(response));
}
