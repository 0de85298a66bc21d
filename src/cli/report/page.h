/* cli/report/page.h: writes the report's HTML, which has no script and refers to nothing else. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* `facts` is the service's snapshot of traffic, with "log" and "log_left_out" added. */
int page_write(json_t *facts, FILE *out, struct error *err);
