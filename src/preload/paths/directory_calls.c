/* The calls that list directories, give a program a path, or move its working directory. */
#include "preload/library.h"
#include "preload/paths/paths.h"

#include <assert.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Makes a directory stream list what the program can open: the tree's entries
 * in place of the host's RDMA entries, and its devices as character devices. */

/* Streams of /dev, /sys/class and the like that are past the host's last entry and still open.
 * Any beyond this many list the host's entries alone. */
#define SEQUELS_MAX 16

/* Claimed through `host`. After that, only the stream's user touches it. */
static struct sequel {
	DIR *_Atomic host;
	DIR *ours;
} sequels[SEQUELS_MAX];

static struct sequel *find_sequel(const DIR *host)
{
	for (size_t i = 0; i < SEQUELS_MAX; i++)
		if (sequels[i].host == host)
			return &sequels[i];
	return NULL;
}

static struct sequel *start_sequel(DIR *host, const char *directory)
{
	char real[TREE_PATH_MAX], other_way[TREE_ROOT_MAX];

	if (snprintf(real, sizeof(real), "%s%s", tree_root(other_way), directory) >=
	    (int)sizeof(real))
		return NULL;
	for (size_t i = 0; i < SEQUELS_MAX; i++) {
		DIR *unclaimed = NULL;

		if (atomic_compare_exchange_strong(&sequels[i].host, &unclaimed, host)) {
			sequels[i].ours = NEXT(opendir)(real);
			return &sequels[i];
		}
	}
	return NULL;
}

/* Call it when a stream is closed or moved. Keeps errno. */
static void listing_forget(DIR *stream)
{
	/* A plain test for NULL would be dropped, as with paths. */
	__asm__("" : "+r"(stream));
	struct sequel *sequel = stream ? find_sequel(stream) : NULL;

	if (likely(!sequel))
		return;
	int saved_errno = errno;

	if (sequel->ours)
		NEXT(closedir)(sequel->ours);
	sequel->host = NULL;
	errno = saved_errno;
}

static bool is_shared_directory(DIR *stream, char directory[TREE_PATH_MAX])
{
	return tree_real_directory(dirfd(stream), directory) && tree_shows_in(directory);
}

static bool tree_owns_entry(const char *directory, const struct dirent *entry)
{
	char view[TREE_PATH_MAX + sizeof(entry->d_name)];

	snprintf(view, sizeof(view), "%s/%s", directory, entry->d_name);
	return tree_owns(view);
}

static __attribute__((noinline)) bool is_hidden(DIR *stream, const struct dirent *entry)
{
	char directory[TREE_PATH_MAX];

	return is_shared_directory(stream, directory) && tree_owns_entry(directory, entry);
}

static __attribute__((noinline)) struct dirent *read_sequel(DIR *stream)
{
	char directory[TREE_PATH_MAX];
	struct dirent *entry;

	if (!is_shared_directory(stream, directory))
		return NULL;
	struct sequel *sequel = find_sequel(stream);

	if (!sequel)
		sequel = start_sequel(stream, directory);
	if (!sequel || !sequel->ours)
		return NULL;
	do
		entry = NEXT(readdir)(sequel->ours);
	while (entry && !tree_owns_entry(directory, entry));
	return entry;
}

static void correct_type(DIR *stream, struct dirent *entry)
{
	static const char *const device_names[] = { "uverbs", "umad", "issm", "rdma_cm" };
	struct redirect to;

	for (size_t i = 0; i < ARRAY_SIZE(device_names); i++) {
		if (!has_prefix(entry->d_name, device_names[i]))
			continue;
		redirect(&to, dirfd(stream), entry->d_name, AT_SYMLINK_NOFOLLOW);
		if (to.place == PLACE_DEVICE)
			entry->d_type = DT_CHR;
	}
}

/* As readdir, with `read_next` as libc's own. */
static struct dirent *listing_read(DIR *stream, struct dirent *(*read_next)(DIR *stream))
{
	if (!settings_get())
		return read_next(stream);
	int saved_errno = errno;
	struct dirent *entry;

