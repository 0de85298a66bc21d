/* This process's page file, and the extents of the program's memory that lie on it. */
#include "datapath/umem.h"
#include "preload/fd/descriptors.h"
#include "preload/memory/internal.h"
#include "preload/rpc.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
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
	    sys_direct(SYS_fstat, store.fd, &status)) {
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
	return sys_direct(SYS_readlinkat, AT_FDCWD, path, target, sizeof(expected)) > 0 &&
	       !strcmp(target, expected);
}

/* Frees the memory, which then reads as zeros. */
static void page_store_discard(uint64_t offset, uint64_t length)
{
	WITH_FILE(sys_trap(SYS_fallocate, fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			   (long)offset, (long)length, 0, 0));
}

/* An offset never used before, for at most PAGE_FILE_MAPPING_BYTES, or 0. */
static uint64_t page_store_allot(uint64_t length)
{
	uint64_t offset = store.next_offset;

	if (offset % PAGE_FILE_MAPPING_BYTES + length > PAGE_FILE_MAPPING_BYTES)
		offset = align_up(offset, PAGE_FILE_MAPPING_BYTES);
	if (offset + length > PAGE_FILE_BYTES || !size_limit_allows_file())
		return 0;
	/* The spare page keeps the kernel from merging neighbours into one mapping. */
	store.next_offset = offset + length + page_bytes();
	return offset;
}

static bool page_store_read(uint64_t offset, struct span into)
{
	return WITH_FILE(sys_pread(fd, span_pointer(into), span_bytes(into), offset)) ==
	       (ssize_t)span_bytes(into);
}

bool page_store_map(uint64_t offset, struct span pages, int protection, int sharing)
{
	return WITH_FILE(sys_mmap(span_pointer(pages), span_bytes(pages), protection,
				  sharing | MAP_FIXED | MAP_NORESERVE, fd, offset)) != MAP_FAILED;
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

	maps_begin(&maps, MAPS_SHARED);
	while (!(status = maps_find(&maps, mapping.span.end, &mapping)))
		if (page_store_is_behind(&mapping))
			spare_orphans_in(&mapping);
	for (uint32_t i = 0; status == -ENOENT && i < store.orphan_count; i++)
		page_store_discard(store.orphans[i].start, span_bytes(store.orphans[i]));
	store.orphan_count = 0;
	store.orphan_bytes = 0;
}

/* The same for pages whose mapping vanished: they are kept if it has only moved elsewhere. */
static void page_store_discard_unless_mapped(uint64_t offset, uint64_t length)
{
	store.orphans[store.orphan_count++] = (struct span){ offset, offset + length };
	store.orphan_bytes += length;
	if (store.orphan_count == ORPHANS_MAX || store.orphan_bytes >= ORPHAN_BYTES_MAX)
		sweep_orphans();
}

/* An extent has a page at least, so cutting never runs out of them. */
#define POOL_BYTES (EXTENT_BYTES_MAX / 4096 * sizeof(struct extent))

/* Only a hint. Far from other mappings, we fill no hole that the program means to use again. */
#define PARKING_ADDRESS UINT64_C(0x280000000000)

#define READ_WRITE (PROT_READ | PROT_WRITE)

static struct extent_table {
	struct intervals set;
	struct extent *pool, *first_free;
	uint32_t pool_used;
	uint64_t bytes;
} table;

static _Atomic uint32_t extent_count;

uint32_t extents_count(void)
{
	return extent_count;
}

uint64_t extents_bytes_left(void)
{
	return EXTENT_BYTES_MAX - table.bytes;
}

static void add(struct extent value)
{
	struct extent *extent = table.first_free;

	if (extent)
		table.first_free = extent->next_free;
	else
		extent = &table.pool[table.pool_used++];
	*extent = value;
	intervals_add(&table.set, &extent->interval);
	extent_count++;
}

struct extent *extents_next(struct span *rest)
{
	struct interval *interval = intervals_first(&table.set, *rest);

	if (!interval)
		return NULL;
	rest->start = interval->span.end;
	return container_of(interval, struct extent, interval);
}

/* The extent keeps the part below `address`. */
static void cut(struct extent *extent, uint64_t address)
{
	struct extent upper = *extent;

	if (address <= extent->interval.span.start || address >= extent->interval.span.end)
		return;
	upper.interval.span.start = address;
	upper.offset = extent_offset_of(extent, address);
	upper.parked += upper.offset - extent->offset;
	intervals_remove(&table.set, &extent->interval);
	extent->interval.span.end = address;
	intervals_add(&table.set, &extent->interval);
	add(upper);
}

static void cut_at(uint64_t address)
{
	struct extent *extent = extents_next(&(struct span){ address, address + 1 });

	if (extent)
		cut(extent, address);
}

void extents_cut(struct span pages)
{
	cut_at(pages.start);
	cut_at(pages.end);
}

