/* Sends mmap of our descriptors to their file's operations. */
#include "base/sys.h"
#include "preload/descriptors.h"
#include "preload/next.h"

#include <sys/mman.h>

/* An allocator maps memory while it starts, when looking up the next mmap could call it again. */
static bool has_started;

__attribute__((constructor)) static void note_start(void)
{
	has_started = true;
}

INTERPOSE void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	struct file *file = flags & MAP_ANONYMOUS ? NULL : descriptor_find(fd);

	if (file && file->ops->mmap)
		return file->ops->mmap(file, &(struct map_request){ address, length, protection,
								    flags, fd, (uint64_t)offset });
	if (unlikely(!has_started))
		return sys_mmap(address, length, protection, flags, fd, (uint64_t)offset);
	return NEXT(mmap)(address, length, protection, flags, fd, offset);
}

INTERPOSE void *mmap64(void *address, size_t length, int protection, int flags, int fd,
		       off64_t offset) __attribute__((alias("mmap")));
