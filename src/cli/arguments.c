#include "cli/arguments.h"

#include "base/text.h"
#include "client/options.h"
#include "fault/faults.h"
#include "fault/rule.h"
#include "routing/routing.h"
#include "topology/topology.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Stops once the copy is past the limit of any kind of file, so that its reader refuses it. */
static bool copy_stream(int from, int to)
{
	char data[1 << 16];

	for (size_t total = 0; total <= TOPOLOGY_MAX_BYTES;) {
		const ssize_t length = read(from, data, sizeof(data));

		if (length <= 0)
			return length == 0;
		if (write(to, data, (size_t)length) != length)
			return false;
		total += (size_t)length;
	}
	return true;
}

/* Only we can read our pipe. The copy stays open until we end, long after the service read it. */
static int lend_copy(const char *given, char source[PATH_MAX], struct error *err)
{
	const int stream = open(given, O_RDONLY | O_CLOEXEC);
	const int copy = stream < 0 ? -1 : memfd_create("topology", MFD_CLOEXEC);
	const int status = copy >= 0 && copy_stream(stream, copy)
				   ? 0
				   : fail(err, EINVAL, "cannot read %s: %m; give a file", given);

	if (stream >= 0)
		close(stream);
	(void)snprintf(source, PATH_MAX, "/proc/%d/fd/%d", getpid(), copy);
	return status;
}

/* The loader tells a bad shape from a missing file, and does so before a service starts. */
static int check_shape(const char *given, char source[PATH_MAX], struct error *err)
{
	struct topology topology;
	const int status = shape_is_named(given) ? 0 : topology_load(&topology, given, NULL, err);

	(void)snprintf(source, PATH_MAX, "%s", given);
	return status;
}

/* The same for an option that always names a file. */
static int file_source_resolve(const char *given, char source[PATH_MAX], struct error *err)
{
	struct stat facts;

	if (!stat(given, &facts) && !S_ISFIFO(facts.st_mode) && realpath(given, source))
		return 0;
	return lend_copy(given, source, err);
}

/* A shape stays as it is, and a file gets its absolute path. Returns 0 or -errno. */
static int topology_source_resolve(const char *given, char source[PATH_MAX], struct error *err)
{
	return access(given, F_OK) ? check_shape(given, source, err)
				   : file_source_resolve(given, source, err);
}

#define RULE_FILE_MAX_BYTES (4 << 20)

static int take_rule_lines(struct text *text, const char *path, json_t *options, struct error *err)
{
	const size_t before = json_array_size(options);

	for (char *line; (line = text_next_line(text));) {
		struct error cause;
		struct rule rule;

		*strchrnul(line, '#') = '\0';
		if (!*line)
			continue;
		if (rule_parse(line, &rule, &cause))
			return fail(err, EINVAL, "%s:%u: %s", path, text->line, cause.text);
		if (json_array_size(options) - before == FAULTS_MAX)
			return fail(err, EINVAL,
				    "%s:%u: a fabric holds at most %u fault rules; merge some by "
				    "wider selectors",
				    path, text->line, FAULTS_MAX);
		json_array_append_new(options, json_pack("[ss]", FAULT_OPTION, rule.text));
	}
	if (json_array_size(options) == before)
		log_warning("%s has no fault rule; write one on each line", path);
	return 0;
}

int rules_read_file(const char *path, json_t *options, struct error *err)
{
	struct text text;

	if (text_read(&text, path, RULE_FILE_MAX_BYTES, err))
		return -(err->code = EINVAL);

	const int status = take_rule_lines(&text, path, options, err);

	text_release(&text);
	return status;
}

#define OPTION_NAME_MAX 64

struct plain_option {
	const char *name;
	const char *argument; /* NULL for a flag */
	const char *help;
	uint32_t needs; /* the TAKES_* bit, or 0 if every command takes it */
	size_t field;	/* in struct arguments: a string, or a bool for a flag */
};

#define FIELD(member) offsetof(struct arguments, member)

