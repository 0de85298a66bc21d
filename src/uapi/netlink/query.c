#include "uapi/netlink/query.h"

#include <errno.h>

static int note_attribute(const struct nlattr *attribute, void *data)
{
	struct query *query = data;
	const uint16_t type = mnl_attr_get_type(attribute);

	/* A client may be newer than we are. */
	if (type < RDMA_NLDEV_ATTR_MAX)
		query->attributes[type] = attribute;
	return MNL_CB_OK;
}

bool query_u32(const struct query *query, enum rdma_nldev_attr type, uint32_t *value)
{
	const struct nlattr *attribute = query->attributes[type];

	if (!attribute || mnl_attr_validate(attribute, MNL_TYPE_U32) < 0)
		return false;
	*value = mnl_attr_get_u32(attribute);
	return true;
}

int query_parse(struct query *query)
{
	uint32_t port;

	mnl_attr_parse(query->request, 0, note_attribute, query);
	if (!query->attributes[RDMA_NLDEV_ATTR_DEV_INDEX])
		return 0;
	if (!query_u32(query, RDMA_NLDEV_ATTR_DEV_INDEX, &query->device_index) ||
	    query->device_index >= query->node->device_count)
		return -EINVAL;
	query->device = query->node->devices[query->device_index];
	if (!query->attributes[RDMA_NLDEV_ATTR_PORT_INDEX])
		return 0;
	if (!query_u32(query, RDMA_NLDEV_ATTR_PORT_INDEX, &port) ||
	    !hca_port(query->device->hca, port))
		return -EINVAL;
	query->port = (uint8_t)port;
	return 0;
}

struct nlmsghdr *query_message(const struct query *query, uint16_t type, uint16_t flags)
{
	struct nlmsghdr *message = outbox_add(query->outbox);

	if (message) {
		message->nlmsg_type = type;
		message->nlmsg_flags = flags;
		message->nlmsg_seq = query->request->nlmsg_seq;
		message->nlmsg_pid = query->port_id;
	}
	return message;
}

struct nlmsghdr *query_answer(const struct query *query)
{
	return query_message(query, query->request->nlmsg_type, query->dump ? NLM_F_MULTI : 0);
}

struct nlmsghdr *query_answer_for_device(const struct query *query)
{
	struct nlmsghdr *message = query_answer(query);

	if (message) {
		mnl_attr_put_u32(message, RDMA_NLDEV_ATTR_DEV_INDEX, query->device_index);
		mnl_attr_put_strz(message, RDMA_NLDEV_ATTR_DEV_NAME, query->device->identity.name);
	}
	return message;
}

int query_each_device(struct query *query, int (*answer)(const struct query *query))
{
	int status = 0;

	if (!query->dump)
		return query->device ? answer(query) : -EINVAL;
	for (uint32_t index = 0; !status && index < query->node->device_count; index++) {
		query->device_index = index;
		query->device = query->node->devices[index];
		status = answer(query);
	}
	return status;
}
