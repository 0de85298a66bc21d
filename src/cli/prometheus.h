/* cli/prometheus.h: prints a fabric's state in the text format that Prometheus collects. */
#pragma once

#include "cli/command.h"

int prometheus_print(const struct arguments *arguments, struct error *err);
