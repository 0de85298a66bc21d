/* cli/rules.h: the fault rules of a command line: reads their file, and tells which did nothing. */
#pragma once

#include "cli/connection.h"

/* Appends each rule of the file to the fabric options, as a --fault. */
int rules_read_file(const char *path, json_t *options, struct error *err);
/* Warns of each rule among the connection's options that has not fired. */
void rules_report_unfired(struct connection *connection);
