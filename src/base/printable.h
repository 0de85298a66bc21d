/* base/printable.h: tells the characters that show as themselves from those that steer a display.
 * It needs only libc, so it is safe inside a program. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct character {
	size_t length; /* in bytes; 1 for a byte that is not UTF-8 */
	bool is_utf8;
	/* False for controls, line breaks, marks of direction and what XML forbids. */
	bool is_printable;
};

/* The first character of a text that is not empty. */
struct character character_at(const char *text);

bool is_printable(const char *text);
/* Puts a ? for each character that is not printable, in place. Returns `text`. */
char *make_printable(char *text);
/* The same, but only for each byte that is not UTF-8. */
char *make_utf8(char *text);
