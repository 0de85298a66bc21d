/* cli/commands/report.c: writes a page about a running fabric. */
#include "cli/report/report.h"

static int report(const struct arguments *arguments, struct error *err)
{
	struct connection connection;
	struct report_file file = { .fd = -1 };
	int status = connection_init(&connection, arguments, err);

	if (status == 0)
		status = report_file_open(&file, arguments->file, err);
	if (status == 0)
		status = report_write(&file, &connection, arguments->wants_json, err);
	report_file_close(&file);
	connection_close(&connection);
	return status;
}

const struct command command_report = {
	.name = "report",
	.usage = "[FILE] [--fabric NAME] [--json]",
	.summary = "Write an HTML page of a fabric's topology, load, queue pairs and errors.",
	.example = "verbfab report fabric.html",
	.takes = TAKES_FABRIC | TAKES_JSON | TAKES_FILE,
	.run = report,
};
