/* cli/program/check.h: turns on explanations for a run's programs, and counts their findings. */
#pragma once

#include "base/error.h"

#include <limits.h>

enum check_mode {
	CHECK_OFF,
	CHECK_ON,
	CHECK_STRICT,
};

struct check {
	char tally[PATH_MAX]; /* a file that grows by a byte for each finding; empty unless strict
			       */
	int fd;
};

/* Changes this process's environment, for its children to inherit. */
int check_begin(struct check *check, enum check_mode mode, const char *directory,
		struct error *err);
/* Comes before the fabric's directory may go. Findings still count afterwards. */
void check_unlink(const struct check *check);
/* Returns the run's exit status, given the program's. */
int check_end(struct check *check, int status);
