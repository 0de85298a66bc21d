/* uapi/umad/umad_file.h: one open umad device. Functions return 0 or -errno. */
#pragma once

#include "mgmt/mad/mad.h"
#include "uapi/file.h"
#include "uapi/umad/mailbox.h"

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
	bool header_settled, is_opa;
	struct umad_slot slots[UMAD_MAX_AGENTS];
};

/* Its owner is a slot. */
extern const struct mad_client umad_client;

/* `written` is a header and a message. */
int umad_send(struct umad_file *file, struct bytes written);
int umad_write_piece(struct umad_file *file, const struct umad_command *command,
		     struct bytes piece);
void umad_drop_uploads(struct umad_file *file);
