/* service/requests.h: carries out the requests of proto/service/protocol.h. */
#pragma once

#include "proto/service/protocol.h"
#include "service/log_control.h"
#include "service/open_files.h"
#include "service/programs.h"

/* A process that has attached. */
struct process {
	uint32_t id; /* 0 before that */
	struct node *node;
	struct message_fds fds;
	struct listening listening;
};

struct request_server {
	struct fabric *fabric;
	struct programs_hooks hooks;
	struct open_files files;
	uint32_t process_count;
	uint32_t identity; /* never 0 */
	int door;	   /* the end that programs get */
};

struct exchange {
	const struct request *request;
	size_t payload_bytes;	     /* after the request, and before a NUL */
	struct message_fds received; /* a handler may take them */
	int32_t pid;
	struct process *process; /* of this connection */

	struct reply reply;
	uint8_t *reply_payload; /* has room for CALL_MAX_BYTES */
	size_t reply_bytes;
	struct message_fds to_send;
	bool lent; /* `to_send` stay ours */
};

/* Returns the reply's status. After -EINPROGRESS, call it again a little later. */
int request_serve(struct request_server *server, struct exchange *exchange);
bool process_is_running(const struct export_entry *entry);
void process_detach(struct request_server *server, struct process *process);
