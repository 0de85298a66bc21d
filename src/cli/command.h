/* cli/command.h: what a command of verbfab is, and the table of them. */
#pragma once

#include "base/error.h"
#include "mgmt/sm/sm.h"

#include <jansson.h>

enum exit_status {
	EXIT_MISTAKE = 2,
	EXIT_NOT_EXECUTABLE = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_SIGNAL_BASE = 128, /* plus its number, as shells report a signal */
};

enum command_takes {
	/* Words that are no options. */
	TAKES_WORDS = 1 << 0,	/* operands, with options anywhere among them */
	TAKES_PROGRAM = 1 << 1, /* the first word that is no option ends the options */
	TAKES_FILE = 1 << 2,	/* one word, before or after the options */
	/* Options, as the table in cli/arguments.c assigns them. */
	TAKES_CHECK = 1 << 3,
	TAKES_ENGINE = 1 << 4,
	TAKES_FABRIC = 1 << 5,
	TAKES_FABRIC_OPTIONS = 1 << 6,
	TAKES_FORMAT = 1 << 7,
	TAKES_JSON = 1 << 8,
	TAKES_MANAGER = 1 << 9,
	TAKES_NODE = 1 << 10,
	TAKES_PRIVATE = 1 << 11,
	TAKES_PROMETHEUS = 1 << 12,
	TAKES_REPORT = 1 << 13,
	TAKES_ROUTE_OPTIONS = 1 << 14,
	TAKES_SAMPLING = 1 << 15,
	TAKES_TIMEOUT = 1 << 16,
};

enum check_mode {
	CHECK_OFF,
	CHECK_ON,
	CHECK_STRICT,
};

/* One command line, parsed. */
struct arguments {
	/* Each is NULL if it was not given. */
	const char *fabric, *node, *file, *capture, *faults, *report, *format;
	const char *engine, *dump, *tables, *adapter, *port;
	const char *interval, *count, *timeout;
	json_t *without; /* a list of strings */

	enum check_mode check;
	bool is_private, wants_json, wants_prometheus, wants_help, once;
	json_t *fabric_options;	      /* as client/options.h has them */
	struct policy_options policy; /* those of them that are the subnet manager's */
	char **operands;	      /* ends with NULL */
};

struct command {
	const char *name;
	const char *usage; /* what follows the name */
	const char *summary;
	const char *example;
	uint32_t takes;
	/* Returns the exit status, or -errno with `err`, where EINVAL is a mistake in the call. */
	int (*run)(const struct arguments *arguments, struct error *err);
};

extern const struct command command_counter, command_decode, command_demo, command_doctor,
	command_down, command_fault, command_gid, command_link, command_log, command_nodes,
	command_report, command_route, command_run, command_sm, command_status, command_sweep,
	command_top, command_topo, command_up;

/* Ends with NULL. */
extern const struct command *const command_table[];

/* NULL if there is none. */
const struct command *command_find(const char *name);

/* Prints the help, from the tables of commands and options. */

void help_print_overview(void);
void help_print_command(const struct command *command);
