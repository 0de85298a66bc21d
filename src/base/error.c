#include "base/error.h"

#include "base/printable.h"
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
		va_list args;

		va_start(args, format);
		err->code = code;
		(void)vsnprintf(err->text, sizeof(err->text), format, args);
		va_end(args);
	}
	return -code;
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
	sys_write(STDERR_FILENO, line, length);
	errno = saved_errno;
}
