/* harness/check.h: end the running case as failed or skipped, with a reason.
 * Each case has a process of its own, so ending it also releases whatever it made. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum {
	EXIT_SKIPPED = 77
};

struct place {
	const char *file;
	int line;
};
#define HERE ((struct place){ __FILE__, __LINE__ })

/* The reason lives in shared memory, so the runner reads what a case or its children wrote. */
void reason_init(void);
void reason_clear(void);
const char *reason_text(void);

/* Says which round of a loop is running. It is shown only if the case fails. */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void fail_at(struct place at, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void skip_unless(bool present, const char *reason);

void check_equal(struct place at, const char *text, int64_t actual, int64_t expected);
void check_at_least(struct place at, const char *text, int64_t actual, int64_t least);
void check_refused(struct place at, const char *text, const void *object, int error);
_Noreturn void fail_with_errno(struct place at, const char *text);

static inline void check_true(struct place at, const char *text, bool holds)
{
	if (!holds)
		fail_at(at, "%s is false", text);
}

static inline void *check_made(struct place at, const char *text, void *object)
{
	if (!object)
		fail_with_errno(at, text);
	return object;
}

#define CHECK(condition) check_true(HERE, #condition, condition)
#define CHECK_EQ(actual, expected)                                                                 \
	check_equal(HERE, #actual, (int64_t)(actual), (int64_t)(expected))
#define CHECK_GE(actual, least) check_at_least(HERE, #actual, (int64_t)(actual), (int64_t)(least))
#define CHECK_OK(call) check_equal(HERE, #call, call, 0)
/* For calls that return an object: it must exist, or be refused with this errno. */
#define MADE(call) check_made(HERE, #call, call)
#define CHECK_REFUSED(call, error) check_refused(HERE, #call, call, error)
