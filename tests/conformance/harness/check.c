#include "harness/check.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct reason {
	/* The first process or thread to fail writes the text; later failures follow from it. */
	atomic_bool taken;
	char text[1024];
};

static struct reason *reason;
static _Thread_local char round_note[128];

void reason_init(void)
{
	reason = mmap(NULL, sizeof(*reason), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (reason == MAP_FAILED) {
		perror("verbfab-conformance: mmap");
		exit(EXIT_FAILURE);
	}
}

void reason_clear(void)
{
	reason->taken = false;
	memset(reason->text, 0, sizeof(reason->text));
}

const char *reason_text(void)
{
	return reason->text;
}

void note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(round_note, sizeof(round_note), format, arguments);
	va_end(arguments);
}

void fail_at(struct place at, const char *format, ...)
{
	char message[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (!atomic_exchange(&reason->taken, true))
		snprintf(reason->text, sizeof(reason->text), "%s:%d: %s%s%s", basename(at.file),
			 at.line, round_note, *round_note ? ": " : "", message);
	_exit(EXIT_FAILURE);
}

void fail_with_errno(struct place at, const char *text)
{
	fail_at(at, "%s failed: %s", text, strerror(errno));
}

void skip_unless(bool present, const char *why)
{
	if (present)
		return;
	snprintf(reason->text, sizeof(reason->text), "%s", why);
	_exit(EXIT_SKIPPED);
}

void check_equal(struct place at, const char *text, int64_t actual, int64_t expected)
{
	if (actual != expected)
		fail_at(at, "%s is %" PRId64 ", expected %" PRId64, text, actual, expected);
}

void check_at_least(struct place at, const char *text, int64_t actual, int64_t least)
{
	if (actual < least)
		fail_at(at, "%s is %" PRId64 ", expected at least %" PRId64, text, actual, least);
}

void check_refused(struct place at, const char *text, const void *object, int error)
{
	int actual = errno;

	if (object)
		fail_at(at, "%s succeeded, expected errno %d (%s)", text, error, strerror(error));
	if (actual != error)
		fail_at(at, "%s set errno %d, expected %d (%s)", text, actual, error,
			strerror(error));
}
