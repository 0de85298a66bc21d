/* cli/command.h: what a command of verbfab is, how its command line is parsed, and how it
 * reaches a fabric. */
#pragma once

#include "base/error.h"
#include "client/client.h"
#include "mgmt/sm/sm.h"

#include <jansson.h>
#include <limits.h>

enum exit_status {
	EXIT_MISTAKE = 2,
	EXIT_NOT_FOUND = 127,
	EXIT_SIGNAL_BASE = 128, /* plus its number, as shells report a signal */
};

/* A row of a command's table of options. The table ends with a row that has no name. */
struct command_option {
	const char *name;     /* without the dashes */
	const char *argument; /* its name in the help, or NULL for a flag */
	const char *help;
	const char *mode; /* the one value that a flag may be given, after an equals sign */
};

/* These rows stand in the tables of several commands. Every command also takes --help. */
/* clang-format off */
#define OPTION_FABRIC \
	{ "fabric", "NAME", .help = "act on this fabric, not the enclosing or the default one" }
#define OPTION_NODE \
	{ "node", "NAME", .help = "run on this node, which is added unless there is a topology" }
#define OPTION_CAPTURE \
	{ "capture", "FILE", .help = "write the fabric's packets to this pcap file" }
#define OPTION_FAULTS \
	{ "faults", "FILE", .help = "take fault rules from this file, one on each line" }
#define OPTION_ENGINE \
	{ "engine", "NAME", .help = "route with " ENGINE_NAMES }
#define OPTION_JSON \
	{ "json", .help = "print the result as JSON" }
/* clang-format on */

/* What a command makes of the words that are no options. */
enum operands {
	OPERANDS_NONE,
	OPERANDS_WORDS,	  /* any number, with options anywhere among them */
	OPERANDS_PROGRAM, /* the first of them ends the options */
	OPERANDS_FILE,	  /* one word, before or after the options */
};

/* Which rows of client/options.h a command takes, besides those of its own table. */
enum fabric_option_set {
	FABRIC_OPTIONS_NONE,
	FABRIC_OPTIONS_OF_MANAGER,
	FABRIC_OPTIONS_SIMULATED, /* all that matter without programs */
	FABRIC_OPTIONS_ALL,
};

/* One command line, parsed. */
struct arguments {
	const struct command *command;
	json_t *given; /* for each of the command's options that was given, the list of its values
			*/
	json_t *words; /* all that follow the command's name, as they were given */
	const char *file;	      /* NULL if none was given */
	char **operands;	      /* ends with NULL */
	json_t *fabric_options;	      /* as client/options.h has them */
	struct policy_options policy; /* those of them that are the subnet manager's */

	/* These repeat the options that most commands read. */
	const char *fabric, *node;
	bool is_private, wants_json, wants_help;
};

struct command {
	const char *name;
	const char *usage; /* what follows the name */
	const char *summary;
	const char *example;
	const struct command_option *options; /* may be NULL */
	enum fabric_option_set fabric_options;
	enum operands operands;
	/* Returns the exit status, or -errno with `err`, where EINVAL is a mistake in the call. */
	int (*run)(const struct arguments *arguments, struct error *err);
};

extern const struct command command_address, command_wait, command_counter, command_decode,
	command_demo, command_doctor, command_down, command_fault, command_gid, command_link,
	command_log, command_nodes, command_report, command_route, command_run, command_simulate,
	command_sm, command_status, command_sweep, command_top, command_topo, command_up,
	command_why;

/* Runs `topo diff`. */
int topo_diff(const struct arguments *arguments, struct error *err);

/* Returns NULL if no command has this name. */
const struct command *command_find(const char *name);

void help_print_overview(void);
void help_print_command(const struct command *command);

/* Picks the fabric that the command line means. The client shows its waits as progress, and copies
 * the service's new warnings to stderr. Close it on failure too. */
int command_open_client(struct client *client, const struct arguments *arguments,
			struct error *err);
/* Sends one request to that fabric, which must be running. It takes over `request`. */
int command_query(const struct arguments *arguments, const char *command, json_t *request,
		  json_t **result, struct error *err);

struct topology;

/* Loads a file or a shape as topology_load does, and shows the first few of its warnings. */
int command_load_topology(struct topology *topology, const char *source, struct error *err);

/* Returns NULL unless the command's table has this option, or it is --help. */
const struct command_option *command_find_option(const struct command *command, const char *name);
bool command_takes_fabric_option(const struct command *command, const char *name);

/* `words` follow the command's name and end with NULL. Release the result on failure too. */
int arguments_parse(const struct command *command, char **words, struct arguments *arguments,
		    struct error *err);
void arguments_release(struct arguments *arguments);

/* Returns every value of one of the command's options, with "" for a flag, or NULL if it was not
 * given. */
json_t *arguments_values(const struct arguments *arguments, const char *option);
/* Returns the last of those values, or NULL. */
const char *arguments_value(const struct arguments *arguments, const char *option);

/* Reads a duration as a fault rule has it, or a bare number of seconds. Returns 0 or -EINVAL. */
int arguments_read_time(const char *option, const char *text, uint64_t *time_ns, struct error *err);
/* Appends each rule of the file to the fabric options, as a --fault. */
int rules_read_file(const char *path, json_t *options, struct error *err);
