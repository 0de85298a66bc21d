/* cli/commands/status/metrics.h: a fabric's state and traffic, in the text format that Prometheus
 * collects. */
#pragma once

#include "cli/command.h"

/* Runs `status --prometheus`. Returns 0 or -errno. */
int metrics_print(const struct arguments *arguments, struct error *err);
