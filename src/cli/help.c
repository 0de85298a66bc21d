#include "cli/help.h"

#include "cli/arguments.h"

#include <stdio.h>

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
