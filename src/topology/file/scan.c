/* topology/file/scan.c: takes tokens from a line of a topology file, and reports what is wrong with
 * it. */
#include "topology/file/internal.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static uint32_t digit_value(char character)
{
	if (scan_is_digit(character))
		return (uint32_t)(character - '0');
	return scan_is_letter(character) ? (uint32_t)((character | 0x20) - 'a') + 10 : UINT32_MAX;
}

bool scan_number(char **at, uint32_t base, uint64_t *number)
{
	scan_peek(at);

	char *next = *at;
	uint64_t value = 0;

	if (next[0] == '0' && (next[1] | 0x20) == 'x') {
		base = 16;
		next += 2;
	}
	if (digit_value(*next) >= base)
		return false;
	for (uint32_t digit; (digit = digit_value(*next)) < base; next++)
		if (__builtin_mul_overflow(value, base, &value) ||
		    __builtin_add_overflow(value, digit, &value))
			return false;
	*number = value;
	*at = next;
	return true;
}

char *scan_quoted(char **at)
{
	if (scan_peek(at) != '"')
		return NULL;

	char *start = *at + 1, *end = strchr(start, '"');

	if (!end)
		return NULL;
	*end = '\0';
	*at = end + 1;
	return start;
}

#define PATH_SHOWN_BYTES 160

static void describe(struct error *message, struct place place, const char *format,
		     va_list arguments) PRINTF_LIKE(3, 0);

/* A long path loses its start, so that the remedy still fits. */
static void describe(struct error *message, struct place place, const char *format,
		     va_list arguments)
{
	const size_t path_length = strlen(place.path);
	const size_t cut = path_length - MIN(path_length, PATH_SHOWN_BYTES);
	const size_t length =
		(size_t)snprintf(message->text, sizeof(message->text),
				 "%s%s:%u: ", cut ? "..." : "", place.path + cut, place.line);

	vsnprintf(message->text + length, sizeof(message->text) - length, format, arguments);
}

int reader_fail(struct reader *reader, struct place place, const char *format, ...)
{
	struct error message;
	va_list arguments;

	va_start(arguments, format);
	describe(&message, place, format, arguments);
	va_end(arguments);
	return fail(reader->err, EINVAL, "%s%s", message.text,
		    reader->line_is_open ? " (the file ends within this line, so it may be cut off)"
					 : "");
}

void reader_warn(struct reader *reader, struct place place, const char *format, ...)
{
	struct error message;
	va_list arguments;

	va_start(arguments, format);
	describe(&message, place, format, arguments);
	va_end(arguments);
	warnings_add(reader->warnings, "%s", message.text);
}

int reader_fail_cut_off(struct reader *reader, struct place place)
{
	reader->line_is_open = false; /* it needs no further hint */
	return reader_fail(reader, place,
			   "the file is cut off in the middle of a node's record; "
			   "copy it again, or run ibnetdiscover again");
}

int reader_fail_syntax(struct reader *reader, const char *what, const char *example)
{
	return reader_fail(reader, reader->place, "cannot read this %s; write it like: %s", what,
			   example);
}

int reader_fail_memory(struct reader *reader)
{
	return fail(reader->err, ENOMEM, "out of memory for %s; make the fabric smaller",
		    reader->place.path);
}

const char *reader_full_name(const char *module, const char *name, char buffer[NAME_MAX_BYTES + 1])
{
	if (!module || strchr(name, '#'))
		return name;
	snprintf(buffer, NAME_MAX_BYTES + 1, "%s#%s", module, name);
	return buffer;
}
