/* The path calls that a program makes by number, through libc's `syscall`, as libuv does. They go
 * straight to the kernel: another library's `openat` may itself be made of `syscall`. */
#include "preload/children/children.h"
#include "preload/library.h"
#include "preload/paths/paths.h"

#include <linux/openat2.h>
#include <sys/stat.h>

/* The arguments of a call, with the path made the kernel's. */
struct call {
	long number;
	long arguments[6];
	int dirfd, flags;
	long *rest; /* the arguments after the path */
	struct redirect to;
};

/* Each handler returns as libc's `syscall` does. */
static long make(struct call *call)
{
	const long *given = call->arguments;

	call->rest[-1] = (long)call->to.path;
	return sys_result(
		sys_trap(call->number, given[0], given[1], given[2], given[3], given[4], given[5]));
}

static long look_up(struct call *call)
{
	redirect(&call->to, call->dirfd, call->to.path, call->flags);
	return make(call);
}

static long open_file(struct call *call)
{
	const int flags = (int)call->rest[0];
	const enum opening opening = open_decide(&call->to, call->dirfd, call->to.path, flags);

	return opening == OPEN_PATH ? make(call) : open_ourselves(opening, &call->to, flags);
}

/* open_tree holds a file as O_PATH does. */
static long hold_file(struct call *call)
{
	open_decide(&call->to, call->dirfd, call->to.path,
		    O_PATH | (call->flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0));
	return make(call);
}

/* The limits on resolving are for the program's path, and ours would break them. So a limited path
 * is replaced only if it ends in the tree, and never if it names another root's. */
static long open_limited(struct call *call)
{
	const struct open_how *given = (const struct open_how *)call->rest[0];
	const char *path = call->to.path;

	if (!given || call->rest[1] != sizeof(*given) || path_is_empty(path) ||
	    (path[0] == '/' && (given->resolve & RESOLVE_BENEATH)))
		return make(call);

	struct open_how how = *given;
	const int flags = (int)how.flags;
	const char *inside = how.resolve & RESOLVE_IN_ROOT ? path + strspn(path, "/") : path;
	const enum opening opening = open_decide(&call->to, call->dirfd, inside, flags);

	if (call->to.place != PLACE_HOST) {
		if (call->to.met_link && (how.resolve & RESOLVE_NO_SYMLINKS))
			return sys_result(-ELOOP);
		how.resolve = 0;
	} else if (how.resolve) {
		call->to.path = path;
	}
	call->rest[0] = (long)&how;
	return opening == OPEN_PATH ? make(call) : open_ourselves(opening, &call->to, flags);
}

static long get_status(struct call *call)
{
	const long result = look_up(call);

	if (result == 0)
		status_correct(&call->to, call->dirfd, (struct stat *)call->rest[0]);
	return result;
}

static long get_extended_status(struct call *call)
{
	const long result = look_up(call);

	if (result == 0)
		statx_correct(&call->to, call->dirfd, (struct statx *)call->rest[2]);
	return result;
}

static long get_file_system(struct call *call)
{
	call->to.path = file_system_path(&call->to, call->to.path);
	return make(call);
}

static long read_link(struct call *call)
{
	const long length = look_up(call);

	return hide_root_in_link(call->dirfd, call->to.path, (char *)call->rest[0],
				 (size_t)call->rest[1], length);
}

static long change_directory(struct call *call)
{
	call->to.path = redirect_chdir(&call->to, call->to.path);
	return make(call);
}

static long change_file(struct call *call, enum change change)
{
	const char *path = call->to.path;

	return change_is_refused(change, call->dirfd, &path, &call->to, call->flags) ? -1
										     : make(call);
}

static long create_file(struct call *call)
{
	return change_file(call, CHANGE_CREATE);
}

static long remove_file(struct call *call)
{
	return change_file(call, CHANGE_REMOVE);
}

static long change_owned_file(struct call *call)
{
	return change_file(call, CHANGE_OWNED);
}

static long execute(struct call *call)
{
	return child_execveat(call->dirfd, call->to.path, (char **)call->rest[0],
			      (char **)call->rest[1], call->flags);
}

static long list_directory(struct call *call)
{
	return listing_fill((int)call->arguments[0], (void *)call->arguments[1],
			    (unsigned int)call->arguments[2]);
}

static long get_open_status(struct call *call)
{
	const long result = make(call);

	call->to.path = "";
	if (result == 0)
		status_correct(&call->to, (int)call->arguments[0], (struct stat *)call->rest[0]);
	return result;
}

static long get_open_file_system(struct call *call)
{
	const char *mount_point = file_system_holding((int)call->arguments[0]);

	if (mount_point) {
		call->number = SYS_statfs;
		call->to.path = mount_point;
	}
	return make(call);
}

