/* cli/commands/run.c: runs a program on a fabric, and holds the fabric meanwhile. */
#include "cli/capture.h"
#include "cli/connection.h"
#include "cli/join.h"
#include "cli/output.h"
#include "cli/program/child.h"
#include "cli/program/inspect.h"
#include "cli/program/variables.h"
#include "cli/report/report.h"
#include "cli/rules.h"
#include "service/directory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>

static int join(struct connection *connection, const struct arguments *arguments, struct error *err)
{
	json_t *reply;
	int status = join_fabric(connection, arguments, &reply, err);

	if (status == 0)
		status = variables_set(connection->path,
				       (uint32_t)output_number(reply, "node_index"), err);
	output_give_notices(reply);
	json_decref(reply);
	return status;
}

/* Waits for a fabric that ends with us, so that the next command does not meet it. */
static int leave(struct connection *connection, struct error *err)
{
	json_t *reply;
	int status = connection_call(connection, "leave", NULL, &reply, err);

	if (status == 0 && json_is_true(json_object_get(reply, "ending")))
		status = connection_wait_for_end(connection, err);
	json_decref(reply);
	if (status == -ECONNRESET)
		fail(err, ECONNRESET, "fabric \"%s\" ended before the command did",
		     directory_fabric_name(connection->path));
	return status;
}

static int run_program(struct connection *connection, struct report_file *report,
		       const struct check *check, char **words, int *ending, struct error *err)
{
	char path[PATH_MAX];
	struct error trouble;
	const bool exists = inspect_locate(words[0], path);

	if (exists)
		inspect_warn(path);

	const int status = child_run(words, exists ? path : NULL, ending, err);

	if (report->path && report_write(report, connection, false, &trouble)) {
		log_warning("%s", trouble.text);
		if (*ending == 0)
			*ending = W_EXITCODE(EXIT_FAILURE, 0);
	}
	rules_report_unfired(connection);
	check_unlink(check);
	if (leave(connection, &trouble))
		log_warning("%s", trouble.text);
	return status;
}

static int run(const struct arguments *arguments, struct error *err)
{
	struct connection connection;
	struct report_file report = { .fd = -1 };
	struct check check = { 0 };
	int ending = 0;

	if (!arguments->operands[0])
		return fail(err, EINVAL, "`run` needs a command, as in `%s`", command_run.example);

	int status = connection_init(&connection, arguments, err);

	if (status == 0)
		status = report_file_open(&report, arguments->report, err);
	if (status == 0)
		status = capture_option_open(&connection, arguments, err);
	if (status == 0)
		status = join(&connection, arguments, err);
	if (status == 0)
		status = capture_option_start(&connection, arguments, err);
	if (status == 0)
		status = check_begin(&check, arguments->check, connection.path, err);
	if (status == 0)
		status = run_program(&connection, &report, &check, arguments->operands, &ending,
				     err);
	else if (connection.is_founder && status != -ETIMEDOUT)
		leave(&connection, NULL);
	report_file_close(&report);
	connection_close(&connection);
	return check_end(&check, status ? status : child_mirror_ending(ending));
}

const struct command command_run = {
	.name = "run",
	.usage = "[--fabric NAME | --private] [--node NAME] [--check[=strict]] [FABRIC OPTIONS] -- "
		 "COMMAND...",
	.summary = "Run a program on a fabric, starting the fabric if need be.",
	.example = "verbfab run --node a -- ibv_devinfo",
	.takes = TAKES_FABRIC | TAKES_PRIVATE | TAKES_NODE | TAKES_CHECK | TAKES_FABRIC_OPTIONS |
		 TAKES_REPORT | TAKES_PROGRAM,
	.run = run,
};
