/* preload/network/route_answer.h: the rtnetlink messages that describe the node's interface. */
#pragma once

#include "preload/network/route_question.h"

/* Messages, one after the other. It starts zeroed, and its owner frees `data`. */
struct route_messages {
	char *data;
	size_t length, capacity;
	bool out_of_memory;
};

/* Appends bytes, and pads them as netlink does. */
void route_messages_append(struct route_messages *out, const void *data, size_t length);

/* Appends what stands for `last`, the message with which the kernel ends its answer: what we have
 * to say, and then the end or the acknowledgement. False, with nothing added, to keep `last`. */
bool route_answer(const struct route_question *question, const struct nlmsghdr *last,
		  struct route_messages *out);
