/* cli/route/report.h: what the checker found, as JSON and as text. */
#pragma once

#include "routing/check.h"

#include <jansson.h>

json_t *route_report_port(const struct topology *topology, struct port_ref port);

void route_report_add_check(json_t *report, const struct topology *topology,
			    const struct route_check *check, const struct congestion *congestion);

void route_report_print(json_t *report);
