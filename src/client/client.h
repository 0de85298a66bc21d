/* client/client.h: picks the fabric that a command means, and reaches or starts its service. */
#pragma once

#include "cli/command.h"

#include <limits.h>
#include <sys/types.h>

struct connection {
	char home[PATH_MAX]; /* empty if the fabric is not in this user's home */
	char path[PATH_MAX]; /* the fabric's directory */
	bool is_enclosing;   /* this process runs inside the fabric */
	bool may_start;	     /* false for a fabric that is not ours to start again */
	const json_t *options;
	uint64_t timeout_ns;

	int socket;
	int log;	     /* the service's, at the first line that is new to us */
	int capture;	     /* the file of --capture, until the service has it */
	bool is_founder;     /* we started the service */
	pid_t service_child; /* 0 unless the service is our child */
};

/* Picks the fabric, without reaching it yet. Close the connection on failure too. */
int connection_init(struct connection *connection, const struct arguments *arguments,
		    struct error *err);

/* Sends `command`, with the members of `request`, which it takes over and which may be NULL.
 * The first call reaches the service, and returns -ESRCH if there is none. */
int connection_call(struct connection *connection, const char *command, json_t *request,
		    json_t **result, struct error *err);
/* The same, but starts the service if there is none. */
int connection_call_or_start(struct connection *connection, const char *command, json_t *request,
			     json_t **result, struct error *err);

int connection_wait_for_end(struct connection *connection, struct error *err);

/* Ends a private fabric that we started, and copies the service's new warnings to stderr. */
void connection_close(struct connection *connection);

/* All of the above, for one command to a running fabric. */
int connection_query(const struct arguments *arguments, const char *command, json_t *request,
		     json_t **result, struct error *err);

/* Holds a fabric and one of its nodes, for a program that is about to run there. */

/* Starts the fabric if need be. With --node, --adapter and its --functions are that node's, and are
 * taken out of the fabric options. */
int join_fabric(struct connection *connection, const struct arguments *arguments, json_t **reply,
		struct error *err);

/* Opens the file of --capture and hands it to the service, so that its name means
 * what it means in the user's shell. */

/* Call it before reaching the fabric. It empties nothing. Without --capture, both do nothing. */
int capture_option_open(struct connection *connection, const struct arguments *arguments,
			struct error *err);
/* The capture lasts while the connection holds the fabric, or else until the fabric ends. */
int capture_option_start(struct connection *connection, const struct arguments *arguments,
			 struct error *err);