static const struct plain_option plain_options[] = {
	{ "fabric", "NAME", "act on this fabric, not the enclosing or the default one",
	  TAKES_FABRIC, FIELD(fabric) },
	{ "private", NULL, "make a fabric for this command and its children alone", TAKES_PRIVATE,
	  FIELD(is_private) },
	{ "node", "NAME", "run on this node, which is added unless there is a topology", TAKES_NODE,
	  FIELD(node) },
	{ "check", NULL, "explain errors on stderr; with =strict, they fail the run", TAKES_CHECK,
	  FIELD(check) },
	{ "capture", "FILE", "write the fabric's packets to this pcap file", TAKES_FABRIC_OPTIONS,
	  FIELD(capture) },
	{ "report", "FILE", "write an HTML page about the fabric when the command ends",
	  TAKES_REPORT, FIELD(report) },
	{ "format", "svg|dot", "draw as SVG, the default, or for Graphviz", TAKES_FORMAT,
	  FIELD(format) },
	{ "faults", "FILE", "take fault rules from this file, one on each line",
	  TAKES_FABRIC_OPTIONS, FIELD(faults) },
	{ "timeout", "TIME", "count a run as hung after this long", TAKES_TIMEOUT, FIELD(timeout) },
	{ "engine", "NAME", "route with " ENGINE_NAMES, TAKES_ENGINE, FIELD(engine) },
	{ "without", "NODE[:PORT]", "let this node or cable fail; may be repeated",
	  TAKES_ROUTE_OPTIONS, FIELD(without) },
	{ "dump", "DIR", "write the tables there, in OpenSM's files", TAKES_ROUTE_OPTIONS,
	  FIELD(dump) },
	{ "tables", "DIR", "check the tables that OpenSM dumped there", TAKES_ROUTE_OPTIONS,
	  FIELD(tables) },
	{ "once", NULL, "bring the subnet up, and end", TAKES_MANAGER, FIELD(once) },
	{ "adapter", "NAME", "manage the subnet from this adapter", TAKES_MANAGER, FIELD(adapter) },
	{ "port", "N", "and from this port of it", TAKES_MANAGER, FIELD(port) },
	{ "interval", "TIME", "take a sample this often; by default every second", TAKES_SAMPLING,
	  FIELD(interval) },
	{ "count", "N", "end after this many samples", TAKES_SAMPLING, FIELD(count) },
	{ "prometheus", NULL, "print metrics for Prometheus", TAKES_PROMETHEUS,
	  FIELD(wants_prometheus) },
	{ "json", NULL, "print the result as JSON", TAKES_JSON, FIELD(wants_json) },
	{ "help", NULL, "print this help", 0, FIELD(wants_help) },
};

struct parser {
	const struct command *command;
	char **next;
	char name[OPTION_NAME_MAX];
	const char *value; /* of the option in hand, or NULL */
	struct error *err;
};

static const struct plain_option *find_plain_option(const char *name, uint32_t takes)
{
	for (size_t i = 0; i < ARRAY_SIZE(plain_options); i++)
		if (strcmp(plain_options[i].name, name) == 0 && !(plain_options[i].needs & ~takes))
			return &plain_options[i];
	return NULL;
}

static int take_value(struct parser *parser, const char *argument)
{
	if (!argument && parser->value)
		return fail(parser->err, EINVAL, "--%s takes no value; leave out \"=%s\"",
			    parser->name, parser->value);
	if (!argument)
		return 0;
	if (!parser->value && *parser->next && strncmp(*parser->next, "--", 2) != 0)
		parser->value = *parser->next++;
	if (!parser->value || !*parser->value)
		return fail(parser->err, EINVAL, "--%s needs a value; write --%s %s", parser->name,
			    parser->name, argument);

	json_t *text = json_string(parser->value);

	if (!text)
		return fail(parser->err, EINVAL, "the value of --%s is not UTF-8; choose another",
			    parser->name);
	json_decref(text);
	return 0;
}

static int take_plain_option(struct parser *parser, const struct plain_option *option,
			     struct arguments *arguments)
{
	void *field = (char *)arguments + option->field;

	if (option->field == FIELD(faults))
		return rules_read_file(parser->value, arguments->fabric_options, parser->err);
	if (option->field == FIELD(without)) {
		if (!arguments->without)
			arguments->without = json_array();
		json_array_append_new(arguments->without, json_string(parser->value));
	} else if (option->argument) {
		*(const char **)field = parser->value;
	} else {
		*(bool *)field = true;
	}
	return 0;
}

/* Its value is optional, so only an equals sign can give it. */
static int take_check(struct parser *parser, struct arguments *arguments)
{
	if (parser->value && strcmp(parser->value, "strict") != 0)
		return fail(parser->err, EINVAL,
			    "--check has no mode \"%s\"; write --check or --check=strict",
			    parser->value);
	arguments->check = parser->value ? CHECK_STRICT : MAX(arguments->check, CHECK_ON);
	return 0;
}

static int take_fabric_option(struct parser *parser, const struct fabric_option *option,
			      struct arguments *arguments)
{
	const char *text = parser->value ? parser->value : "";
	const enum policy_option_id id = policy_option_find(option->name);
	struct fabric_options trial = { 0 };
	char source[PATH_MAX];

	if (strcmp(option->name, TOPOLOGY_OPTION) == 0) {
		if (topology_source_resolve(text, source, parser->err))
			return -parser->err->code;
		text = source;
	}
	if (id < POLICY_OPTIONS && policy_option_is_file(id)) {
		if (file_source_resolve(text, source, parser->err))
			return -parser->err->code;
		text = source;
	}

	json_t *pair = json_pack("[ss]", option->name, text);

	if (json_array_append_new(arguments->fabric_options, pair))
		return fail(parser->err, EINVAL, "the value of --%s is not UTF-8; give another",
			    option->name);
	if (id < POLICY_OPTIONS)
		arguments->policy.given[id] = json_string_value(json_array_get(pair, 1));
	/* A bad value is refused before a service starts. */
	return option->parse(&trial, text, parser->err);
}

