/* net/route_report.h: says in words where a queue pair's packets end. */
#pragma once

#include "core/registry.h"

void fabric_report_route(const struct device *from, const struct qp *qp,
			 struct route_report *report);
