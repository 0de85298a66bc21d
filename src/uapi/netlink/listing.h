/* uapi/netlink/listing.h: packs the resources that a request asks for into messages. */
#pragma once

#include "uapi/netlink/query.h"

/* What is left of a message beside the device's name and the nests. */
#define LISTING_ENTRY_MAX (NETLINK_MESSAGE_MAX - 256)

struct listing_format {
	enum rdma_nldev_attr table, entry;
	enum rdma_nldev_attr id; /* names the one resource of a request that is no dump */
	bool per_port;
};

struct listing {
	const struct query *query;
	const struct listing_format *format;
	uint32_t wanted;
	int status;
	struct nlmsghdr *message; /* the latest */
	struct nlattr *table;
	union {
		struct nlmsghdr header;
		uint8_t bytes[LISTING_ENTRY_MAX];
	} draft;
};

/* Returns 0 or -EINVAL. */
int listing_begin(struct listing *listing, const struct query *query,
		  const struct listing_format *format);
/* Where a resource's further attributes go, until listing_commit. NULL if it is not asked for.
 * `port` is 0 if it has none. */
struct nlmsghdr *listing_draft(struct listing *listing, uint32_t id, uint8_t port, int32_t pid);
void listing_commit(struct listing *listing);
/* Returns the request's status. */
int listing_end(const struct listing *listing);
