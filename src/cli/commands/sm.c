/* cli/commands/sm.c: runs the subnet manager as a program of its own. */
#include "cli/installation.h"
#include "cli/manager/standalone.h"
#include "cli/output.h"
#include "proto/service/environment.h"
#include "routing/routing.h"

#include <ctype.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PORT_NUMBER_MAX 254

static void print_text(json_t *manager)
{
	const char *state = output_text(manager, "state");
	const json_t *master = json_object_get(manager, "master");

	printf("%s", state);
	if (master)
		printf(": watching %s, of priority %lld", output_text(master, "guid"),
		       output_number(master, "priority"));
	if (strcmp(state, "master") == 0)
		printf(": the subnet is up, with %lld switches and %lld adapter ports, after %lld "
		       "datagrams in %.3f s",
		       output_number(manager, "switches"), output_number(manager, "adapter_ports"),
		       output_number(manager, "datagrams"), output_real(manager, "seconds"));
	putchar('\n');
	(void)fflush(stdout);
	json_decref(manager);
}

/* One line each, since they come as a stream. */
static void print_json(json_t *manager)
{
	output_json(stdout, manager, JSON_REAL_PRECISION(6));
	(void)fflush(stdout);
	json_decref(manager);
}

/* Leaves `number` alone if the option was not given. */
static int parse_number(const char *option, const char *text, long max, int *number,
			struct error *err)
{
	char *end;

	if (!text)
		return 0;

	const long value = strtol(text, &end, 10);

	if (!isdigit((unsigned char)text[0]) || *end || value > max)
		return fail(err, EINVAL, "--%s cannot be \"%.100s\"; give a number from 0 to %ld",
			    option, text, max);
	*number = (int)value;
	return 0;
}

static int is_preload(struct dl_phdr_info *library, size_t size UNUSED, void *data UNUSED)
{
	return strcmp(basename(library->dlpi_name), PRELOAD_FILE) == 0;
}

/* The variable alone proves nothing: without the library, the machine's own adapters are seen. */
static bool is_on_verbfab(void)
{
	return getenv(ENV_FABRIC_DIR) && dl_iterate_phdr(is_preload, NULL);
}

static int manage(const struct arguments *arguments, struct error *err)
{
	struct sm_options options = sm_default_options();
	struct standalone standalone = {
		.adapter = arguments->adapter,
		.port = -1,
		.once = arguments->once,
		.report = arguments->wants_json ? print_json : print_text,
	};

	if (parse_number("port", arguments->port, PORT_NUMBER_MAX, &standalone.port, err) ||
	    !engine_find(arguments->engine, err))
		return -EINVAL;
	if (!is_on_verbfab() && (!arguments->adapter || !arguments->port))
		return fail(
			err, EINVAL,
			"outside `verbfab run`, `sm` would reconfigure a real fabric; name the "
			"port with --adapter NAME --port N, or write `verbfab run -- verbfab sm`");
	options.policy = arguments->policy;
	if (arguments->engine)
		options.engine = arguments->engine;
	return standalone_run(&standalone, options, err);
}

const struct command command_sm = {
	.name = "sm",
	.usage = "[--once] [--engine NAME] [--adapter NAME --port N] [--priority N] [--json]",
	.summary = "Run the subnet manager as a program: on verbfab, on ibsim or on hardware.",
	.example = "verbfab run --topology ring:4 --sm none -- verbfab sm --once",
	.takes = TAKES_JSON | TAKES_ENGINE | TAKES_MANAGER,
	.run = manage,
};
