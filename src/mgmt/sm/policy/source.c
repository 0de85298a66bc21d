#include "mgmt/sm/policy/source.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define SOURCE_MAX_BYTES (64 << 20)
#define WARNINGS_SHOWN 100

int source_load(struct policy_source *source)
{
	return text_read(&source->text, source->path, SOURCE_MAX_BYTES, source->err);
}

static PRINTF_LIKE(3, 0) int complain(const struct policy_source *source, struct error *err,
				      const char *format, va_list arguments)
{
	char cause[sizeof(err->text)];

	(void)vsnprintf(cause, sizeof(cause), format, arguments);
	return source->path ? fail(err, EINVAL, "%s:%u: %s", source->path, source->text.line, cause)
			    : fail(err, EINVAL, "%s", cause);
}

int source_fail(const struct policy_source *source, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	complain(source, source->err, format, arguments);
	va_end(arguments);
	return -EINVAL;
}

void source_warn(struct policy_source *source, const char *format, ...)
{
	struct error warning;
	va_list arguments;

	if (!source->warn)
		return;
	va_start(arguments, format);
	complain(source, &warning, format, arguments);
	va_end(arguments);
	log_warning("%s", warning.text);
	source->warn = ++source->warning_count < WARNINGS_SHOWN;
	if (!source->warn)
		log_warning("%s: further warnings are not shown", source->path);
}

int source_number(const struct policy_source *source, const char *what, const char *text,
		  uint64_t min, uint64_t max, uint64_t *value)
{
	char *end;

	text = text ? text : "";
	errno = 0;
	*value = strtoull(text, &end, 0);
	if (isdigit((unsigned char)*text) && !*end && !errno && *value >= min && *value <= max)
		return 0;
	if (max > UINT8_MAX)
		return source_fail(source,
				   "%s cannot be \"%.60s\"; give a number from %" PRIu64
				   " to %#" PRIx64 ", with 0x before a hexadecimal one",
				   what, text, min, max);
	return source_fail(source,
			   "%s cannot be \"%.60s\"; give a number from %" PRIu64 " to %" PRIu64,
			   what, text, min, max);
}

char *source_next_line(struct policy_source *source)
{
	char *line = text_next_line(&source->text);

	return source_cut(&line, "#");
}

char *source_cut(char **rest, const char *delimiters)
{
	char *piece = strsep(rest, delimiters);

	if (!piece)
		return NULL;
	while (isspace((unsigned char)*piece))
		piece++;
	for (char *end = strchr(piece, '\0'); end > piece && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	return piece;
}
