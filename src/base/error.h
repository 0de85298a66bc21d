/* base/error.h: an error that carries its cause and remedy to whoever reports it, and the
 * warnings that have nobody to be returned to. */
#pragma once

#include "base/util.h"

#include <stdbool.h>
#include <stddef.h>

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
/* Lets a program clear the terminal's line before each warning. NULL unless the program sets it. */
extern void (*log_before_warning)(void);

/* What to do if the errno says that descriptors, memory or disk have run out, or else NULL. */
const char *shortage_remedy(int code);
