/* base/error.h: an error that carries its cause and remedy to whoever reports it. */
#pragma once

#include "base/util.h"

struct error {
	int code; /* a positive errno */
	char text[512];
};

/* Fills `err`, which may be NULL, and returns -code. */
int fail(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Writes "verbfab: TEXT\n" to stderr in one piece, without stdio's locks, and keeps errno.
 * TEXT is made printable, so it may quote anybody's bytes. */
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
/* For a process with one thread whose stderr appends to its own file: empties that at this size. */
void log_limit(size_t max_bytes);