	errno = 0;
	do
		entry = read_next(stream);
	while (entry && unlikely(tree_mentioned(entry->d_name)) && is_hidden(stream, entry));
	if (!entry && errno != 0)
		return NULL;
	if (!entry)
		entry = read_sequel(stream);
	else if (entry->d_type == DT_REG && tree_may_hold(dirfd(stream)))
		correct_type(stream, entry);
	errno = saved_errno;
	return entry;
}

static_assert(sizeof(struct dirent) == sizeof(struct dirent64), "one listing serves both");

INTERPOSE DIR *opendir(const char *path)
{
	struct redirect to;

	redirect(&to, AT_FDCWD, path, 0);
	if (to.place != PLACE_HOST)
		tree_note_open();
	return NEXT(opendir)(to.path);
}

INTERPOSE struct dirent *readdir(DIR *stream)
{
	return listing_read(stream, NEXT(readdir));
}

static struct dirent *next_readdir64(DIR *stream)
{
	return (struct dirent *)NEXT(readdir64)(stream);
}

INTERPOSE struct dirent64 *readdir64(DIR *stream)
{
	return (struct dirent64 *)listing_read(stream, next_readdir64);
}

INTERPOSE void rewinddir(DIR *stream)
{
	listing_forget(stream);
	NEXT(rewinddir)(stream);
}

INTERPOSE void seekdir(DIR *stream, long position)
{
	listing_forget(stream);
	NEXT(seekdir)(stream, position);
}

INTERPOSE int closedir(DIR *stream)
{
	listing_forget(stream);
	return NEXT(closedir)(stream);
}

static void *glob_opendir(const char *path)
{
	return opendir(path);
}

static void glob_closedir(void *stream)
{
	closedir(stream);
}

/* libc has each of these twice, with and without "64" in its name. Its glob calls our functions
 * only when it is handed them. */
