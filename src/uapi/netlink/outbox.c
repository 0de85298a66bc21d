#include "uapi/netlink/outbox.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct letter {
	struct list link;
	union {
		struct nlmsghdr header;
		uint8_t bytes[NETLINK_MESSAGE_MAX];
	};
};

static void writable(struct watch *watch, UNUSED uint32_t events)
{
	outbox_flush(container_of(watch, struct outbox, watch));
}

int outbox_open(struct outbox *outbox, struct loop *loop)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	/* Nobody reads this end, so a raw write would wait for ever once the socket is full. */
	shutdown(ends[0], SHUT_RD);
	*outbox = (struct outbox){ .loop = loop, .watch = { ends[0], writable } };
	list_init(&outbox->waiting);
	return ends[1];
}

static void discard(struct outbox *outbox, struct letter *letter)
{
	list_remove(&letter->link);
	outbox->count--;
	free(letter);
}

void outbox_truncate(struct outbox *outbox, uint32_t count)
{
	uint32_t position = 0;

	list_for_each(letter, &outbox->waiting, struct letter, link)
		if (position++ >= count)
			discard(outbox, letter);
}

void outbox_close(struct outbox *outbox)
{
	outbox_truncate(outbox, 0);
	if (outbox->watching)
		loop_remove(outbox->loop, &outbox->watch);
	close(outbox->watch.fd);
}

struct nlmsghdr *outbox_add(struct outbox *outbox)
{
	/* Zeroed, because libmnl leaves padding as it finds it. */
	struct letter *letter = calloc(1, sizeof(*letter));

	if (!letter)
		return NULL;
	list_append(&outbox->waiting, &letter->link);
	outbox->count++;
	return mnl_nlmsg_put_header(letter->bytes);
}

void outbox_flush(struct outbox *outbox)
{
	list_for_each(letter, &outbox->waiting, struct letter, link) {
		if (send(outbox->watch.fd, letter->bytes, letter->header.nlmsg_len,
			 MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
		    errno == EAGAIN)
			break;
		discard(outbox, letter);
	}
	if (outbox->count && !outbox->watching) {
		outbox->watching = loop_add(outbox->loop, &outbox->watch, EPOLLOUT) == 0;
	} else if (!outbox->count && outbox->watching) {
		loop_remove(outbox->loop, &outbox->watch);
		outbox->watching = false;
	}
}
