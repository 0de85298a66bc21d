/* service/traffic_qps.h: the queue pairs of a snapshot of traffic. */
#pragma once

#include "net/fabric.h"

#include <jansson.h>

/* Adds the counts to `row`, and returns it. */
json_t *traffic_add_counts(json_t *row, const struct usage *usage);

void traffic_add_qps(json_t *snapshot, const struct registry *registry, bool active_only,
		     size_t most);
void traffic_add_ended_qps(json_t *snapshot, const struct registry *registry);
