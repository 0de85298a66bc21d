/* client/channel.h: one request and its reply over a control connection, within a deadline. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* Returns 0 with `result`, or the service's own error, or one of these two:
 * -ETIMEDOUT at the deadline, and -ECONNRESET if the service ends without a reply. */
int channel_call(int socket, const json_t *request, uint64_t deadline_ns, json_t **result,
		 struct error *err);

/* Waits for the service's process to end. Returns 0 or -ETIMEDOUT. */
int channel_wait_for_end(int socket, uint64_t deadline_ns, struct error *err);
