#include "cli/shell.h"

#include "base/error.h"
#include "base/printable.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%"

/* A script's lines and tabs may stand in plain quotes, which every shell reads. */
static bool needs_escapes(const char *word)
{
	for (; *word; word += character_at(word).length)
		if (!character_at(word).is_printable && *word != '\n' && *word != '\t')
			return true;
	return false;
}

/* Only this form can say any byte in printable ones. */
static void put_escaped(FILE *line, const char *word)
{
	(void)fputs("$'", line);
	for (; *word; word++)
		if (*word == ' ' || strchr(PLAIN_CHARACTERS, *word))
			(void)fputc(*word, line);
		else
			(void)fprintf(line, "\\%03o", (uint8_t)*word);
	(void)fputc('\'', line);
}

static void put_quoted(FILE *line, const char *word)
{
	const char *quote = *word && !word[strspn(word, PLAIN_CHARACTERS)] ? "" : "'";

	(void)fputs(quote, line);
	for (; *word; word++)
		(void)(*word == '\'' ? fputs("'\\''", line) : fputc(*word, line));
	(void)fputs(quote, line);
}

json_t *shell_line(json_t *words)
{
	char *text = NULL;
	size_t length;
	FILE *line = open_memstream(&text, &length);

	for (size_t i = 0; line && i < json_array_size(words); i++) {
		const char *word = json_string_value(json_array_get(words, i));

		(void)fputs(i ? " " : "", line);
		(needs_escapes(word) ? put_escaped : put_quoted)(line, word);
	}

	json_t *result = line && fclose(line) == 0 ? json_string_nocheck(text) : NULL;

	free(text);
	json_decref(words);
	return result;
}
