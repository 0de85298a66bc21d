/* service/log_control.h: the service's part in the log of explanations. */
#pragma once

#include "core/registry.h"

#include <jansson.h>

/* A process that wants its explanations on stderr. All zero while it does not. */
struct listening {
	struct explain_listener *listener;
	struct message_fds fds;
};

/* Takes `fds` over, unless it fails. Returns 0 or -errno. */
int listening_start(struct listening *listening, struct registry *registry, int32_t pid,
		    struct message_fds *fds);
void listening_stop(struct listening *listening, struct registry *registry);

/* {"entries": [...], "lost": N}, oldest first. */
json_t *log_control_describe(struct registry *registry);
