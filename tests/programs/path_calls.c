/* Gives a path to every libc call that looks one up, and prints a line for each: "CALL ANSWER".
 * With no argument the path is NULL. A call that succeeds yet changes errno says so. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

/* No call here fails with it. */
#define UNTOUCHED EDOM

int __open_2(const char *path, int flags);
int __openat64_2(int dirfd, const char *path, int flags);
char *__realpath_chk(const char *path, char *resolved, size_t room);

/* Starts the line, and ends it too if the call failed. */
static bool report(const char *call, bool succeeded)
{
	int error = errno;

	if (succeeded)
		printf("%s %s", call, error == UNTOUCHED ? "" : "(errno changed) ");
	else
		printf("%s %s\n", call, strerror(error));
	return succeeded;
}

#define TRY(call, succeeded) (errno = UNTOUCHED, report(call, succeeded))

static void print_kind(mode_t mode, dev_t device)
{
	if (S_ISCHR(mode))
		printf("device %u:%u\n", major(device), minor(device));
	else
		puts(S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "link" : "file");
}

static void print_open_file(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	print_kind(status.st_mode, status.st_rdev);
	close(fd);
}

static void try_opening(const char *path)
{
	FILE *stream;
	char line[128];
	int fd;

	if (TRY("open", (fd = open(path, O_RDONLY)) >= 0))
		print_open_file(fd);
	if (TRY("open64", (fd = open64(path, O_RDONLY)) >= 0))
		print_open_file(fd);
	if (TRY("openat", (fd = openat(AT_FDCWD, path, O_RDONLY)) >= 0))
		print_open_file(fd);
	if (TRY("__open_2", (fd = __open_2(path, O_RDONLY)) >= 0))
		print_open_file(fd);
	if (TRY("__openat64_2", (fd = __openat64_2(AT_FDCWD, path, O_RDONLY)) >= 0))
		print_open_file(fd);
	if (TRY("fopen", (stream = fopen(path, "re")) != NULL)) {
		fputs(fgets(line, sizeof(line), stream) ? line : "nothing\n", stdout);
		fclose(stream);
	}
}

static void try_status(const char *path)
{
	struct stat status;
	struct stat64 wide;
	struct statx extended;
	struct statfs system;

	if (TRY("stat", stat(path, &status) == 0))
		print_kind(status.st_mode, status.st_rdev);
	if (TRY("stat64", stat64(path, &wide) == 0))
		print_kind(wide.st_mode, wide.st_rdev);
	if (TRY("lstat", lstat(path, &status) == 0))
		print_kind(status.st_mode, status.st_rdev);
	if (TRY("fstatat", fstatat(AT_FDCWD, path, &status, 0) == 0))
		print_kind(status.st_mode, status.st_rdev);
	if (TRY("statx", statx(AT_FDCWD, path, 0, STATX_BASIC_STATS, &extended) == 0))
		print_kind(extended.stx_mode,
			   makedev(extended.stx_rdev_major, extended.stx_rdev_minor));
	if (TRY("statfs", statfs(path, &system) == 0))
		printf("%#lx\n", (unsigned long)system.f_type);
	if (TRY("access", access(path, R_OK) == 0))
		puts("readable");
	if (TRY("faccessat", faccessat(AT_FDCWD, path, R_OK, 0) == 0))
		puts("readable");
	if (TRY("llistxattr", llistxattr(path, NULL, 0) >= 0))
		puts("listed");
}

static void try_by_number(const char *path)
{
	const struct open_how how = { .flags = O_RDONLY };
	struct statx extended;
	struct stat status;
	long fd;

	if (TRY("SYS_openat", (fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY)) >= 0))
		print_open_file((int)fd);
	if (TRY("SYS_openat2", (fd = syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how))) >= 0))
		print_open_file((int)fd);
	if (TRY("SYS_newfstatat", syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0))
		print_kind(status.st_mode, status.st_rdev);
	if (TRY("SYS_statx",
		syscall(SYS_statx, AT_FDCWD, path, 0, STATX_BASIC_STATS, &extended) == 0))
		print_kind(extended.stx_mode,
			   makedev(extended.stx_rdev_major, extended.stx_rdev_minor));
}

/* As systemd does, this holds a file by O_PATH and then opens it through /proc. */
static void try_holding(const char *path)
{
	const int watcher = inotify_init();
	char link[32], name[PATH_MAX] = "";
	struct statfs system;
	int held, fd;

	if (TRY("inotify", inotify_add_watch(watcher, path, IN_ATTRIB) >= 0))
		puts("watched");
	close(watcher);
	if (!TRY("O_PATH", (held = open(path, O_PATH)) >= 0))
		return;
	print_open_file(dup(held));
	snprintf(link, sizeof(link), "/dev/fd/%d", held);
	if (TRY("fstatfs", fstatfs(held, &system) == 0))
		printf("%#lx\n", (unsigned long)system.f_type);
	if (TRY("held", readlink(link, name, sizeof(name) - 1) >= 0))
		puts(name);
	if (TRY("reopen", (fd = open(link, O_RDONLY)) >= 0))
		print_open_file(fd);
	close(held);
}

/* Programs can no longer link to it, but older ones still call it. */
static void try_versioned_status(const char *path)
{
	int (*xstat)(int, const char *, struct stat *) = dlsym(RTLD_DEFAULT, "__xstat");
	struct stat status;

	if (TRY("__xstat", (xstat ? xstat(0, path, &status) : stat(path, &status)) == 0))
		print_kind(status.st_mode, status.st_rdev);
}

static void try_names(const char *path)
{
	char name[PATH_MAX] = "";
	char *allocated;

	if (TRY("readlink", readlink(path, name, sizeof(name) - 1) >= 0))
		puts(name);
	/* libc's own realpath leaves errno set. */
	if (TRY("realpath", realpath(path, name) && (errno = UNTOUCHED)))
		puts(name);
	if (TRY("__realpath_chk", __realpath_chk(path, name, sizeof(name)) && (errno = UNTOUCHED)))
		puts(name);
	if (TRY("canonicalize", (allocated = canonicalize_file_name(path)) && (errno = UNTOUCHED)))
		puts(allocated);
	free(allocated);
	if (TRY("chdir", chdir(path) == 0 && getcwd(name, sizeof(name))))
		puts(name);
}

static void try_listing(const char *path)
{
	struct dirent **entries;
	glob_t found;
	DIR *stream;
	int count = 0;

	if (TRY("opendir", (stream = opendir(path)) != NULL)) {
		while (readdir(stream))
			count++;
		printf("%d entries\n", count);
		closedir(stream);
	}
	if (TRY("scandir", (count = scandir(path, &entries, NULL, alphasort)) >= 0)) {
		printf("%d entries\n", count);
		while (count > 0)
			free(entries[--count]);
		free(entries);
	}
	if (glob(path, GLOB_MARK, NULL, &found) == 0) {
		printf("glob %s\n", found.gl_pathv[0]);
		globfree(&found);
	}
}

int main(int argc, char **argv)
{
	const char *path = argv[argc > 1 ? 1 : argc];

	try_opening(path);
	try_status(path);
	try_versioned_status(path);
	try_by_number(path);
	try_holding(path);
	if (argc > 1)
		try_listing(path);
	try_names(path);
	return 0;
}
