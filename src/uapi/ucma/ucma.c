#include "uapi/ucma/ucma.h"

#include "uapi/failure.h"
#include "uapi/ucma/command.h"
#include "uapi/ucma/reasons.h"

#include <errno.h>

enum subject {
	SUBJECT_NONE,
	SUBJECT_OWN_ID,
	SUBJECT_PLACED_ID, /* one of the channel's that has a device */
	SUBJECT_ANY_ID,
};

struct rule {
	ucma_handler *handle;
	enum subject subject;
	size_t id_at;
	size_t min_in, min_out;
};

#define ON_ID(subject, type) subject, offsetof(struct type, id), sizeof(struct type)
/* Older libraries end before the ECE. */
#define BEFORE_ECE(type) SUBJECT_PLACED_ID, offsetof(struct type, id), offsetof(struct type, ece)
#define WITHOUT_ID(type) SUBJECT_NONE, 0, sizeof(struct type)
#define ONE_NUMBER sizeof(uint32_t)

static int need_infiniband(struct ucma_command *command UNUSED)
{
	return -EOPNOTSUPP;
}

/* As in Linux, nothing serves GET_OPTION. */
static const struct rule rules[UCMA_COMMANDS] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { ucma_create_id, WITHOUT_ID(rdma_ucm_create_id),
					 ONE_NUMBER },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { ucma_destroy_id,
					  ON_ID(SUBJECT_OWN_ID, rdma_ucm_destroy_id), ONE_NUMBER },
	[RDMA_USER_CM_CMD_BIND_IP] = { ucma_bind_ip, ON_ID(SUBJECT_OWN_ID, rdma_ucm_bind_ip), 0 },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { ucma_resolve_ip,
					  ON_ID(SUBJECT_OWN_ID, rdma_ucm_resolve_ip), 0 },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { ucma_resolve_route,
					     ON_ID(SUBJECT_PLACED_ID, rdma_ucm_resolve_route), 0 },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { ucma_query_route, ON_ID(SUBJECT_OWN_ID, rdma_ucm_query),
					   offsetof(struct rdma_ucm_query_route_resp,
						    ibdev_index) },
	[RDMA_USER_CM_CMD_CONNECT] = { ucma_connect, BEFORE_ECE(rdma_ucm_connect), 0 },
	[RDMA_USER_CM_CMD_LISTEN] = { ucma_listen, ON_ID(SUBJECT_OWN_ID, rdma_ucm_listen), 0 },
	[RDMA_USER_CM_CMD_ACCEPT] = { ucma_accept, BEFORE_ECE(rdma_ucm_accept), 0 },
	[RDMA_USER_CM_CMD_REJECT] = { ucma_reject, ON_ID(SUBJECT_PLACED_ID, rdma_ucm_reject), 0 },
	[RDMA_USER_CM_CMD_DISCONNECT] = { ucma_disconnect,
					  ON_ID(SUBJECT_PLACED_ID, rdma_ucm_disconnect), 0 },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { ucma_init_qp_attr,
					    ON_ID(SUBJECT_PLACED_ID, rdma_ucm_init_qp_attr),
					    sizeof(struct ib_uverbs_qp_attr) },
	[RDMA_USER_CM_CMD_GET_EVENT] = { ucma_get_event, WITHOUT_ID(rdma_ucm_get_event),
					 UCMA_EVENT_MIN_BYTES },
	[RDMA_USER_CM_CMD_SET_OPTION] = { ucma_set_option,
					  ON_ID(SUBJECT_OWN_ID, rdma_ucm_set_option), 0 },
	[RDMA_USER_CM_CMD_NOTIFY] = { ucma_notify, ON_ID(SUBJECT_OWN_ID, rdma_ucm_notify), 0 },
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = { ucma_join_ip_mcast,
					     ON_ID(SUBJECT_PLACED_ID, rdma_ucm_join_ip_mcast),
					     ONE_NUMBER },
	[RDMA_USER_CM_CMD_LEAVE_MCAST] = { ucma_leave_mcast, WITHOUT_ID(rdma_ucm_destroy_id),
					   ONE_NUMBER },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { ucma_migrate_id,
					  ON_ID(SUBJECT_ANY_ID, rdma_ucm_migrate_id), 0 },
	[RDMA_USER_CM_CMD_QUERY] = { ucma_query, ON_ID(SUBJECT_OWN_ID, rdma_ucm_query), 0 },
	[RDMA_USER_CM_CMD_BIND] = { ucma_bind, ON_ID(SUBJECT_OWN_ID, rdma_ucm_bind), 0 },
	[RDMA_USER_CM_CMD_RESOLVE_ADDR] = { ucma_resolve_addr,
					    ON_ID(SUBJECT_OWN_ID, rdma_ucm_resolve_addr), 0 },
	[RDMA_USER_CM_CMD_JOIN_MCAST] = { ucma_join_mcast,
					  ON_ID(SUBJECT_PLACED_ID, rdma_ucm_join_mcast),
					  ONE_NUMBER },
	[UCMA_CMD_RESOLVE_IB_SERVICE] = { .handle = need_infiniband },
	[UCMA_CMD_WRITE_EVENT] = { ucma_write_event, ON_ID(SUBJECT_OWN_ID, ucma_write_event), 0 },
};

