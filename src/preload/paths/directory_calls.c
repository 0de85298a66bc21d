/* The calls that list directories. They list what the program can open: the tree's entries in
 * place of the host's RDMA entries, and its devices as character devices. */
#include "preload/library.h"
#include "preload/paths/paths.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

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

/* Finds our directory that continues one of the host's. */
static bool find_ours(char real[TREE_PATH_MAX], const char *directory)
{
	char other_way[TREE_ROOT_MAX];

	return snprintf(real, TREE_PATH_MAX, "%s%s", tree_root(other_way), directory) <
	       TREE_PATH_MAX;
}

static struct sequel *start_sequel(DIR *host, const char *directory)
{
	char real[TREE_PATH_MAX];

	if (!find_ours(real, directory))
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

static bool is_shared_directory(int fd, char directory[TREE_PATH_MAX])
{
	return tree_real_directory(fd, directory) && tree_shows_in(directory);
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

	return is_shared_directory(dirfd(stream), directory) && tree_owns_entry(directory, entry);
}

static __attribute__((noinline)) struct dirent *read_sequel(DIR *stream)
{
	char directory[TREE_PATH_MAX];
	struct dirent *entry;

	if (!is_shared_directory(dirfd(stream), directory))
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

static void correct_type(int fd, struct dirent *entry)
{
	static const char *const device_names[] = { "uverbs", "umad", "issm", "rdma_cm" };
	struct redirect to;

	if (entry->d_type != DT_REG || !tree_may_hold(fd))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(device_names); i++) {
		if (!has_prefix(entry->d_name, device_names[i]))
			continue;
		redirect(&to, fd, entry->d_name, AT_SYMLINK_NOFOLLOW);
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
	else
		correct_type(dirfd(stream), entry);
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

/* getdents64 has no stream, so its sequel is a position in our directory, found by descriptor.
 * A listing that starts anew gets entries from the host first, which clears it. */
#define POSITIONS 64

static struct position {
	_Atomic int fd;
	_Atomic long offset;
} positions[POSITIONS];

/* Keeps the records that the tree owns, or the others. Returns their length. */
static long keep_records(char *records, long length, const char *directory, bool owned)
{
	long kept = 0;

	for (long at = 0, size; at < length; at += size) {
		const struct dirent *entry = (const struct dirent *)(void *)(records + at);

		size = entry->d_reclen;
		if (tree_owns_entry(directory, entry) == owned) {
			memmove(records + kept, entry, (size_t)size);
			kept += size;
		}
	}
	return kept;
}

/* Reads until a record is kept, or none is left. A failure is -errno. */
static long read_records(int fd, char *records, size_t size, const char *directory, bool owned)
{
	for (;;) {
		const long length =
			sys_trap(SYS_getdents64, fd, (long)records, (long)size, 0, 0, 0);
		const long kept =
			length > 0 ? keep_records(records, length, directory, owned) : length;

		if (kept || !length)
			return kept;
	}
}

static long fill_shared(int fd, char *records, size_t size, const char *directory)
{
	struct position *position = &positions[fd % POSITIONS];
	long length = read_records(fd, records, size, directory, false);
	char real[TREE_PATH_MAX];

	if (length > 0 || position->fd != fd) {
		position->fd = fd;
		position->offset = 0;
	}
	if (length || !find_ours(real, directory))
		return length;

	const long ours = sys_trap(SYS_openat, AT_FDCWD, (long)real, O_RDONLY | O_CLOEXEC, 0, 0, 0);

	if (ours < 0)
		return 0;
	sys_trap(SYS_lseek, ours, position->offset, SEEK_SET, 0, 0, 0);
	length = read_records((int)ours, records, size, directory, true);
	position->offset = sys_trap(SYS_lseek, ours, 0, SEEK_CUR, 0, 0, 0);
	sys_trap(SYS_close, ours, 0, 0, 0, 0, 0);
	return length;
}

ssize_t listing_fill(int fd, void *records, size_t size)
{
	char directory[TREE_PATH_MAX];

	size = MIN(size, (size_t)INT_MAX);
	if (fd >= 0 && is_shared_directory(fd, directory))
		return sys_result(fill_shared(fd, records, size, directory));

	const long length = sys_trap(SYS_getdents64, fd, (long)records, (long)size, 0, 0, 0);

	for (long at = 0; at < length;) {
		struct dirent *entry = (struct dirent *)((uintptr_t)records + (size_t)at);

		correct_type(fd, entry);
		at += entry->d_reclen;
	}
	return sys_result(length);
}

INTERPOSE ssize_t getdents64(int fd, void *records, size_t size)
{
	return settings_get() ? listing_fill(fd, records, size)
			      : NEXT(getdents64)(fd, records, size);
}

static struct bare_lock stream_locks[POSITIONS];

/* A stream of the child's may get the number of one that another thread was reading. */
static void free_stream_locks(void)
{
	for (size_t i = 0; i < POSITIONS; i++)
		if (stream_locks[i].state != BARE_LOCK_FREE)
			stream_locks[i].state = BARE_LOCK_FREE;
}

WATCHES_FORKS(FORK_LISTINGS) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, free_stream_locks);
}

/* As readdir_r. Threads may share the stream, and another's read would overwrite the entry. */
static int copy_next_entry(DIR *stream, struct dirent *entry, struct dirent **result)
{
	struct bare_lock *lock = &stream_locks[dirfd(stream) % POSITIONS];
	const int saved_errno = errno;

	bare_lock_take(lock);
	errno = 0;

	const struct dirent *next = readdir(stream);
	const int error = next ? 0 : errno;

	*result = next ? memcpy(entry, next,
				offsetof(struct dirent, d_name) + strlen(next->d_name) + 1)
		       : NULL;
	bare_lock_release(lock);
	errno = saved_errno;
	return error;
}

typedef int entry_filter(const struct dirent *);
typedef int entry_order(const void *, const void *);

static bool append_entry(struct dirent ***list, size_t count, const struct dirent *entry)
{
	struct dirent **longer =
		(struct dirent **)reallocarray((void *)*list, count + 1, sizeof(struct dirent *));

	if (!longer)
		return false;
	*list = longer;
	longer[count] = malloc(entry->d_reclen);
	return longer[count] && memcpy(longer[count], entry, entry->d_reclen);
}

/* As scandirat, whose own reading would pass our readdir by. */
static int scan(int dirfd, const char *path, struct dirent ***result, entry_filter *filter,
		entry_order *order)
{
	const int fd = openat(dirfd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	struct dirent **list = NULL, *entry;
	size_t count = 0;

	if (!stream) {
		if (fd >= 0)
			close(fd);
		return -1;
	}
	while ((entry = readdir(stream))) {
		if (filter && !filter(entry))
			continue;
		if (!append_entry(&list, count, entry))
			break;
		count++;
	}
	closedir(stream);
	if (entry) {
		while (count)
			free(list[--count]);
		free((void *)list);
		return (int)sys_result(-ENOMEM);
	}
	if (order && list)
		qsort((void *)list, count, sizeof(struct dirent *), order);
	*result = list;
	return (int)count;
}

/* libc has each of these twice, with and without "64" in its name. */
#define DEFINE_LISTING_CALLS(bits)                                                                 \
	typedef int filter##bits(const struct dirent##bits *);                                     \
	typedef int order##bits(const struct dirent##bits **, const struct dirent##bits **);       \
	INTERPOSE int scandirat##bits(int fd, const char *path, struct dirent##bits ***list,       \
				      filter##bits *filter, order##bits *order)                    \
	{                                                                                          \
		if (!tree_is_near(fd, path))                                                       \
			return NEXT(scandirat##bits)(fd, REDIRECTED(fd, path, 0), list, filter,    \
						     order);                                       \
		return scan(fd, path, (struct dirent ***)list, (entry_filter *)filter,             \
			    (entry_order *)order);                                                 \
	}                                                                                          \
	INTERPOSE int scandir##bits(const char *path, struct dirent##bits ***list,                 \
				    filter##bits *filter, order##bits *order)                      \
	{                                                                                          \
		return scandirat##bits(AT_FDCWD, path, list, filter, order);                       \
	}                                                                                          \
	INTERPOSE int readdir##bits##_r(DIR *stream, struct dirent##bits *entry,                   \
					struct dirent##bits **result)                              \
	{                                                                                          \
		return copy_next_entry(stream, (struct dirent *)entry, (struct dirent **)result);  \
	}                                                                                          \
	INTERPOSE ssize_t getdirentries##bits(int fd, char *records, size_t size,                  \
					      off##bits##_t *base)                                 \
	{                                                                                          \
		const off_t before = lseek(fd, 0, SEEK_CUR);                                       \
		const ssize_t length = getdents64(fd, records, size);                              \
		if (length >= 0)                                                                   \
			*base = before;                                                            \
		return length;                                                                     \
	}

DEFINE_LISTING_CALLS()
DEFINE_LISTING_CALLS(64)
