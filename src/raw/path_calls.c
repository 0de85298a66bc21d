/* raw/path_calls.c: serves the calls that name a file. */
#include "base/sys.h"
#include "preload/paths/paths.h"
#include "proto/service/sysfs_names.h"
#include "raw/raw.h"

#include <sys/stat.h>

#define PROC_SELF "/proc/self/"

/* Our readlink gives a directory in the tree as the program knows it. */
static bool make_absolute(const struct caller *caller, int dirfd, const char *relative,
			  char path[PATH_MAX])
{
	char link[sizeof("/proc/4294967295/fd/-2147483648")];

	if (dirfd == AT_FDCWD)
		(void)snprintf(link, sizeof(link), "/proc/%u/cwd", caller->call.pid);
	else
		(void)snprintf(link, sizeof(link), "/proc/%u/fd/%d", caller->call.pid, dirfd);

	const ssize_t length = readlink(link, path, PATH_MAX);

	return length > 0 && path[0] == '/' &&
	       snprintf(path + length, (size_t)(PATH_MAX - length), "/%s", relative) <
		       PATH_MAX - length;
}

bool path_fetch(struct raw_request *request)
{
	const __u64 *arguments = request->caller->call.data.args;
	const int dirfd = request->call->when == CATCH_PATH_AT ? (int)*arguments++ : AT_FDCWD;
	char given[TREE_PATH_MAX];
	const ssize_t length = caller_read_some(request->caller, *arguments, given, sizeof(given));

	request->arguments = arguments + 1;
	if (length < 0 || !memchr(given, '\0', (size_t)length) || !given[0])
		return false;
	if (given[0] != '/')
		return make_absolute(request->caller, dirfd, given, request->path);
	/* Those are the caller's links, and not ours. */
	if (has_prefix(given, PROC_SELF))
		(void)snprintf(request->path, PATH_MAX, "/proc/%u/%s", request->caller->call.pid,
			       given + strlen(PROC_SELF));
	else
		memcpy(request->path, given, strlen(given) + 1);
	return true;
}

/* Whether this is a directory of the host whose listing shows entries of the tree. */
static bool is_merged_directory(const char *path)
{
	const char *top = path + strspn(path, "/.");
	char real[TREE_PATH_MAX];

	/* Any other file system could keep the supervisor waiting, perhaps for the program itself.
	 */
	if (!has_prefix(top, "sys") && !has_prefix(top, "dev"))
		return false;

	const int fd = sys_open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return false;

	const bool is_merged = tree_real_directory(fd, real) && tree_shows_in(real);

	sys_close(fd);
	return is_merged;
}

bool path_may_be_ours(const struct raw_request *request)
{
	return tree_mentioned(request->path) || strstr(request->path, SYSFS_FLAT_PREFIX) ||
	       (request->call->serve == serve_open && is_merged_directory(request->path));
}

/* A path may also lead through the tree and out of it again. */
static bool is_ours(const struct raw_request *request, int at_flags)
{
	struct redirect to;

	if (redirect(&to, AT_FDCWD, request->path, at_flags) == request->path)
		return false;
	return to.place != PLACE_HOST ||
	       (caller_shares(request->caller, "ns/mnt") && caller_is_peer(request->caller));
}

long serve_open(struct raw_request *request)
{
	const int flags = (int)request->arguments[0];
	const bool is_in_tree = is_ours(request, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0);
	struct stat status;

	if (!is_in_tree &&
	    ((flags & (O_ACCMODE | O_CREAT | O_PATH)) || !is_merged_directory(request->path) ||
	     !caller_shares(request->caller, "ns/mnt")))
		return CALL_CONTINUE;

	/* The kernel gives away no descriptor that has O_PATH. */
	const int fd =
		open(request->path, flags & O_PATH ? flags & (O_DIRECTORY | O_NOFOLLOW) : flags,
		     (mode_t)request->arguments[1]);

	if (fd < 0)
		return -errno;
	if (fstat(fd, &status) == 0 && !S_ISREG(status.st_mode))
		return served_file_add(request->caller, fd, flags & O_CLOEXEC);

	const long number = caller_give(request->caller, fd, flags & O_CLOEXEC);

	close(fd);
	return number;
}

long call_again(const struct raw_request *request, long arguments[6])
{
	const struct raw_call *call = request->call;
	static struct statx output; /* the largest */

	if (call->output)
		arguments[call->output] = (long)&output;
	return caller_write(request->caller, AS_KERNEL(path_call(call->number, arguments)),
			    call->output ? request->caller->call.data.args[call->output] : 0,
			    &output, call->output_bytes);
}

/* The path is absolute, so the kernel ignores the caller's directory. */
long serve_lookup(struct raw_request *request)
{
	long arguments[6];

	if (!is_ours(request, AT_SYMLINK_NOFOLLOW))
		return CALL_CONTINUE;
	memcpy(arguments, request->caller->call.data.args, sizeof(arguments));
	arguments[request->call->when == CATCH_PATH_AT] = (long)request->path;
	return call_again(request, arguments);
}

long serve_readlink(struct raw_request *request)
{
	const int size = (int)request->arguments[1];
	char target[PATH_MAX];

	if (size <= 0 || !is_ours(request, AT_SYMLINK_NOFOLLOW))
		return CALL_CONTINUE;

	const long length = AS_KERNEL(readlink(request->path, target, (size_t)MIN(size, PATH_MAX)));

	return caller_write(request->caller, length, request->arguments[0], target, (size_t)length);
}
