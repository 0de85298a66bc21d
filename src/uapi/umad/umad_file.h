/* uapi/umad/umad_file.h: one open umad device. Functions return 0 or -errno. */
#pragma once

#include "base/list.h"
#include "base/loop.h"
#include "mgmt/mad/mad.h"
#include "proto/service/call.h"
#include "proto/service/mgmt_abi.h"
#include "uapi/file.h"

/* The socket of one umad file, and the messages that wait to be read. */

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

struct umad_slot {
	struct umad_file *file;
	struct mad_agent *agent; /* NULL while the slot is free */
	uint8_t qpn;
};

struct umad_file {
	struct ufile file;
	const struct port *port;
	struct mailbox mailbox;
	struct list uploads;   /* long writes that are still arriving */
	uint16_t header_bytes; /* the old form has no P_Key index */
	bool header_settled;
	struct umad_slot slots[UMAD_MAX_AGENTS];
};
