#include "preload/share/page_store.h"

#include "datapath/page_file.h"
#include "preload/hidden.h"
#include "preload/own_proc.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define FILE_NAME "verbfab-pages"

/* Looking for a moved mapping reads them all, so small orphans wait for company. */
#define ORPHANS_MAX 64
#define ORPHAN_BYTES_MAX (UINT64_C(1) << 20)

static struct page_store {
	int fd;
	dev_t device;
	uint64_t inode;
	uint64_t next_offset;
	struct span orphans[ORPHANS_MAX]; /* of offsets */
	uint32_t orphan_count;
	uint64_t orphan_bytes;
} store = { .fd = -1 };

/* Passing the limit would raise SIGXFSZ. */
static bool size_limit_allows_file(void)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur >= PAGE_FILE_BYTES;
}

/* Makes a call in which `fd` is the page file, or -1 if a raw system call has closed that. */
#define WITH_FILE(call)                                                                            \
	({                                                                                         \
		hidden_enter();                                                                    \
		const int fd = hidden_fd(&store.fd);                                               \
		const __auto_type result = (call);                                                 \
		hidden_leave();                                                                    \
		result;                                                                            \
	})

int page_store_open(void)
{
	struct stat status;

	if (store.fd >= 0)
		return store.fd;
	if (!size_limit_allows_file())
		return -EFBIG;
	if (own_proc_maps() >= 0)
		fd_hide(memfd_create(FILE_NAME, MFD_CLOEXEC), &store.fd);
	if (store.fd < 0 || ftruncate(store.fd, (off_t)PAGE_FILE_BYTES) ||
	    syscall(SYS_fstat, store.fd, &status)) {
		const int error = errno;

		page_store_close();
		return -error;
	}
	store.device = status.st_dev;
	store.inode = status.st_ino;
	store.next_offset = page_bytes();
	return store.fd;
}

void page_store_close(void)
{
	hidden_close(&store.fd);
	store = (struct page_store){ .fd = -1 };
}

void page_store_begin_maps(struct maps *maps)
{
	maps_begin(maps, MAPS_SHARED);
}

bool page_store_is_behind(const struct mapping *mapping)
{
	return store.fd >= 0 && mapping->inode == store.inode && mapping->device == store.device;
}

bool page_store_backs(const struct mapping *mapping, uint64_t address, uint64_t offset)
{
	return page_store_is_behind(mapping) && mapping->span.start <= address &&
	       mapping->offset + (address - mapping->span.start) == offset;
}

bool page_store_backs_exactly(struct span pages)
{
	static const char expected[] = "/memfd:" FILE_NAME " (deleted)";
	char target[sizeof(expected) + 1] = "";
	char path[64];

	(void)snprintf(path, sizeof(path), "/proc/self/map_files/%" PRIx64 "-%" PRIx64, pages.start,
		       pages.end);
	return syscall(SYS_readlinkat, AT_FDCWD, path, target, sizeof(expected)) > 0 &&
	       !strcmp(target, expected);
}

uint64_t page_store_add(struct span pages)
{
	const uint64_t length = span_bytes(pages);
	uint64_t offset = store.next_offset;

	if (offset % PAGE_FILE_MAPPING_BYTES + length > PAGE_FILE_MAPPING_BYTES)
		offset = align_up(offset, PAGE_FILE_MAPPING_BYTES);
	if (offset + length > PAGE_FILE_BYTES || !size_limit_allows_file())
		return 0;
	/* The spare page keeps the kernel from merging neighbours into one mapping. */
	store.next_offset = offset + length + page_bytes();
	if (WITH_FILE(sys_pwrite(fd, span_pointer(pages), length, offset)) == (ssize_t)length)
		return offset;
	page_store_discard(offset, length);
	return 0;
}

bool page_store_read(uint64_t offset, struct span into)
{
	return WITH_FILE(sys_pread(fd, span_pointer(into), span_bytes(into), offset)) ==
	       (ssize_t)span_bytes(into);
}

bool page_store_map(uint64_t offset, struct span pages, int protection, int sharing)
{
	return WITH_FILE(sys_mmap(span_pointer(pages), span_bytes(pages), protection,
				  sharing | MAP_FIXED | MAP_NORESERVE, fd, offset)) != MAP_FAILED;
}

void page_store_discard(uint64_t offset, uint64_t length)
{
	WITH_FILE(sys_trap(SYS_fallocate, fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			   (long)offset, (long)length, 0, 0));
}

static void spare_orphans_in(const struct mapping *mapping)
{
	const struct span offsets = { mapping->offset,
				      mapping->offset + span_bytes(mapping->span) };

	for (uint32_t i = store.orphan_count; i-- > 0;)
		if (span_overlaps(store.orphans[i], offsets))
			store.orphans[i] = store.orphans[--store.orphan_count];
}

static void sweep_orphans(void)
{
	struct mapping mapping = { 0 };
	struct maps maps;
	int status;

	page_store_begin_maps(&maps);
	while (!(status = maps_find(&maps, mapping.span.end, &mapping)))
		if (page_store_is_behind(&mapping))
			spare_orphans_in(&mapping);
	for (uint32_t i = 0; status == -ENOENT && i < store.orphan_count; i++)
		page_store_discard(store.orphans[i].start, span_bytes(store.orphans[i]));
	store.orphan_count = 0;
	store.orphan_bytes = 0;
}

void page_store_discard_unless_mapped(uint64_t offset, uint64_t length)
{
	store.orphans[store.orphan_count++] = (struct span){ offset, offset + length };
	store.orphan_bytes += length;
	if (store.orphan_count == ORPHANS_MAX || store.orphan_bytes >= ORPHAN_BYTES_MAX)
		sweep_orphans();
}
