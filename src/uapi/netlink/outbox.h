/* uapi/netlink/outbox.h: the messages on their way to one program's netlink socket. */
#pragma once

#include "base/list.h"
#include "base/loop.h"

#include <linux/netlink.h>

/* libmnl's clients read a page at a time. */
#define NETLINK_MESSAGE_MAX 4096

struct outbox {
	struct loop *loop;
	struct watch watch;
	struct list waiting; /* what the socket has not taken yet */
	uint32_t count;
	bool watching;
};

/* Returns the program's end, or -errno. */
int outbox_open(struct outbox *outbox, struct loop *loop);
void outbox_close(struct outbox *outbox);

/* An empty message, to be filled before the next flush. NULL when memory has run out. */
struct nlmsghdr *outbox_add(struct outbox *outbox);
/* Takes back the newest messages, until `count` are left. */
void outbox_truncate(struct outbox *outbox, uint32_t count);
/* Sends what fits now, and the rest as the program reads. */
void outbox_flush(struct outbox *outbox);
