/* uapi/netlink/nldev.h: a request of the kernel's "nldev" family, and the messages that answer it.
 */
#pragma once

#include "base/list.h"
#include "base/loop.h"
#include "net/fabric.h"

#include <libmnl/libmnl.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

/* libmnl's clients read a page at a time. */
#define NETLINK_MESSAGE_MAX 4096

struct outbox {
	struct loop *loop;
	struct watch watch;
	struct list waiting; /* what the socket has not taken yet */
	uint32_t count;
	bool watching;
};

/* Handlers return 0 or -errno. After an error, what they have added is taken back. */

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

/* False unless the request has that attribute, with 32 bits. */
bool query_u32(const struct query *query, enum rdma_nldev_attr type, uint32_t *value);

/* Each starts a message, or returns NULL when memory has run out. */
struct nlmsghdr *query_answer(const struct query *query);
/* This message opens with the device's index and name. */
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
