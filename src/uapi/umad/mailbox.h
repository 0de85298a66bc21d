/* uapi/umad/mailbox.h: the socket of one umad file, and the messages that wait to be read. */
#pragma once

#include "base/list.h"
#include "base/loop.h"
#include "uapi/call.h"
#include "uapi/umad/abi.h"

struct mailbox {
	struct loop *loop;
	struct watch watch;
	void (*written)(struct mailbox *mailbox, struct bytes record);
	struct timer flush;
	struct list waiting; /* what the socket has not taken yet */
	uint32_t count;
	struct parcel *announced; /* a long message; those behind it wait until it is read */
	bool full, watching;
};

/* Returns the program's end, or -errno. */
int mailbox_open(struct mailbox *mailbox, struct loop *loop,
		 void (*written)(struct mailbox *mailbox, struct bytes record));
void mailbox_close(struct mailbox *mailbox);

/* Passes on all that the program has written so far. */
void mailbox_collect(struct mailbox *mailbox);
/* Drops the message if the program has fallen too far behind. */
void mailbox_post(struct mailbox *mailbox, struct bytes header, struct bytes mad);
int mailbox_read_piece(struct mailbox *mailbox, const struct umad_command *command,
		       struct call *call);
