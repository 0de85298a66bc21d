/* Asks /proc who else may be using this process's pages: its threads, and the kernel for them. */
#include "preload/fd/descriptors.h"
#include "preload/memory/internal.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif

bool read_text(const char *path, char *text, size_t size)
{
	const int fd = sys_open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;

	const ssize_t length = sys_read(fd, text, size - 1);

	sys_close(fd);
	text[MAX(length, 0)] = '\0';
	return length > 0;
}

static bool field_is(const char *text, const char *name, uint64_t value)
{
	const char *field = strstr(text, name);

	return field && strtoull(field + strlen(name), NULL, 10) == value;
}

bool process_has_only_threads(uint32_t count)
{
	char status[4096];

	return read_text("/proc/self/status", status, sizeof(status)) &&
	       field_is(status, "\nThreads:", count) && field_is(status, "\nVmPin:", 0);
}

/* Not strtoull, whose locale may lie in frozen pages. Moves `*text` past the separator too. */
static uint64_t take_number(const char **text)
{
	const uint64_t base = (*text)[0] == '0' && (*text)[1] == 'x' ? 16 : 10;
	const char *at = *text + (base == 16 ? 2 : 0);
	uint64_t number = 0;

	for (; (*at >= '0' && *at <= '9') || (*at >= 'a' && *at <= 'f'); at++)
		number = number * base + (uint64_t)(*at <= '9' ? *at - '0' : *at - 'a' + 10);
	*text = at + (*at == ' ');
	return number;
}

typedef bool entry_test(int directory, const char *name, void *context);

/* Whether `test` holds for an entry of a directory in /proc, or that cannot be read. */
static bool any_entry(const char *path, entry_test *test, void *context)
{
	hidden_enter();

	const int directory = sys_open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	uint64_t records[128] = { 0 };
	bool found = false;
	long length = 0;

	while (!found &&
	       (length = sys_direct(SYS_getdents64, directory, records, sizeof(records))) > 0)
		for (long at = 0; !found && at < length;) {
			const char *record = (const char *)records + at;
			const char *name = record + offsetof(struct dirent64, d_name);
			uint16_t bytes;

			memcpy(&bytes, record + offsetof(struct dirent64, d_reclen), sizeof(bytes));
			found = name[0] != '.' && test(directory, name, context);
			at += bytes;
		}
	sys_close(directory);
	hidden_leave();
	return found || length < 0;
}

static bool is_for_direct_io(int directory UNUSED, const char *name, void *context UNUSED)
{
	const int flags = sys_fcntl((int)take_number(&name), F_GETFL, 0);

	return flags >= 0 && flags & O_DIRECT;
}

/* An access through /proc/PID/mem does not wait for a page, but fails. */
static bool is_programs_mem_file(int directory, const char *name, void *context UNUSED)
{
	char target[64] = "";
	const long length = sys_direct(SYS_readlinkat, directory, name, target, sizeof(target) - 1);

	return length > 4 && !strncmp(target, "/proc/", 6) &&
	       !strcmp(target + length - 4, "/mem") && !fd_was_hidden((int)take_number(&name));
}

bool kernel_may_do_direct_io(void)
{
	return any_entry("/proc/self/fd", is_for_direct_io, NULL);
}

bool program_has_mem_file(void)
{
	return any_entry("/proc/self/fd", is_programs_mem_file, NULL);
}

/* "NUMBER ARGUMENT... STACK IP", "-1 STACK IP" or "running" */
struct task task_parse(const char *text)
{
	struct task task = { .state = TASK_RUNNING };

	if (text[0] < '0' || text[0] > '9')
		return task;
	task.state = TASK_IN_CALL;
	task.call = take_number(&text);
	for (size_t i = 0; i < ARRAY_SIZE(task.arguments); i++)
		task.arguments[i] = take_number(&text);
	task.stack = take_number(&text);
	return task;
}

struct task_search {
	task_test *test;
	void *context;
};

static bool test_task(int directory, const char *name, void *context)
{
	const struct task_search *search = context;
	char text[192] = "";

	if (take_number(&(const char *){ name }) == (uint64_t)sys_direct(SYS_gettid, 0))
		return false;

	const int folder = (int)sys_direct(SYS_openat, directory, name, O_PATH | O_CLOEXEC);
	const int fd =
		folder < 0 ? -1
			   : (int)sys_direct(SYS_openat, folder, "syscall", O_RDONLY | O_CLOEXEC);
	const int error = fd < 0 || sys_read(fd, text, sizeof(text) - 1) < 0 ? errno : 0;
	const struct task task = task_parse(text);

	sys_close(fd);
	sys_close(folder);
	if (error)
		return error != ENOENT && error != ESRCH;
	return search->test(&task, search->context);
}

bool any_other_task(task_test *test, void *context)
{
	return any_entry("/proc/self/task", test_task, &(struct task_search){ test, context });
}

/* Linux knows a futex that is not private by its page's file, so no wake-up would find it after a
 * move. The futexes of futex_waitv may be anywhere. */
static bool waits_on_shared_futex(const struct task *task, void *pages)
{
	const struct span word = { task->arguments[0], task->arguments[0] + 1 };

	return task->state == TASK_IN_CALL &&
	       (task->call == SYS_futex_waitv ||
		(task->call == SYS_futex && span_overlaps(word, *(struct span *)pages) &&
		 !(task->arguments[1] & FUTEX_PRIVATE_FLAG)));
}

bool kernel_has_futex_in(struct span pages)
{
	return any_other_task(waits_on_shared_futex, &pages);
}
