/* Sends mmap of our descriptors to their file's operations. */
#include "base/sys.h"
#include "preload/descriptors.h"
#include "preload/next.h"
#include "preload/provider_mmap.h"

#include <sys/mman.h>

/* An allocator maps memory while it starts, when looking up the next mmap could call it again. */
static bool has_started;

__attribute__((constructor)) static void note_start(void)
{
	has_started = true;
}

/* We export mmap only under libc's version, and not as the default. Programs then bind to ours, but
 * dlsym finds libc's. So UCX and libfabric patch that one, and do not cut us out. */
#ifdef __x86_64__
#define MMAP_VERSION "GLIBC_2.2.5"
#else
#define MMAP_VERSION "GLIBC_2.17"
#endif

#if __has_attribute(symver)
__attribute__((symver("mmap@" MMAP_VERSION), symver("mmap64@" MMAP_VERSION)))
#else
__asm__(".symver own_mmap, mmap@" MMAP_VERSION "\n.symver own_mmap, mmap64@" MMAP_VERSION);
#endif
INTERPOSE void *
own_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	struct file *file = flags & MAP_ANONYMOUS ? NULL : descriptor_find(fd);

	if (file && file->ops->mmap)
		return file->ops->mmap(file, &(struct map_request){ address, length, protection,
								    flags, fd, (uint64_t)offset });
	if (unlikely(!has_started))
		return sys_mmap(address, length, protection, flags, fd, (uint64_t)offset);
	return NEXT(mmap)(address, length, protection, flags, fd, offset);
}
