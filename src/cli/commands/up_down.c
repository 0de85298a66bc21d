/* cli/commands/up_down.c: `up` starts a fabric that stays, or makes a running one stay. `down`
 * ends a fabric, and waits until it has gone. */
#include "cli/output.h"
#include "client/client.h"
#include "client/directory.h"

#include <errno.h>
#include <stdio.h>

static void print_up(json_t *status)
{
	printf("fabric %s is up\n", output_text(status, "fabric"));
}

static int up(const struct arguments *arguments, struct error *err)
{
	struct connection connection;
	json_t *result = NULL;
	int status = connection_init(&connection, arguments, err);

	if (status == 0)
		status = capture_option_open(&connection, arguments, err);
	if (status == 0)
		status = connection_call_or_start(
			&connection, "up", json_pack("{sO}", "options", arguments->fabric_options),
			&result, err);
	if (status == 0)
		status = capture_option_start(&connection, arguments, err);
	connection_close(&connection);
	if (status) {
		json_decref(result);
		return status;
	}
	output_give_notices(result);
	output_print(arguments, result, print_up);
	return 0;
}

const struct command command_up = {
	.name = "up",
	.usage = "[--fabric NAME] [--json] [FABRIC OPTIONS]",
	.summary = "Start a fabric, or keep a running one, until `down`.",
	.example = "verbfab up --fabric lab --share-memory",
	.takes = TAKES_FABRIC | TAKES_JSON | TAKES_FABRIC_OPTIONS,
	.run = up,
};

static void print_down(json_t *result)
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
		     print_down);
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
