#include "cli/command.h"

#include "cli/arguments.h"

#include <stdio.h>
#include <string.h>

const struct command *const command_table[] = {
	&command_run,	 &command_up,	 &command_down,	 &command_status,  &command_top,
	&command_nodes,	 &command_fault, &command_sweep, &command_topo,	   &command_route,
	&command_sm,	 &command_link,	 &command_gid,	 &command_counter, &command_report,
	&command_decode, &command_log,	 &command_demo,	 &command_doctor,  NULL,
};

const struct command *command_find(const char *name)
{
	for (const struct command *const *command = command_table; *command; command++)
		if (strcmp((*command)->name, name) == 0)
			return *command;
	return NULL;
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
	arguments_print_options(UINT32_MAX);
	puts("\n`verbfab COMMAND --help` shows which options a command takes.");
}

void help_print_command(const struct command *command)
{
	printf("Usage: verbfab %s %s\n\n%s\n", command->name, command->usage, command->summary);
	arguments_print_options(command->takes);
	printf("\nExample:\n  $ %s\n", command->example);
}
