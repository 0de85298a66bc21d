/* uapi/netlink/query.h: one request of the kernel's "nldev" family, and the answers to it.
 * Handlers return 0 or -errno. After an error, what they have added is taken back. */
#pragma once

#include "net/fabric.h"
#include "uapi/netlink/outbox.h"

#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>

struct query {
	const struct node *node;
	struct outbox *outbox;
	const struct nlmsghdr *request;
	uint32_t port_id; /* of the socket */
	bool dump;
	const struct nlattr *attributes[RDMA_NLDEV_ATTR_MAX];

	/* What the request names, or NULL and 0. A device's index is its place in the node. */
	const struct device *device;
	uint32_t device_index;
	uint8_t port;
};

/* Fills in the attributes, the device and the port. Returns 0 or -EINVAL. */
int query_parse(struct query *query);
/* False unless the request has that attribute, with 32 bits. */
bool query_u32(const struct query *query, enum rdma_nldev_attr type, uint32_t *value);

/* Each starts a message, or returns NULL when memory has run out. */
struct nlmsghdr *query_message(const struct query *query, uint16_t type, uint16_t flags);
struct nlmsghdr *query_answer(const struct query *query);
/* With the device's index and name. */
struct nlmsghdr *query_answer_for_device(const struct query *query);

int nldev_get_device(struct query *query);
int nldev_get_port(struct query *query);
int nldev_get_system(struct query *query);
int nldev_get_chardev(struct query *query);
int nldev_get_statistics(struct query *query);
int nldev_get_counter_status(struct query *query);
int nldev_get_summary(struct query *query);
/* Of the kind that the request's command names. */
int nldev_get_resources(struct query *query);
int nldev_get_region_statistics(struct query *query);

/* Calls `answer` for the request's device or, in a dump, for each one. */
int query_each_device(struct query *query, int (*answer)(const struct query *query));