#define DEFINE_SEARCH_CALLS(bits)                                                                  \
	typedef int filter##bits(const struct dirent##bits *);                                     \
	typedef int order##bits(const struct dirent##bits **, const struct dirent##bits **);       \
	INTERPOSE int scandir##bits(const char *path, struct dirent##bits ***list,                 \
				    filter##bits *filter, order##bits *order)                      \
	{                                                                                          \
		return NEXT(scandir##bits)(REDIRECTED(AT_FDCWD, path, 0), list, filter, order);    \
	}                                                                                          \
	INTERPOSE int scandirat##bits(int fd, const char *path, struct dirent##bits ***list,       \
				      filter##bits *filter, order##bits *order)                    \
	{                                                                                          \
		return NEXT(scandirat##bits)(fd, REDIRECTED(fd, path, 0), list, filter, order);    \
	}                                                                                          \
	static struct dirent##bits *glob_readdir##bits(void *stream)                               \
	{                                                                                          \
		return readdir##bits(stream);                                                      \
	}                                                                                          \
	INTERPOSE int glob##bits(const char *pattern, int flags,                                   \
				 int (*on_error)(const char *, int), glob##bits##_t *found)        \
	{                                                                                          \
		if (!settings_get() || (flags & GLOB_ALTDIRFUNC) || !found)                        \
			return NEXT(glob##bits)(pattern, flags, on_error, found);                  \
		found->gl_opendir = glob_opendir;                                                  \
		found->gl_readdir = glob_readdir##bits;                                            \
		found->gl_closedir = glob_closedir;                                                \
		found->gl_stat = stat##bits;                                                       \
		found->gl_lstat = lstat##bits;                                                     \
		int result = NEXT(glob##bits)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);  \
		found->gl_flags &= ~GLOB_ALTDIRFUNC;                                               \
		return result;                                                                     \
	}

DEFINE_SEARCH_CALLS()
DEFINE_SEARCH_CALLS(64)

/* The calls that give a program a path, and those that move its working directory.
 * No answer shows where the tree really is. */

_Noreturn void __chk_fail(void);

/* Fortified programs call these four. */
INTERPOSE char *__realpath_chk(const char *path, char *resolved, size_t room)
{
	if (room < PATH_MAX)
		__chk_fail();
	return realpath(path, resolved);
}

INTERPOSE ssize_t __readlink_chk(const char *path, char *target, size_t size, size_t room)
{
	if (size > room)
		__chk_fail();
	return readlink(path, target, size);
}

INTERPOSE ssize_t __readlinkat_chk(int dirfd, const char *path, char *target, size_t size,
				   size_t room)
{
	if (size > room)
		__chk_fail();
	return readlinkat(dirfd, path, target, size);
}

INTERPOSE char *__getcwd_chk(char *buffer, size_t size, size_t room)
{
	if (size > room)
		__chk_fail();
	return getcwd(buffer, size);
}

static char *as_view(char *real)
{
	return settings_get() ? tree_hide_root(real) : real;
}

static bool cwd_may_be_in_tree(void)
{
	return settings_get() && tree_may_hold(AT_FDCWD);
}

INTERPOSE char *canonicalize_file_name(const char *path)
{
	return as_view(NEXT(canonicalize_file_name)(REDIRECTED(AT_FDCWD, path, 0)));
}

INTERPOSE char *realpath(const char *path, char *resolved)
{
	const char *real = REDIRECTED(AT_FDCWD, path, 0);

	/* Before glibc 2.36, dlsym finds an old realpath that needs a buffer. */
	if (!resolved)
		return as_view(NEXT(canonicalize_file_name)(real));
	return as_view(NEXT(realpath)(real, resolved));
}

/* Links under /proc name the real places of open files and working directories. The target is
 * read again, whole, since `target` may hold only a part. */
static ssize_t hide_root_in_link(int dirfd, const char *path, char *target, size_t size,
				 ssize_t length)
{
	char real[TREE_PATH_MAX];

	if (length <= 0 || target[0] != '/' || !settings_get() || !has_prefix(path, "/proc/"))
		return length;
	ssize_t whole = NEXT(readlinkat)(dirfd, path, real, sizeof(real) - 1);

	real[MAX(whole, 0)] = '\0';
	const char *view = tree_view(real);

	if (!view)
		return length;
	size = MIN(size, strlen(view));
	memcpy(target, view, size);
	return (ssize_t)size;
}

INTERPOSE ssize_t readlink(const char *path, char *target, size_t size)
{
	const char *real = REDIRECTED(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW);

	return hide_root_in_link(AT_FDCWD, real, target, size, NEXT(readlink)(real, target, size));
}

INTERPOSE ssize_t readlinkat(int dirfd, const char *path, char *target, size_t size)
{
	const char *real = REDIRECTED(dirfd, path, AT_SYMLINK_NOFOLLOW);

	return hide_root_in_link(dirfd, real, target, size,
				 NEXT(readlinkat)(dirfd, real, target, size));
}

INTERPOSE int chdir(const char *path)
{
	struct redirect to;

	redirect(&to, AT_FDCWD, path, 0);
	if (to.place != PLACE_HOST)
		tree_note_chdir();
	return NEXT(chdir)(to.path);
}

INTERPOSE int fchdir(int fd)
{
	if (settings_get() && tree_may_hold(fd))
		tree_note_chdir();
	return NEXT(fchdir)(fd);
}

static char *copy_cwd(const char *view, char *buffer, size_t size)
{
	size_t needed = strlen(view) + 1;

	if (!buffer && size == 0)
		size = needed;
	if (size < needed) {
		errno = size ? ERANGE : EINVAL;
		return NULL;
	}
	if (!buffer)
		buffer = malloc(size);
	return buffer ? memcpy(buffer, view, needed) : NULL;
}

INTERPOSE char *getcwd(char *buffer, size_t size)
{
	char real[TREE_PATH_MAX];
	const char *view = NULL;

	if (cwd_may_be_in_tree() && tree_real_directory(AT_FDCWD, real))
		view = tree_view(real);
	return view ? copy_cwd(view, buffer, size) : NEXT(getcwd)(buffer, size);
}

INTERPOSE char *get_current_dir_name(void)
{
	return as_view(NEXT(get_current_dir_name)());
}