/* `verbfab sm` takes those of the fabric options that are the manager's. */
static bool takes_fabric_option(uint32_t takes, const char *name)
{
	return takes & TAKES_FABRIC_OPTIONS ||
	       (takes & TAKES_MANAGER && policy_option_find(name) < POLICY_OPTIONS);
}

/* Not getopt_long: an abbreviation that it accepts today would break with the next option. */
static int take_option(struct parser *parser, const char *word, struct arguments *arguments)
{
	const uint32_t takes = parser->command->takes;
	const char *name = strcmp(word, "-h") == 0 ? "help" : word[1] == '-' ? word + 2 : "";
	const char *equals = strchrnul(name, '=');

	(void)snprintf(parser->name, sizeof(parser->name), "%.*s", (int)(equals - name), name);
	parser->value = *equals ? equals + 1 : NULL;

	const struct plain_option *plain = find_plain_option(parser->name, takes);
	const struct fabric_option *shared =
		takes_fabric_option(takes, parser->name) ? fabric_option_find(parser->name) : NULL;

	if (!plain && !shared)
		return fail(parser->err, EINVAL, "`%s` has no option %s; see `verbfab %s --help`",
			    parser->command->name, word, parser->command->name);
	if (plain && plain->field == FIELD(check))
		return take_check(parser, arguments);
	if (take_value(parser, plain ? plain->argument : shared->argument))
		return -EINVAL;
	return plain ? take_plain_option(parser, plain, arguments)
		     : take_fabric_option(parser, shared, arguments);
}

/* Takes the options and the file, and leaves only the operands in the words. */
static int take_words(struct parser *parser, struct arguments *arguments)
{
	const uint32_t takes = parser->command->takes;
	char **kept = parser->next;
	bool has_options = true;

	arguments->operands = kept;
	while (*parser->next) {
		char *word = *parser->next++;

		if (has_options && strcmp(word, "--") == 0) {
			has_options = false;
		} else if (has_options && word[0] == '-' && word[1]) {
			const int status = take_option(parser, word, arguments);

			if (status)
				return status;
		} else if (takes & TAKES_FILE && !arguments->file) {
			arguments->file = word;
		} else {
			*kept++ = word;
			has_options = has_options && takes & TAKES_WORDS;
		}
	}
	*kept = NULL;
	return 0;
}

int arguments_parse(const struct command *command, char **words, struct arguments *arguments,
		    struct error *err)
{
	struct parser parser = { .command = command, .next = words, .err = err };

	*arguments = (struct arguments){ .fabric_options = json_array() };

	const int status = take_words(&parser, arguments);

	if (status)
		return status;
	if (policy_options_check(&arguments->policy, err))
		return -(err->code = EINVAL);
	if (arguments->operands[0] && !(command->takes & (TAKES_PROGRAM | TAKES_WORDS)))
		return fail(err, EINVAL, "`%s` does not take \"%s\"; write `verbfab %s %s`",
			    command->name, arguments->operands[0], command->name, command->usage);
	if (arguments->is_private && arguments->fabric)
		return fail(err, EINVAL, "--private and --fabric exclude each other; give one");
	return 0;
}

void arguments_release(struct arguments *arguments)
{
	json_decref(arguments->without);
	json_decref(arguments->fabric_options);
}

int arguments_read_time(const char *option, const char *text, uint64_t *time_ns, struct error *err)
{
	char spelled[64];
	struct error cause;
	const bool is_bare = !text[strspn(text, "0123456789.")];

	if ((size_t)snprintf(spelled, sizeof(spelled), "%s%s", text, is_bare ? "s" : "") >=
	    sizeof(spelled))
		return fail(err, EINVAL, "the value of --%s is too long; give a time such as 2s",
			    option);
	if (value_parse_duration(spelled, time_ns, &cause))
		return fail(err, EINVAL, "--%s cannot be \"%s\"; %s", option, text, cause.text);
	return 0;
}

static void print_option(const char *name, const char *argument, const char *help)
{
	char form[2 * OPTION_NAME_MAX];

	(void)snprintf(form, sizeof(form), "--%s %s", name, argument ? argument : "");
	printf("  %-21s %s\n", form, help);
}

void arguments_print_options(uint32_t takes)
{
	puts("\nOptions:");
	for (size_t i = 0; i < ARRAY_SIZE(plain_options); i++) {
		const struct plain_option *option = &plain_options[i];

		if (!(option->needs & ~takes))
			print_option(option->name, option->argument, option->help);
	}
	if (takes & TAKES_FABRIC_OPTIONS)
		puts("\nFabric options, fixed when a fabric starts:");
	for (const struct fabric_option *option = fabric_option_table; option->name; option++)
		if (takes_fabric_option(takes, option->name))
			print_option(option->name, option->argument, option->help);
}
