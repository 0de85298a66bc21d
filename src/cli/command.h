/* cli/command.h: what a command of verbfab is, and the table of them. */
#pragma once

#include "base/error.h"
#include "cli/program/check.h"
#include "sm/policy/options.h"

#include <jansson.h>

enum exit_status {
	EXIT_MISTAKE = 2,
	EXIT_NOT_EXECUTABLE = 126,
	EXIT_NOT_FOUND = 127,
};

enum command_takes {
	TAKES_FABRIC = 1 << 0,
	TAKES_PRIVATE = 1 << 1,
	TAKES_NODE = 1 << 2,
	TAKES_JSON = 1 << 3,
	TAKES_WORDS = 1 << 6, /* operands, with options anywhere among them */
	TAKES_FABRIC_OPTIONS = 1 << 4,
	TAKES_PROGRAM = 1 << 5, /* the first word that is no option ends the options */
	TAKES_ROUTE_OPTIONS = 1 << 12,
	TAKES_ENGINE = 1 << 13,
	TAKES_CHECK = 1 << 23,
	TAKES_MANAGER = 1 << 14,
	TAKES_FORMAT = 1 << 24,
	TAKES_REPORT = 1 << 25,
	TAKES_SAMPLING = 1 << 20,
	TAKES_PROMETHEUS = 1 << 21,
	TAKES_TIMEOUT = 1 << 17,
	TAKES_FILE = 1 << 8, /* one word, before or after the options */
};

/* One command line, parsed. */
struct arguments {
	const char *fabric, *node, *file, *capture; /* NULL if not given */
	const char *engine, *dump, *tables;
	const char *adapter, *port;
	const char *format, *report;
	const char *interval, *count;
	bool wants_prometheus;
	const char *faults, *timeout;
	enum check_mode check;
	json_t *without; /* a list of strings, or NULL */
	bool is_private, wants_json, wants_help, once;
	json_t *fabric_options;	      /* as service/options.h has them */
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

extern const struct command command_gid;
extern const struct command command_run, command_up, command_down, command_status, command_nodes,
	command_fault;
extern const struct command command_log, command_demo, command_doctor;
extern const struct command command_topo, command_link, command_counter, command_route, command_sm,
	command_decode;
extern const struct command command_report;
extern const struct command command_top;
extern const struct command command_sweep;

/* Ends with NULL. */
extern const struct command *const command_table[];

/* NULL if there is none. */
const struct command *command_find(const char *name);
