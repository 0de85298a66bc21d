#include "base/error.h"

#include "base/printable.h"
#include "base/sys.h"
#include "base/util.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void (*log_before_warning)(void);

const char *shortage_remedy(int code)
{
	switch (code) {
	case EMFILE:
		return "raise `ulimit -n`, the limit on file descriptors";
	case ENFILE:
		return "end some programs, or raise fs.file-max";
	case ENOMEM:
		return "free some memory, or raise `ulimit -v`";
	case ENOSPC:
	case EDQUOT:
		return "make room on that disk";
	case EFBIG:
		return "raise `ulimit -f`, the limit on a file's size";
	default:
		return NULL;
	}
}

/* Returns where the system's words for a shortage end in the text, or NULL. */
static char *find_cause(char *text, int code)
{
	char *cause = shortage_remedy(code) ? strstr(text, strerror(code)) : NULL;

	return cause ? cause + strlen(strerror(code)) : NULL;
}

/* Whoever reports a failed call suspects the path or its permissions. If the text gives a shortage
 * as the cause, this puts in the right remedy and code. `last_errno` is what a %m stood for. */
static void shortage_advise(struct error *err, int last_errno)
{
	const int code = find_cause(err->text, last_errno) ? last_errno : err->code;
	char *end = find_cause(err->text, code);
	char other[sizeof(err->text)] = "";

	if (!end && code == ENOMEM)
		end = strchr(err->text, ';') ? NULL : strchr(err->text, '\0');
	if (!end || strstr(end, "ulimit") || strstr(end, "room"))
		return;
	/* Another file or folder may be on another disk. */
	if ((code == ENOSPC || code == EDQUOT) && has_prefix(end, "; "))
		(void)snprintf(other, sizeof(other), ", or%s", end + 1);
	(void)snprintf(end, sizeof(err->text) - (size_t)(end - err->text), "; %s%s",
		       shortage_remedy(code), other);
	err->code = code;
}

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