static struct channel *channel_of(struct ufile *file)
{
	return container_of(file, struct channel, file);
}

static int find_subject(struct ucma_command *command, const struct rule *rule)
{
	uint32_t number;

	memcpy(&number, (const char *)&command->in + rule->id_at, sizeof(number));

	struct cm_id *found = pool_find(&command->channel->file.node->fabric->cma->ids, number);
	struct user_id *id = found ? container_of(found, struct user_id, id) : NULL;

	if (!id || list_empty(&id->link))
		return -ENOENT;
	if (rule->subject != SUBJECT_ANY_ID && id->channel != command->channel)
		return -EINVAL;
	command->id = id;
	return rule->subject == SUBJECT_PLACED_ID && !found->place.device ? -EINVAL : 0;
}

static bool leads_to_event(uint32_t number)
{
	switch (number) {
	case RDMA_USER_CM_CMD_RESOLVE_IP:
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
	case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
	case RDMA_USER_CM_CMD_CONNECT:
	case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
	case RDMA_USER_CM_CMD_JOIN_MCAST:
	case UCMA_CMD_WRITE_EVENT:
		return true;
	default:
		return false;
	}
}

static int admit(struct ucma_command *command, uint32_t number)
{
	if (command->channel->event_count >= CHANNEL_UNREAD_MAX && leads_to_event(number))
		return -ENOBUFS;
	return rules[number].subject == SUBJECT_NONE ? 0 : find_subject(command, &rules[number]);
}

static int write_command(struct ufile *file, struct call *call)
{
	struct ucma_command command = { .channel = channel_of(file), .call = call };
	struct rdma_ucm_cmd_hdr header;

	if (call->in_bytes < sizeof(header))
		return -EINVAL;
	memcpy(&header, call->in, sizeof(header));
	if (header.cmd >= UCMA_COMMANDS || header.in > call->in_bytes - sizeof(header))
		return -EINVAL;

	const struct rule *rule = &rules[header.cmd];

	if (!rule->handle)
		return -ENOSYS;
	if (header.out < rule->min_out)
		return -ENOSPC;
	if (header.in < rule->min_in)
		return -EINVAL;
	command.out_bytes = header.out;
	memset(&command.in, 0, sizeof(command.in));
	memcpy(&command.in, (const char *)call->in + sizeof(header),
	       MIN(header.in, sizeof(command.in)));

	failure_forget(file);

	const int status = admit(&command, header.cmd) ?: rule->handle(&command);

	/* An identifier is gone even if the answer to its destruction could not be given. */
	if (header.cmd == RDMA_USER_CM_CMD_DESTROY_ID)
		command.id = NULL;
	if (status && status != -EAGAIN)
		ucma_explain_failure(&command, header.cmd, status);
	return status;
}

static int open_channel(struct ufile *file, uint32_t unit UNUSED)
{
	struct channel *channel = channel_of(file);

	list_init(&channel->ids);
	list_init(&channel->events);
	return readiness_open(&channel->readiness, &file->our_end);
}

static int close_channel(struct ufile *file)
{
	struct channel *channel = channel_of(file);

	list_for_each(id, &channel->ids, struct user_id, link)
		user_id_destroy(id);
	readiness_close(&channel->readiness);
	return 0;
}

const struct ufile_ops ucma_ops = { .name = "rdma_cm",
				    .bytes = sizeof(struct channel),
				    .open = open_channel,
				    .write = write_command,
				    .close = close_channel };
