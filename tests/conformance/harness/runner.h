/* harness/runner.h: run one case in a process group of its own, bounded in time. */
#pragma once

#include "harness/fixture.h"
#include "harness/registry.h"

enum outcome {
	PASSED,
	FAILED,
	SKIPPED,
	FAILED_AS_EXPECTED, /* Only the caller, which knows the departures, gives this. */
	OUTCOMES
};

struct result {
	enum outcome outcome;
	const char *reason; /* valid until the next case runs */
};

void runner_init(void);
struct result runner_run(const struct test_case *test, const struct target *target, int limit_s);
