#include "uapi/netlink/listing.h"

#include <errno.h>

int listing_begin(struct listing *listing, const struct query *query,
		  const struct listing_format *format)
{
	*listing = (struct listing){ .query = query, .format = format };
	if (!query->device)
		return -EINVAL;
	if (query->dump)
		return 0;
	return query_u32(query, format->id, &listing->wanted) &&
			       format->per_port == (query->port != 0)
		       ? 0
		       : -EINVAL;
}

struct nlmsghdr *listing_draft(struct listing *listing, uint32_t id, uint8_t port, int32_t pid)
{
	const struct query *query = listing->query;

	if (listing->status || (!query->dump && id != listing->wanted) ||
	    (listing->format->per_port && query->port && query->port != port))
		return NULL;

	struct nlmsghdr *draft = mnl_nlmsg_put_header(listing->draft.bytes);

	mnl_attr_put_u32(draft, (uint16_t)listing->format->id, id);
	if (port)
		mnl_attr_put_u32(draft, RDMA_NLDEV_ATTR_PORT_INDEX, port);
	if (pid)
		mnl_attr_put_u32(draft, RDMA_NLDEV_ATTR_RES_PID, (uint32_t)pid);
	return draft;
}

static bool start_message(struct listing *listing)
{
	listing->message = query_answer_for_device(listing->query);
	if (!listing->message)
		listing->status = -ENOMEM;
	else if (listing->query->dump)
		listing->table =
			mnl_attr_nest_start(listing->message, (uint16_t)listing->format->table);
	return listing->message != NULL;
}

void listing_commit(struct listing *listing)
{
	const void *attributes = mnl_nlmsg_get_payload(&listing->draft.header);
	const size_t length = mnl_nlmsg_get_payload_len(&listing->draft.header);
	const bool fits =
		listing->message &&
		listing->message->nlmsg_len + sizeof(struct nlattr) + length <= NETLINK_MESSAGE_MAX;

	if (!fits && !start_message(listing))
		return;
	if (listing->query->dump) {
		mnl_attr_put(listing->message, (uint16_t)listing->format->entry, length,
			     attributes);
		mnl_attr_nest_end(listing->message, listing->table);
	} else {
		memcpy(mnl_nlmsg_put_extra_header(listing->message, length), attributes, length);
	}
}

int listing_end(const struct listing *listing)
{
	return listing->status ?: listing->query->dump || listing->message ? 0 : -ENOENT;
}
