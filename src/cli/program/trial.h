/* cli/program/trial.h: runs a command unattended, for a limited time, and leaves nothing of it. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct trial {
	char **words;	     /* verbfab's own arguments, from its name on */
	uint64_t timeout_ns; /* or TIME_NEVER */
	pid_t spared;	     /* a child of ours that is no part of the trial */
	int output;	     /* takes its stdout and stderr */

	bool hung;
	int ending; /* as from waitpid */
};

/* Returns 0, or -errno, which is -EINTR if we were told to end. */
int trial_run(struct trial *trial, struct error *err);
