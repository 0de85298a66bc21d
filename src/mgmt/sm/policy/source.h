/* mgmt/sm/policy/source.h: where a setting comes from, so that a complaint can point at it. */
#pragma once

#include "base/text.h"

struct policy_source {
	const char *path; /* NULL for the command line */
	struct text text;
	bool warn;
	uint32_t warning_count;
	struct error *err;
};

/* These return 0 or -errno. Release `text` afterwards. */
int source_load(struct policy_source *source);
int source_fail(const struct policy_source *source, const char *format, ...) PRINTF_LIKE(2, 3);
void source_warn(struct policy_source *source, const char *format, ...) PRINTF_LIKE(2, 3);
/* A number as C writes it. `what` names it in the complaint. */
int source_number(const struct policy_source *source, const char *what, const char *text,
		  uint64_t min, uint64_t max, uint64_t *value);

/* Without its comment. NULL after the last. */
char *source_next_line(struct policy_source *source);
/* As strsep, but without white space around the piece. */
char *source_cut(char **rest, const char *delimiters);