/* Cuts the extent where its first mapping, or the hole at its start, ends. */
static bool verify_start(struct extent *extent, struct maps *maps)
{
	const uint64_t start = extent->interval.span.start;
	struct mapping mapping;
	const int status = maps_find(maps, start, &mapping);

	if (status && status != -ENOENT)
		return false;
	if (!status)
		cut(extent, mapping.span.start > start ? mapping.span.start : mapping.span.end);
	if (!status && page_store_backs(&mapping, start, extent->offset)) {
		extent->protection = mapping.protection;
	} else {
		span_unmap(extent_parked(extent));
		extent->state = EXTENT_VANISHED;
	}
	return true;
}

bool extents_verify(struct span pages)
{
	struct maps maps;

	maps_begin(&maps, MAPS_SHARED);
	for (struct extent *extent; (extent = extents_next(&pages));) {
		if (extent_is_mapped(extent) && !verify_start(extent, &maps))
			return false;
		pages.start = extent->interval.span.end;
	}
	return true;
}

/* A mapping that was never written forgets its place when it moves, and would not merge again. */
__attribute__((no_sanitize("address", "thread"))) static void touch(struct span pages)
{
	volatile char *first = span_pointer(pages);

	/* Only old kernels refuse the advice, and on those no other thread is using the pages. */
	if (span_advise(span_of_pages(pages.start, 1), MADV_POPULATE_WRITE) && errno == EINVAL)
		*first = *first;
}

/* The program's pages are missing between the steps below, which so use no memory but the stack. */

static bool park(const struct extent *extent, int flags)
{
	const struct span pages = extent->interval.span;

	return !sys_error(span_remap(pages, span_bytes(pages),
				     MREMAP_MAYMOVE | MREMAP_FIXED | flags, extent->parked));
}

/* Puts the file, with the contents at `source`, where the parked mapping was. */
static bool fill_and_map(const struct extent *extent, int fd, uint64_t source)
{
	const struct span pages = extent->interval.span;

	return sys_pwrite(fd, (void *)(uintptr_t)source, span_bytes(pages), extent->offset) ==
		       (ssize_t)span_bytes(pages) &&
	       sys_mmap(span_pointer(pages), span_bytes(pages), READ_WRITE,
			MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, extent->offset) != MAP_FAILED;
}

static bool fill_and_map_frozen(const struct extent *extent, int fd, int freezer)
{
	const struct span parked = extent_parked(extent);

	if (kernel_has_futex_in(extent->interval.span))
		return false;

	const uint64_t taken =
		span_reserve(parked.start + PAGE_FILE_BYTES, span_bytes(parked), READ_WRITE, 0);

	if (!taken)
		return false;

	const bool is_mapped =
		freezer_take_unpinned(freezer, parked, taken) && fill_and_map(extent, fd, taken);

	if (!is_mapped)
		freezer_put_back(parked, taken);
	span_unmap((struct span){ taken, taken + span_bytes(parked) });
	return is_mapped;
}

static bool swap_in(const struct extent *extent, int fd, bool is_alone, int freezer)
{
	const struct span pages = extent->interval.span;
	const bool freezes = freezer != NO_FREEZER;
	bool is_mapped = false;

	touch(pages);
	if ((freezes && !freeze(freezer, pages)) ||
	    !park(extent, is_alone ? 0 : MREMAP_DONTUNMAP)) {
		span_unmap(extent_parked(extent));
	} else {
		is_mapped = freezes ? fill_and_map_frozen(extent, fd, freezer)
				    : fill_and_map(extent, fd, extent->parked);
		if (is_mapped)
			span_advise(extent_parked(extent), MADV_DONTNEED);
		else
			span_relocate(extent_parked(extent), pages.start);
	}
	if (freezes)
		thaw(freezer, pages);
	return is_mapped;
}

bool extent_create(struct span pages, bool is_alone, int freezer)
{
	struct extent extent = { .interval.span = pages, .protection = READ_WRITE };

	if (!table.pool)
		table.pool = (void *)(uintptr_t)span_reserve(PARKING_ADDRESS - POOL_BYTES,
							     POOL_BYTES, READ_WRITE, 0);
	if (!table.pool || span_bytes(pages) > extents_bytes_left())
		return false;
	extent.offset = page_store_allot(span_bytes(pages));
	if (!extent.offset)
		return false;
	extent.parked =
		span_reserve(PARKING_ADDRESS + extent.offset, span_bytes(pages), PROT_NONE, 0);
	if (!extent.parked || !WITH_FILE(swap_in(&extent, fd, is_alone, freezer))) {
		page_store_discard(extent.offset, span_bytes(pages));
		return false;
	}
	table.bytes += span_bytes(pages);
	add(extent);
	return true;
}

