/* cli/commands/run/run.c: `run` and `demo`, which run a program on a fabric and hold the fabric
 * meanwhile. */
#include "cli/commands/run/run.h"

#include "base/executable.h"
#include "cli/command.h"
#include "cli/commands/report/report.h"
#include "cli/commands/run/check.h"
#include "cli/output.h"
#include "client/directory.h"
#include "client/launch.h"
#include "client/options.h"
#include "fault/rule.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns the run's exit status, given the program's. */
static int judge(uint64_t findings, int status)
{
	if (!findings)
		return status;
	log_warning("--check=strict fails the run: %ju finding%s", (uintmax_t)findings,
		    findings == 1 ? "" : "s");
	return status ?: EXIT_FAILURE;
}

/* Returns an object whose keys are the rules' texts, as the service spells them. */
static json_t *given_rules(const json_t *options)
{
	json_t *given = json_object();

	for (size_t i = 0; i < json_array_size(options); i++) {
		const char *text = fabric_option_text(options, i, FAULT_OPTION);
		struct rule rule;

		if (text && rule_parse(text, &rule, NULL) == 0)
			json_object_set_new(given, rule.text, json_true());
	}
	return given;
}

/* Warns of each rule among the connection's options that has not fired, and counts them. A strict
 * run answers for all the rules of its private fabric, whichever command gave them. */
static size_t rules_report_unfired(struct client *client, bool is_strict)
{
	const bool owns_all = is_strict && client->is_founder && directory_is_private(client->path);
	json_t *given = given_rules(client->options), *reply = NULL, *rule;
	size_t i, count = 0;

	if (owns_all || json_object_size(given))
		client_call(client, "fault_list", NULL, &reply, &(struct error){ 0 });
	json_array_foreach(json_object_get(reply, "rules"), i, rule) {
		if (output_number(rule, "fired") ||
		    (!owns_all && !json_object_get(given, output_text(rule, "rule"))))
			continue;
		log_warning("fault rule \"%s\" never fired: %s", output_text(rule, "rule"),
			    output_text(rule, "why_unfired"));
		count++;
	}
	json_decref(reply);
	json_decref(given);
	return count;
}

/* Under --chaos, the seed of the rules goes into `untold`, since a failure's command will have it.
 */
static int join(struct client *client, const struct arguments *arguments, json_t **untold,
		struct error *err)
{
	json_t *reply;
	int status = client_join(client, arguments->node, &reply, err);

	if (status == 0)
		status = variables_set(client->path, (uint32_t)output_number(reply, "node_index"),
				       json_is_true(json_object_get(reply, "timed")), err);
	if (arguments_value(arguments, "chaos")) {
		*untold = json_pack("{sO*}", "random_seed", json_object_get(reply, "random_seed"));
		json_object_del(reply, "random_seed");
	}
	output_give_warnings(reply);
	json_decref(reply);
	return status;
}

/* Waits for a fabric that ends with us, so that the next command does not meet it. */
static int leave(struct client *client, struct error *err)
{
	json_t *reply;
	int status = client_call(client, "leave", NULL, &reply, err);

	if (status == 0 && json_is_true(json_object_get(reply, "ending"))) {
		status = client_wait_for_end(client, err);
		child_warn_of_daemon();
	}
	json_decref(reply);
	if (status == -ECONNRESET)
		fail(err, ECONNRESET, "fabric \"%s\" ended before the command did",
		     directory_fabric_name(client->path));
	return status;
}

static int run_program(struct client *client, struct report_file *report, const struct check *check,
		       char **words, int *ending, struct error *err)
{
	char path[PATH_MAX];
	struct error trouble;
	const bool exists = executable_locate(words[0], path, PATH_MAX);
	const int status = child_run(words, exists ? path : NULL, ending, err);

	if (report->path && report_write(report, client, false, &trouble)) {
		log_warning("%s", trouble.text);
		if (*ending == 0)
			*ending = W_EXITCODE(EXIT_FAILURE, 0);
	}
	if (rules_report_unfired(client, check->is_strict) && check->is_strict) {
		log_warning("--check=strict fails the run: a fault rule never fired");
		*ending = *ending ?: W_EXITCODE(EXIT_FAILURE, 0);
	}
	check_unlink(check);
	if (leave(client, &trouble))
		log_warning("%s", trouble.text);
	return status;
}

