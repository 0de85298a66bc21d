#include "preload/listing.h"

#include "preload/next.h"
#include "preload/redirect.h"
#include "preload/settings.h"

#include <fcntl.h>
#include <stdio.h>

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

void listing_forget(DIR *stream)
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

struct dirent *listing_read(DIR *stream, struct dirent *(*read_next)(DIR *stream))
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
