/* service/control/control.h: carries requests and replies over the control socket, without
 * blocking. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "base/loop.h"
#include "base/message.h"
#include "service/listener.h"

#include <jansson.h>

struct control_bytes {
	char *data;
	size_t length, capacity;
};

/* The service's end of one control connection. */
struct control_client {
	struct control *control;
	struct list link;
	bool holds_fabric; /* it stands for a `run`, or started the service and may become one */
	bool is_founder;
	struct capture_file *capture; /* that its `run` holds */
	struct message_fds fds;	      /* the last that it sent, for a handler to take */
	/* A handler that answers late sets this. It is called if the client goes away first. */
	void (*cancel)(struct control_client *client);
	void *pending; /* for that handler */

	struct watch watch;
	struct control_bytes input, output;
	size_t sent;
	bool awaits_reply, is_broken;
};

struct control {
	/* Must lead to one control_reply or control_fail, now or later. `request` is borrowed. */
	void (*request)(struct control_client *client, json_t *request);
	/* A client has gone: it is off the list, and about to be freed. */
	void (*left)(struct control_client *client);
	struct list clients;

	struct loop *loop;
	struct listener listener;
};

/* Set the two callbacks first. Takes over `listener`. Returns 0 or -errno. */
int control_start(struct control *control, struct loop *loop, int listener);
/* Takes over a connected socket, but for a failure, which gives NULL. */
struct control_client *control_adopt(struct control *control, int fd);
/* Leaves the connections for the end of the process to close: that is what clients wait for. */
void control_stop(struct control *control);

/* Takes over `result`, where NULL means that memory ran out. Neither call frees the client. */
void control_reply(struct control_client *client, json_t *result);
void control_fail(struct control_client *client, const struct error *err);

/* Sends an error on a connection that will not be served. */
void control_refuse(int fd, const struct error *err);
