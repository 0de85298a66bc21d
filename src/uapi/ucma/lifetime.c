/* The commands that make, move and end identifiers, set their options, and read their events. */
#include "mgmt/cma/cma.h"
#include "uapi/ucma/command.h"
#include "uapi/ucma/marshal.h"

#include <errno.h>

static int choose_qp_type(const struct rdma_ucm_create_id *in, enum ibv_qp_type *qp_type)
{
	switch (in->ps) {
	case RDMA_PS_TCP:
		*qp_type = IBV_QPT_RC;
		return 0;
	case RDMA_PS_UDP:
	case RDMA_PS_IPOIB:
		*qp_type = IBV_QPT_UD;
		return 0;
	case RDMA_PS_IB:
		*qp_type = in->qp_type;
		return 0;
	default:
		return -EINVAL;
	}
}

int ucma_create_id(struct ucma_command *command)
{
	const struct rdma_ucm_create_id *in = &command->in.create_id;
	enum ibv_qp_type qp_type;
	int status = choose_qp_type(in, &qp_type);

	if (status)
		return status;

	struct user_id *id = user_id_create(command->channel, in->ps, qp_type, command->call->pid);

	if (!id)
		return -ENOMEM;
	id->handle = in->uid;
	status = ucma_respond(command, in->response, &id->id.number, sizeof(uint32_t));
	if (status)
		user_id_destroy(id);
	return status;
}

/* The library waits until the program has acknowledged as many events as we report. */
int ucma_destroy_id(struct ucma_command *command)
{
	const struct rdma_ucm_destroy_id_resp response = { command->id->events_reported };

	user_id_destroy(command->id);
	return ucma_respond(command, command->in.destroy_id.response, &response, sizeof(response));
}

int ucma_migrate_id(struct ucma_command *command)
{
	const struct rdma_ucm_migrate_id *in = &command->in.migrate_id;
	const struct rdma_ucm_migrate_resp response = { command->id->events_reported };

	/* The preloaded library has put the file's id in place of the descriptor. */
	if (command->id->channel->file.id != in->fd)
		return -EINVAL;
	user_id_migrate(command->id, command->channel);
	return call_put(command->call, in->response, &response, sizeof(response));
}

static int set_id_option(struct cm_id *id, uint32_t name, const uint8_t *value, size_t bytes)
{
	int flag = 0;

	if (bytes == sizeof(flag))
		memcpy(&flag, value, sizeof(flag));
	switch (name) {
	case RDMA_OPTION_ID_TOS:
		if (bytes != 1)
			return -EINVAL;
		id->type_of_service = *value;
		return 0;
	case RDMA_OPTION_ID_REUSEADDR:
		return bytes == sizeof(flag) ? cm_id_set_reuse_address(id, flag) : -EINVAL;
	case RDMA_OPTION_ID_AFONLY:
		return bytes == sizeof(flag) ? cm_id_set_one_family(id, flag) : -EINVAL;
	case RDMA_OPTION_ID_ACK_TIMEOUT:
		return bytes == 1 ? cm_id_set_ack_timeout(id, *value) : -EINVAL;
	default:
		return -ENOSYS;
	}
}

static int set_path(struct cm_id *id, const uint8_t *records, size_t bytes)
{
	struct ib_path_rec_data record;
	struct cm_path path;

	if (bytes % sizeof(record))
		return -EINVAL;
	for (size_t at = 0; at < bytes; at += sizeof(record)) {
		memcpy(&record, records + at, sizeof(record));
		if (unmarshal_path(&record, &path))
			return cm_id_set_route(id, &path);
	}
	return -EINVAL;
}

int ucma_set_option(struct ucma_command *command)
{
	const struct rdma_ucm_set_option *in = &command->in.set_option;
	const struct call *call = command->call;

	if (in->level == RDMA_OPTION_ID)
		return set_id_option(&command->id->id, in->optname, call->extra, call->extra_bytes);
	if (in->level == RDMA_OPTION_IB && in->optname == RDMA_OPTION_IB_PATH)
		return set_path(&command->id->id, call->extra, call->extra_bytes);
	return -ENOSYS;
}

/* The preloaded library does the waiting. */
int ucma_get_event(struct ucma_command *command)
{
	const struct rdma_ucm_event_resp *event = channel_peek(command->channel);
	const int status =
		event ? ucma_respond(command, command->in.get_event.response, event, sizeof(*event))
		      : -EAGAIN;

	if (!status)
		channel_consume(command->channel);
	return status;
}

int ucma_write_event(struct ucma_command *command)
{
	const struct ucma_write_event *in = &command->in.write_event;
	struct rdma_ucm_event_resp event;

	if (in->event != CM_ID_EVENT_USER && in->event != CM_ID_EVENT_INTERNAL)
		return -EINVAL;
	memset(&event, 0, sizeof(event));
	event.event = in->event;
	event.status = in->status;
	memcpy(&event.param, &in->argument, sizeof(in->argument));
	return user_id_post(command->id, &event) ? 0 : -ENOMEM;
}
