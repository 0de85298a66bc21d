/* The calls that list directories. */
#include "preload/listing.h"
#include "preload/next.h"
#include "preload/redirect.h"
#include "preload/settings.h"

#include <assert.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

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
