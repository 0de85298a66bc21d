/* cli/commands/report/report.h: gathers what a fabric has done, and saves it as a page. */
#pragma once

#include "cli/report_file.h"
#include "client/client.h"

/* Writes the report to the file, or without one to stdout. */
int report_write(struct report_file *file, struct client *client, bool as_json, struct error *err);
