/* preload/network/route_question.h: which rtnetlink requests concern the node's interface. */
#pragma once

#include "base/netdev.h"

#include <linux/rtnetlink.h>

struct route_question {
	struct nlmsghdr header;
	uint32_t index; /* of the one interface that it asks about, or 0 */
	/* Its family is the request's, and may be AF_UNSPEC. A dump has no bytes here. */
	struct netdev_address target;
};

static inline bool route_question_is_dump(const struct route_question *question)
{
	return question->header.nlmsg_flags & NLM_F_DUMP;
}

/* `request` is whole, but untrusted. False if the kernel's answer needs no change. */
bool route_question_parse(const struct nlmsghdr *request, struct route_question *question);
