/* cli/command.c: the table of commands, the help that is printed from it, and their way to a
 * fabric or a topology. */
#include "cli/command.h"

#include "cli/progress.h"
#include "client/options.h"
#include "topology/topology.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WARNINGS_SHOWN 10

static const struct command *const command_table[] = {
	&command_run,	   &command_up,	    &command_down,    &command_status,
	&command_top,	   &command_nodes,  &command_address, &command_wait,
	&command_fault,	   &command_sweep,  &command_topo,    &command_route,
	&command_simulate, &command_sm,	    &command_link,    &command_gid,
	&command_counter,  &command_report, &command_decode,  &command_log,
	&command_why,	   &command_demo,   &command_doctor,  NULL,
};

/* `verbfab --help` lists the options of all commands in this order. */
static const char *const overview_options[] = {
	"fabric",   "private", "node",	     "check",	     "chaos",	    "suppress",
	"capture",  "report",  "format",     "faults",	     "allow-abort", "jobs",
	"timeout",  "engine",  "without",    "each-failure", "dump",	    "tables",
	"lanes",    "traffic", "picture",    "once",	     "adapter",	    "port",
	"interval", "count",   "prometheus", "json",	     "help",
};

static const struct command_option help_option = { "help", .help = "print this help" };

const struct command *command_find(const char *name)
{
	for (const struct command *const *command = command_table; *command; command++)
		if (strcmp((*command)->name, name) == 0)
			return *command;
	return NULL;
}

const struct command_option *command_find_option(const struct command *command, const char *name)
{
	for (const struct command_option *row = command->options; row && row->name; row++)
		if (strcmp(row->name, name) == 0)
			return row;
	return strcmp(name, help_option.name) == 0 ? &help_option : NULL;
}

static bool concerns_only_programs(const char *name)
{
	static const char *const names[] = { "sm",	  "share-memory", "path",  "wire",
					     "functions", "device-name",  "limit", "gids",
					     "timed",	  "charge-cpu" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

bool command_takes_fabric_option(const struct command *command, const char *name)
{
	return command->fabric_options == FABRIC_OPTIONS_ALL ||
	       (command->fabric_options == FABRIC_OPTIONS_SIMULATED &&
		!concerns_only_programs(name)) ||
	       (command->fabric_options == FABRIC_OPTIONS_OF_MANAGER &&
		policy_option_find(name) != POLICY_OPTIONS);
}

static void print_option(const char *name, const char *argument, const char *help)
{
	char form[128];

	(void)snprintf(form, sizeof(form), "--%s %s", name, argument ?: "");
	printf("  %-21s %s\n", form, help);
}

/* Prints an option as the first command that takes it describes it. */
static void print_first_option(const char *name)
{
	const struct command_option *option = NULL;

	for (const struct command *const *command = command_table; *command && !option; command++)
		option = command_find_option(*command, name);
	assert(option);
	print_option(option->name, option->argument, option->help);
}

static void print_fabric_options(const struct command *command)
{
	if (command->fabric_options == FABRIC_OPTIONS_ALL)
		puts("\nFabric options, fixed when a fabric starts:");
	for (const struct fabric_option *option = fabric_option_table; option->name; option++)
		if (command_takes_fabric_option(command, option->name))
			print_option(option->name, option->argument, option->help);
}

void help_print_overview(void)
{
	puts("Usage: verbfab COMMAND [OPTIONS]\n"
	     "       verbfab --version\n\n"
	     "Run RDMA programs, unmodified, with no hardware, kernel module or root.\n\n"
	     "Commands:");
	for (const struct command *const *command = command_table; *command; command++)
		printf("  %-8s %s\n  %-8s   $ %s\n", (*command)->name, (*command)->summary, "",
		       (*command)->example);
	puts("\nOptions:");
	for (size_t i = 0; i < ARRAY_SIZE(overview_options); i++)
		print_first_option(overview_options[i]);
	print_fabric_options(&command_up);
	puts("\n`verbfab COMMAND --help` shows which options a command takes.");
}

void help_print_command(const struct command *command)
{
	printf("Usage: verbfab %s %s\n\n%s\n", command->name, command->usage, command->summary);
	puts("\nOptions:");
	for (const struct command_option *row = command->options; row && row->name; row++)
		print_option(row->name, row->argument, row->help);
	print_option(help_option.name, help_option.argument, help_option.help);
	print_fabric_options(command);
	printf("\nExample:\n  $ %s\n", command->example);
}

/* A command that already shows its own progress keeps that line. */
static void show_wait(struct client *client UNUSED, const char *what)
{
	static bool is_shown;

	if (!is_shown && progress_is_running())
		return;
	is_shown = what != NULL;
	if (what)
		progress_stage("%s", what);
	else
		progress_end();
}

static bool copy_log(struct client *client UNUSED, const char *text, size_t length)
{
	progress_erase();
	return write(STDERR_FILENO, text, length) >= 0;
}

int command_open_client(struct client *client, const struct arguments *arguments, struct error *err)
{
	const struct client_settings settings = {
		.fabric = arguments->fabric,
		.is_private = arguments->is_private,
		.options = arguments->fabric_options,
		.hooks = { show_wait, copy_log },
	};

	return client_init(client, &settings, err);
}

int command_query(const struct arguments *arguments, const char *command, json_t *request,
		  json_t **result, struct error *err)
{
	struct client client;
	int status = command_open_client(&client, arguments, err);

	if (status == 0)
		status = client_call(&client, command, json_incref(request), result, err);
	json_decref(request);
	client_close(&client);
	return status;
}

static void print_warning(UNUSED struct warnings *warnings, const char *text)
{
	log_warning("warning: %s", text);
}

int command_load_topology(struct topology *topology, const char *source, struct error *err)
{
	struct warnings warnings = { print_warning, .limit = WARNINGS_SHOWN };
	const int status = topology_load(topology, source, &warnings, err);

	if (warnings.count > warnings.limit)
		log_warning("%u more warnings; `verbfab topo check` shows them",
			    warnings.count - warnings.limit);
	return status;
}
