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
