#include "uapi/netlink/netlink.h"

#include "core/registry.h"
#include "uapi/netlink/query.h"

#include <errno.h>

/* A program that has left this many messages unread gets no more. One dump may exceed it. */
#define UNREAD_MAX 1024

struct netlink_file {
	struct ufile file;
	struct outbox outbox;
};

static const struct {
	int (*handle)(struct query *query);
	bool dumps;
	bool privileged;
} commands[] = {
	[RDMA_NLDEV_CMD_GET] = { nldev_get_device, .dumps = true },
	[RDMA_NLDEV_CMD_PORT_GET] = { nldev_get_port, .dumps = true },
	[RDMA_NLDEV_CMD_SYS_GET] = { .handle = nldev_get_system },
	[RDMA_NLDEV_CMD_GET_CHARDEV] = { .handle = nldev_get_chardev },
	[RDMA_NLDEV_CMD_RES_GET] = { nldev_get_summary, .dumps = true },
	[RDMA_NLDEV_CMD_RES_QP_GET] = { nldev_get_resources, .dumps = true },
	[RDMA_NLDEV_CMD_RES_CM_ID_GET] = { nldev_get_resources, .dumps = true },
	[RDMA_NLDEV_CMD_RES_CQ_GET] = { nldev_get_resources, .dumps = true },
	[RDMA_NLDEV_CMD_RES_MR_GET] = { nldev_get_resources, .dumps = true },
	[RDMA_NLDEV_CMD_RES_PD_GET] = { nldev_get_resources, .dumps = true },
	[RDMA_NLDEV_CMD_RES_CTX_GET] = { nldev_get_resources, .dumps = true },
	[RDMA_NLDEV_CMD_RES_SRQ_GET] = { nldev_get_resources, .dumps = true },
	[RDMA_NLDEV_CMD_STAT_GET] = { nldev_get_statistics, .dumps = true },
	[RDMA_NLDEV_CMD_STAT_GET_STATUS] = { .handle = nldev_get_counter_status },
	[RDMA_NLDEV_CMD_SET] = { .privileged = true },
	[RDMA_NLDEV_CMD_NEWLINK] = { .privileged = true },
	[RDMA_NLDEV_CMD_DELLINK] = { .privileged = true },
	[RDMA_NLDEV_CMD_SYS_SET] = { .privileged = true },
	[RDMA_NLDEV_CMD_STAT_SET] = { .privileged = true },
	[RDMA_NLDEV_CMD_STAT_DEL] = { .privileged = true },
	[RDMA_NLDEV_CMD_RES_QP_GET_RAW] = { .privileged = true },
	[RDMA_NLDEV_CMD_RES_CQ_GET_RAW] = { .privileged = true },
	[RDMA_NLDEV_CMD_RES_MR_GET_RAW] = { .privileged = true },
};

static int check_command(const struct query *query)
{
	const uint16_t type = query->request->nlmsg_type;
	const size_t command = RDMA_NL_GET_OP(type);

	if (RDMA_NL_GET_CLIENT(type) != RDMA_NL_NLDEV || command >= ARRAY_SIZE(commands))
		return -EINVAL;
	if (commands[command].privileged)
		return -EPERM;
	return commands[command].handle && (commands[command].dumps || !query->dump) ? 0 : -EINVAL;
}

static int execute(struct query *query)
{
	const uint32_t count_before = query->outbox->count;
	const int status =
		query_parse(query)
			?: commands[RDMA_NL_GET_OP(query->request->nlmsg_type)].handle(query);

	if (status)
		outbox_truncate(query->outbox, count_before);
	return status;
}

static int end_dump(const struct query *query, int status)
{
	struct nlmsghdr *message = query_message(query, NLMSG_DONE, NLM_F_MULTI);

	if (!message)
		return -ENOBUFS;
	memcpy(mnl_nlmsg_put_extra_header(message, sizeof(status)), &status, sizeof(status));
	return 0;
}

/* It repeats only the request's header, and says so. */
static int acknowledge(const struct query *query, int status)
{
	const struct nlmsgerr body = { .error = status, .msg = *query->request };
	struct nlmsghdr *message = query_message(query, NLMSG_ERROR, NLM_F_CAPPED);

	if (!message)
		return -ENOBUFS;
	memcpy(mnl_nlmsg_put_extra_header(message, sizeof(body)), &body, sizeof(body));
	return 0;
}

static int serve(struct query *query)
{
	const struct nlmsghdr *request = query->request;
	int status = 0;

	if (query->outbox->count >= UNREAD_MAX)
		return -ENOBUFS;
	if (request->nlmsg_flags & NLM_F_REQUEST && request->nlmsg_type >= NLMSG_MIN_TYPE) {
		status = check_command(query);
		if (!status && query->dump)
			return end_dump(query, execute(query));
		status = status ?: execute(query);
	}
	return status || request->nlmsg_flags & NLM_F_ACK ? acknowledge(query, status) : 0;
}

/* Unlike mnl_nlmsg_ok, this is not fooled by a length with its top bit set. */
static bool is_whole(const struct nlmsghdr *request, size_t left)
{
	return left >= sizeof(*request) && request->nlmsg_len >= sizeof(*request) &&
	       request->nlmsg_len <= left;
}

static int netlink_write(struct ufile *file, struct call *call)
{
	struct outbox *outbox = &container_of(file, struct netlink_file, file)->outbox;
	uint32_t port_id;
	int status = 0;

	if (call->extra_bytes != sizeof(port_id))
		return -EINVAL;
	memcpy(&port_id, call->extra, sizeof(port_id));
	for (size_t offset = 0; !status && offset < call->in_bytes;) {
		const struct nlmsghdr *request = (const void *)((const uint8_t *)call->in + offset);

		if (!is_whole(request, call->in_bytes - offset))
			break;
		status = serve(&(struct query){ .node = file->node,
						.outbox = outbox,
						.request = request,
						.port_id = port_id,
						.dump = request->nlmsg_flags & NLM_F_DUMP });
		offset += align_up(request->nlmsg_len, NLMSG_ALIGNTO);
	}
	outbox_flush(outbox);
	return status;
}

static int netlink_open(struct ufile *file, UNUSED uint32_t unit)
{
	struct outbox *outbox = &container_of(file, struct netlink_file, file)->outbox;
	const int fd = outbox_open(outbox, file->node->fabric->registry->loop);

	file->our_end = outbox->watch.fd;
	return fd;
}

static int netlink_close(struct ufile *file)
{
	outbox_close(&container_of(file, struct netlink_file, file)->outbox);
	return 0;
}

const struct ufile_ops netlink_ops = {
	.name = "netlink",
	.bytes = sizeof(struct netlink_file),
	.open = netlink_open,
	.write = netlink_write,
	.close = netlink_close,
};