static long enter_open_directory(struct call *call)
{
	if (tree_may_hold((int)call->arguments[0]))
		tree_note_chdir();
	return make(call);
}

static long get_directory(struct call *call)
{
	const long length = make(call);

	return length <= 0 ? length : (long)strlen(tree_hide_root((char *)call->arguments[0])) + 1;
}

struct form {
	long (*handler)(struct call *call);
	uint8_t path;  /* which argument it is; a directory's descriptor comes before it */
	uint8_t flags; /* which argument has the AT_ flags, or 0 */
	bool keeps_link;
};

/* A switch needs no relocations, which every program would pay for as it starts. */
static inline struct form form_of(long number)
{
#define FORM(name, ...)                                                                            \
	case SYS_##name:                                                                           \
		return (struct form)                                                               \
		{                                                                                  \
			.handler = __VA_ARGS__                                                     \
		}

	/* NOLINTBEGIN(bugprone-branch-clone): each call has its row. */
	switch (number) {
		FORM(openat, open_file, .path = 1);
		FORM(openat2, open_limited, .path = 1);
		FORM(open_tree, hold_file, .path = 1, .flags = 2);
		FORM(newfstatat, get_status, .path = 1, .flags = 3);
		FORM(statx, get_extended_status, .path = 1, .flags = 2);
		FORM(fstat, get_open_status);
		FORM(statfs, get_file_system);
		FORM(fstatfs, get_open_file_system);
		FORM(faccessat, look_up, .path = 1);
		FORM(faccessat2, look_up, .path = 1, .flags = 3);
		FORM(readlinkat, read_link, .path = 1, .keeps_link = true);
		FORM(getxattr, look_up);
		FORM(lgetxattr, look_up, .keeps_link = true);
		FORM(listxattr, look_up);
		FORM(llistxattr, look_up, .keeps_link = true);
		FORM(name_to_handle_at, look_up, .path = 1, .keeps_link = true);
		FORM(getdents64, list_directory);
		FORM(chdir, change_directory);
		FORM(fchdir, enter_open_directory);
		FORM(getcwd, get_directory);
		FORM(mkdirat, create_file, .path = 1);
		FORM(mknodat, create_file, .path = 1);
		FORM(unlinkat, remove_file, .path = 1);
		FORM(renameat2, remove_file, .path = 1);
		FORM(fchmodat, change_owned_file, .path = 1);
		FORM(fchownat, change_owned_file, .path = 1, .flags = 4);
		FORM(utimensat, change_owned_file, .path = 1, .flags = 3);
		FORM(execve, execute);
		FORM(execveat, execute, .path = 1, .flags = 4);
#ifdef SYS_open
		FORM(open, open_file);
		FORM(stat, get_status);
		FORM(lstat, get_status, .keeps_link = true);
		FORM(access, look_up);
		FORM(readlink, read_link, .keeps_link = true);
		FORM(mkdir, create_file);
		FORM(unlink, remove_file);
		FORM(rmdir, remove_file);
#endif
	default:
		return (struct form){ 0 };
	}
	/* NOLINTEND(bugprone-branch-clone) */
}

bool is_path_call(long number)
{
	return form_of(number).handler;
}

long path_call(long number, const long arguments[6])
{
	const struct form form = form_of(number);
	struct call call = { .number = number,
			     .dirfd = form.path ? (int)arguments[0] : AT_FDCWD,
			     .flags = form.flags ? (int)arguments[form.flags] : 0,
			     .to.path = (const char *)arguments[form.path] };

	memcpy(call.arguments, arguments, sizeof(call.arguments));
	call.rest = &call.arguments[form.path + 1];
	if (form.keeps_link)
		call.flags = AT_SYMLINK_NOFOLLOW;
	return form.handler && settings_get() ? form.handler(&call) : make(&call);
}

/* glibc has these from 2.36 and 2.43 on. */
/* NOLINTBEGIN(readability-redundant-declaration) */
int open_tree(int dirfd, const char *path, unsigned int flags);
int openat2(int dirfd, const char *path, const struct open_how *how, size_t size);
/* NOLINTEND(readability-redundant-declaration) */

INTERPOSE int open_tree(int dirfd, const char *path, unsigned int flags)
{
	return (int)path_call(SYS_open_tree, (long[6]){ dirfd, (long)path, flags });
}

INTERPOSE int openat2(int dirfd, const char *path, const struct open_how *how, size_t size)
{
	return (int)path_call(SYS_openat2, (long[6]){ dirfd, (long)path, (long)how, (long)size });
}
