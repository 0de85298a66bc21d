/* cli/commands/down.c: ends a fabric, and waits until it has gone. */
#include "cli/connection.h"
#include "cli/output.h"
#include "service/directory.h"

#include <errno.h>
#include <stdio.h>

static void print_text(json_t *result)
{
	printf("fabric %s %s\n", output_text(result, "fabric"),
	       json_is_true(json_object_get(result, "was_running")) ? "is down"
								    : "was not running");
}

static int down(const struct arguments *arguments, struct error *err)
{
	struct connection connection;
	json_t *reply = NULL;
	int status = connection_init(&connection, arguments, err);

	if (status == 0)
		status = connection_call(&connection, "down", NULL, &reply, err);
	if (status == 0)
		status = connection_wait_for_end(&connection, err);
	json_decref(reply);
	connection_close(&connection);
	if (status && status != -ESRCH)
		return status;
	output_print(arguments,
		     json_pack("{ss sb}", "fabric", directory_fabric_name(connection.path),
			       "was_running", status == 0),
		     print_text);
	return 0;
}

const struct command command_down = {
	.name = "down",
	.usage = "[--fabric NAME] [--json]",
	.summary = "End a fabric. Programs still on it lose their devices.",
	.example = "verbfab down --fabric lab",
	.takes = TAKES_FABRIC | TAKES_JSON,
	.run = down,
};
