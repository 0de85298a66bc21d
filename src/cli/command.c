#include "cli/command.h"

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
