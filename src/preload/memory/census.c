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

#define STATUS_BYTES 4096

static bool field_is(const char *text, const char *name, uint64_t value)
{
	const char *field = strstr(text, name);

	return field && strtoull(field + strlen(name), NULL, 10) == value;
}

bool process_has_only_threads(uint32_t count)
{
	char status[STATUS_BYTES];

	return read_text("/proc/self/status", status, sizeof(status)) &&
	       field_is(status, "\nThreads:", count) && field_is(status, "\nVmPin:", 0);
}

static bool status_has(const char *name)
{
	char status[STATUS_BYTES];

	return !read_text("/proc/self/status", status, sizeof(status)) ||
	       !field_is(status, name, 0);
}

bool kernel_has_pins(void)
{
	return status_has("\nVmPin:");
}

bool program_has_debugger(void)
{
	return status_has("\nTracerPid:");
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

#define LINK_BYTES 64

/* `target` is all zeros. Returns its length, which is 0 for a descriptor of our own. */
static long read_programs_link(int directory, const char *name, char target[LINK_BYTES])
{
	return fd_was_hidden((int)take_number(&(const char *){ name }))
		       ? 0
		       : sys_direct(SYS_readlinkat, directory, name, target, LINK_BYTES - 1);
}

/* io_uring completes a read in the thread that has asked for it, between any two system calls. */
static bool is_for_kernels_io(int directory, const char *name, void *context UNUSED)
{
	const int flags = sys_fcntl((int)take_number(&(const char *){ name }), F_GETFL, 0);
	char target[LINK_BYTES] = "";

	if (flags != O_RDWR)
		return flags >= 0 && flags & O_DIRECT;
	return read_programs_link(directory, name, target) > 0 &&
	       !strcmp(target, "anon_inode:[io_uring]");
}

/* An access through /proc/PID/mem does not wait for a page, but fails. */
static bool is_programs_mem_file(int directory, const char *name, void *context UNUSED)
{
	char target[LINK_BYTES] = "";
	const long length = read_programs_link(directory, name, target);

	return length > 4 && has_prefix(target, "/proc/") && !strcmp(target + length - 4, "/mem");
}

bool kernel_may_do_io(void)
{
	return any_entry("/proc/self/fd", is_for_kernels_io, NULL);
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

/* A wait that has been stopped goes on under another number, with the same arguments. */
bool task_waits_in(const struct task *task, struct span pages)
{
	return task->state == TASK_IN_CALL &&
	       (task->call == SYS_futex || task->call == SYS_restart_syscall) &&
	       task->arguments[0] - pages.start < span_bytes(pages) &&
	       !(task->arguments[1] & FUTEX_PRIVATE_FLAG);
}

/* The futexes of futex_waitv may be anywhere. */
static bool may_wait_in(const struct task *task, void *pages)
{
	return task->call == SYS_futex_waitv || task_waits_in(task, *(struct span *)pages);
}

bool kernel_has_futex_in(struct span pages)
{
	return any_other_task(may_wait_in, &pages);
}

static bool cannot_be_woken_in(const struct task *task, void *pages)
{
	const uint64_t command = task->arguments[1] & (uint32_t)FUTEX_CMD_MASK;

	return may_wait_in(task, pages) &&
	       (task->call == SYS_futex_waitv ||
		(task->call == SYS_futex && command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET));
}

bool kernel_has_lasting_futex_in(struct span pages)
{
	return any_other_task(cannot_be_woken_in, &pages);
}
