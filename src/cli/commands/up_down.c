/* cli/commands/up_down.c: `up` starts a fabric that stays, or makes a running one stay. `down`
 * ends a fabric, and waits until it has gone. */
#include "cli/output.h"
#include "client/directory.h"

#include <errno.h>
#include <stdio.h>

static void print_up(json_t *status)
{
	printf("fabric %s is up\n", output_text(status, "fabric"));
}

static int up(const struct arguments *arguments, struct error *err)
{
	const char *capture = arguments_value(arguments, "capture");
	struct client client;
	json_t *result = NULL;
	int status = command_open_client(&client, arguments, err);

	if (status == 0)
		status = client_open_capture(&client, capture, err);
	if (status == 0)
		status = client_call_or_start(
			&client, "up", json_pack("{sO}", "options", arguments->fabric_options),
			&result, err);
	if (status == 0)
		status = client_start_capture(&client, capture, err);
	client_close(&client);
	if (status) {
		json_decref(result);
		return status;
	}
	output_give_warnings(result);
	output_print(arguments, result, print_up);
	return 0;
}

const struct command command_up = {
	.name = "up",
	.usage = "[--fabric NAME] [--json] [FABRIC OPTIONS]",
	.summary = "Start a fabric, or keep a running one, until `down`.",
	.example = "verbfab up --fabric lab --share-memory",
	.options =
		(const struct command_option[]){
			OPTION_FABRIC, OPTION_CAPTURE, OPTION_FAULTS, OPTION_JSON, { 0 } },
	.fabric_options = FABRIC_OPTIONS_ALL,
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
	struct client client;
	json_t *reply = NULL;
	int status = command_open_client(&client, arguments, err);

	if (status == 0)
		status = client_call(&client, "down", NULL, &reply, err);
	if (status == 0)
		status = client_wait_for_end(&client, err);
	json_decref(reply);
	client_close(&client);
	if (status && status != -ESRCH)
		return status;
	output_print(arguments,
		     json_pack("{ss sb}", "fabric", directory_fabric_name(client.path),
			       "was_running", status == 0),
		     print_down);
	return 0;
}

const struct command command_down = {
	.name = "down",
	.usage = "[--fabric NAME] [--json]",
	.summary = "End a fabric. Programs still on it lose their devices.",
	.example = "verbfab down --fabric lab",
	.options = (const struct command_option[]){ OPTION_FABRIC, OPTION_JSON, { 0 } },
	.run = down,
};