/* Linux knows a waiter by the file's page, where no later wake-up would look. Any waiter allows for
 * a needless one, and then waits on the new page. */
static bool wake_if_waiting(const struct task *task, void *context)
{
	const struct extent *extent = context;
	const uint64_t word = task->arguments[0], page = align_down(word, page_bytes());

	if (!task_waits_in(task, extent->interval.span))
		return false;

	const uint64_t alias = span_reserve(PARKING_ADDRESS, page_bytes(), PROT_NONE, 0);

	if (!alias)
		return false;
	if (page_store_map(extent_offset_of(extent, page), span_of_pages(alias, 1), READ_WRITE,
			   MAP_SHARED))
		sys_direct(SYS_futex, alias + (word - page), FUTEX_WAKE, INT_MAX);
	span_unmap(span_of_pages(alias, 1));
	return false;
}

void extent_detach(struct extent *extent)
{
	const struct span pages = extent->interval.span;
	const bool locked = span_locked(pages);

	if (extent->state != EXTENT_SHARED ||
	    !page_store_map(extent->offset, pages, extent->protection, MAP_PRIVATE))
		return;
	extent->state = EXTENT_DETACHED;
	any_other_task(wake_if_waiting, extent);
	/* Once every page has its private copy, the file's pages serve nobody. */
	if (!span_advise(pages, MADV_POPULATE_WRITE))
		page_store_discard(extent->offset, span_bytes(pages));
	if (locked)
		syscall(SYS_mlock, pages.start, span_bytes(pages));
}

void extent_copy_to_parked(const struct extent *extent)
{
	const struct span pages = extent->interval.span;
	const bool unreadable = !(extent->protection & PROT_READ);

	if (extent->state == EXTENT_SHARED &&
	    page_store_read(extent->offset, extent_parked(extent)))
		return;
	if (unreadable)
		span_protect(pages, extent->protection | PROT_READ);
	span_copy(extent->parked, pages);
	if (unreadable)
		span_protect(pages, extent->protection);
}

bool extent_unpark(struct extent *extent)
{
	const struct span pages = extent->interval.span;
	const bool locked = span_locked(pages);

	if (!span_relocate(extent_parked(extent), pages.start))
		return false;
	if (extent->protection != READ_WRITE)
		span_protect(pages, extent->protection);
	if (locked)
		syscall(SYS_mlock, pages.start, span_bytes(pages));
	extent->state = EXTENT_RESTORED;
	return true;
}

bool extent_restore(struct extent *extent)
{
	extent_copy_to_parked(extent);
	if (extent_unpark(extent))
		return true;
	span_advise(extent_parked(extent), MADV_DONTNEED);
	return false;
}

/* Where the kernel allows it, the new pages come from the parked mapping, with its advice. */
void extent_discard(const struct extent *extent, struct span pages, int protection)
{
	const uint64_t parked = extent->parked + (pages.start - extent->interval.span.start);

	if (sys_error(span_remap((struct span){ parked, parked + span_bytes(pages) },
				 span_bytes(pages),
				 MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, pages.start))) {
		sys_mmap(span_pointer(pages), span_bytes(pages), protection,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		return;
	}
	/* During a fork, the parked mapping is not empty. */
	span_advise(pages, MADV_DONTNEED);
	if (protection != READ_WRITE)
		span_protect(pages, protection);
}

/* The new pages are grown on the parked mapping, so that the two can merge later. */
bool extent_append(struct extent *extent, uint64_t length)
{
	const uint64_t old_length = span_bytes(extent->interval.span);
	const struct span tail = { extent->interval.span.end, extent->interval.span.end + length };

	if (!span_reserve(tail.start, length, PROT_NONE, MAP_FIXED_NOREPLACE))
		return false;

	const long grown =
		span_remap(extent_parked(extent), old_length + length, MREMAP_MAYMOVE, 0);

	if (!sys_error(grown)) {
		const struct span added = { (uint64_t)grown + old_length,
					    (uint64_t)grown + old_length + length };

		extent->parked = (uint64_t)grown;
		if (span_relocate(added, tail.start)) {
			span_protect(tail, extent->protection);
			return true;
		}
		span_unmap(added);
	}
	span_unmap(tail);
	return false;
}

void extent_destroy(struct extent *extent)
{
	const uint64_t length = span_bytes(extent->interval.span);

	if (extent->state == EXTENT_VANISHED)
		page_store_discard_unless_mapped(extent->offset, length);
	else
		page_store_discard(extent->offset, length);
	intervals_remove(&table.set, &extent->interval);
	extent->next_free = table.first_free;
	table.first_free = extent;
	table.bytes -= length;
	extent_count--;
}

void extents_forget(void)
{
	if (table.pool)
		sys_munmap(table.pool, POOL_BYTES);
	table = (struct extent_table){ 0 };
	extent_count = 0;
}
