/* topology/file/scan.h: takes tokens from the front of a line.
 * Each call skips blanks first, and moves `at` past a token only if it is there. */
#pragma once

#include "base/util.h"

static inline bool scan_is_digit(char character)
{
	return character >= '0' && character <= '9';
}

static inline bool scan_is_letter(char character)
{
	return (character | 0x20) >= 'a' && (character | 0x20) <= 'z';
}

/* Returns the next character. */
static inline char scan_peek(char **at)
{
	while (**at == ' ' || **at == '\t')
		++*at;
	return **at;
}

static inline bool scan_char(char **at, char wanted)
{
	if (scan_peek(at) != wanted)
		return false;
	++*at;
	return true;
}

/* At the end of the line, or of what precedes its comment. */
static inline bool scan_is_done(char **at)
{
	return scan_peek(at) == '\0' || **at == '#';
}

/* `word` is in lower case, and matches either. No letter may follow. */
static inline bool scan_word(char **at, const char *word)
{
	scan_peek(at);

	char *next = *at;

	for (; *word; word++, next++)
		if ((*next | 0x20) != *word)
			return false;
	if (scan_is_letter(*next))
		return false;
	*at = next;
	return true;
}

/* In `base`, 10 or 16, or in hexadecimal after 0x. False too if it overflows. */
bool scan_number(char **at, uint32_t base, uint64_t *number);

/* Ends the string in place at its closing quote. NULL if either quote is missing. */
char *scan_quoted(char **at);
