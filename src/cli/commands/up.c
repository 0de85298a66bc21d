/* cli/commands/up.c: starts a fabric that stays, or makes a running one stay. */
#include "cli/capture.h"
#include "cli/connection.h"
#include "cli/output.h"

#include <stdio.h>

static void print_text(json_t *status)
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
	output_print(arguments, result, print_text);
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