static int run(const struct arguments *arguments, struct error *err)
{
	const char *capture = arguments_value(arguments, "capture");
	struct client client;
	struct report_file report = { .fd = -1 };
	struct check check;
	int ending = 0;
	json_t *repetition = NULL, *untold = NULL;

	if (!arguments->operands[0])
		return fail(err, EINVAL, "`run` needs a command, as in `%s`", command_run.example);

	int status = check_prepare(&check, arguments, err);

	if (status) {
		check_end(&check);
		return status;
	}
	status = command_open_client(&client, arguments, err);
	if (status == 0)
		status = report_file_open(&report, arguments_value(arguments, "report"), err);
	if (status == 0)
		status = client_open_capture(&client, capture, err);
	if (status == 0)
		status = join(&client, arguments, &untold, err);
	if (status == 0)
		status = client_start_capture(&client, capture, err);
	if (status == 0)
		status = check_begin(&check, client.path, err);
	if (status == 0)
		status = chaos_begin(arguments, &client, &repetition, err);
	if (status == 0)
		status = run_program(&client, &report, &check, arguments->operands, &ending, err);
	else if (client.is_founder && status != -ETIMEDOUT)
		leave(&client, NULL);
	report_file_close(&report);
	client_close(&client);

	const uint64_t findings = check_end(&check);

	/* Mirroring a signal does not return. */
	if (WIFSIGNALED(ending))
		chaos_conclude(repetition, untold, true);
	status = judge(findings, status ? status : child_mirror_ending(ending));
	if (!WIFSIGNALED(ending))
		chaos_conclude(repetition, untold, status > 0);
	json_decref(untold);
	json_decref(repetition);
	return status;
}

static const struct command_option run_options[] = {
	OPTION_FABRIC,
	{ "private", .help = "make a fabric for this command and its children alone" },
	OPTION_NODE,
	{ "check", .help = "explain errors on stderr; with =strict, they fail the run",
	  .mode = "strict" },
	{ "chaos", .help = "use all of hardware's freedom of timing and order; see --seed" },
	{ "suppress", "ID|FILE",
	  .help = "accept the findings with these IDs, or those that the file names" },
	OPTION_CAPTURE,
	{ "report", "FILE", .help = "write an HTML page about the fabric when the command ends" },
	OPTION_FAULTS,
	{ 0 },
};

const struct command command_run = {
	.name = "run",
	.usage = "[--fabric NAME | --private] [--node NAME] [--check[=strict]] [--chaos] "
		 "[FABRIC OPTIONS] -- COMMAND...",
	.summary = "Run a program on a fabric, starting the fabric if need be.",
	.example = "verbfab run --node a -- ibv_devinfo",
	.options = run_options,
	.fabric_options = FABRIC_OPTIONS_ALL,
	.operands = OPERANDS_PROGRAM,
	.run = run,
};

/* Hands over to the installed script that runs perftest between two nodes. */
static int demo(const struct arguments *arguments UNUSED, struct error *err)
{
	char script[PATH_MAX];
	const int status = installation_find(DEMO_FILE, script, err);

	if (status)
		return status;

	char self[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0)
		execl(self, self, "run", "--private", "--", script, self, NULL);
	return fail(err, errno, "cannot run verbfab again: %s; install it again", strerror(errno));
}

const struct command command_demo = {
	.name = "demo",
	.usage = "[--help]",
	.summary = "Run stock perftest between two nodes of a private fabric.",
	.example = "verbfab demo",
	.run = demo,
};
