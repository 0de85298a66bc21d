#include "base/error.h"

#include "base/printable.h"
#include "base/shortage.h"
#include "base/sys.h"
#include "base/warning_hook.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void (*log_before_warning)(void);

int fail(struct error *err, int code, const char *format, ...)
{
	if (err) {
		const int last_errno = errno;
		va_list args;

		va_start(args, format);
		err->code = code;
		(void)vsnprintf(err->text, sizeof(err->text), format, args);
		va_end(args);
		shortage_advise(err, last_errno);
		return -err->code;
	}
	return -code;
}

static size_t log_max_bytes, log_bytes;

void log_limit(size_t max_bytes)
{
	log_max_bytes = max_bytes;
}

static void make_room(size_t bytes)
{
	log_bytes += bytes;
	if (log_bytes > log_max_bytes && ftruncate(STDERR_FILENO, 0) == 0)
		log_bytes = bytes;
}

void log_warning(const char *format, ...)
{
	char line[1024] = "verbfab: ";
	size_t length = strlen(line);
	const int saved_errno = errno;
	va_list args;

	va_start(args, format);
	(void)vsnprintf(line + length, sizeof(line) - length, format, args);
	va_end(args);
	length = strlen(make_printable(line));
	line[length++] = '\n';
	if (log_before_warning)
		log_before_warning();
	if (log_max_bytes)
		make_room(length);
	sys_write(STDERR_FILENO, line, length);
	errno = saved_errno;
}
