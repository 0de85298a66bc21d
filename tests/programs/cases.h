/* programs/cases.h: checks for a program whose cases are named on its command line. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EQUAL(got, wanted) check_equal((long)(got), (long)(wanted), #got, __LINE__)
#define OK(call) EQUAL((call) ? errno : 0, 0)
#define FAILS(call, code) EQUAL((call) ? errno : 0, code)
#define CASE(name)                                                                                 \
	{                                                                                          \
#name, name                                                                        \
	}

struct test_case {
	const char *name;
	void (*run)(void);
};

static inline void check_equal(long got, long wanted, const char *what, int line)
{
	if (got == wanted)
		return;
	printf("line %d: %s is %ld, not %ld\n", line, what, got, wanted);
	exit(EXIT_FAILURE);
}

/* Both lists end with a NULL name. Prints "ok CASE" for each. */
static inline int run_cases(const struct test_case *cases, char **names)
{
	(void)setvbuf(stdout, NULL, _IONBF, 0);
	for (; *names; names++) {
		for (const struct test_case *known = cases; known->name; known++) {
			if (strcmp(known->name, *names) != 0)
				continue;
			known->run();
			printf("ok %s\n", known->name);
		}
	}
	return 0;
}
