/* preload/memory/ranges.h: ranges of this process's addresses, sets of them, and its mappings. */
#pragma once

#include "base/sys.h"
#include "base/util.h"

#include <linux/futex.h>

struct span {
	uint64_t start, end;
};

#define NO_PAGES ((struct span){ 0, 0 })
#define EVERYWHERE ((struct span){ 0, UINT64_MAX })

static inline uint64_t page_bytes(void)
{
	return (uint64_t)getpagesize();
}

static inline void *span_pointer(struct span span)
{
	return (void *)(uintptr_t)span.start;
}

static inline uint64_t span_bytes(struct span span)
{
	return span.end - span.start;
}

static inline bool span_empty(struct span span)
{
	return span.start >= span.end;
}

static inline struct span span_common(struct span a, struct span b)
{
	return (struct span){ MAX(a.start, b.start), MIN(a.end, b.end) };
}

static inline bool span_overlaps(struct span a, struct span b)
{
	return !span_empty(span_common(a, b));
}

/* Every page that the bytes touch. Empty when there are none, or when they wrap around. */
static inline struct span span_of_pages(uint64_t address, uint64_t length)
{
	const uint64_t end = align_up(address + length, page_bytes());

	if (!length || address + length < address || end < address)
		return (struct span){ 0, 0 };
	return (struct span){ align_down(address, page_bytes()), end };
}

static inline int span_advise(struct span pages, int advice)
{
	return sys_madvise(span_pointer(pages), span_bytes(pages), advice);
}

static inline int span_protect(struct span pages, int protection)
{
	return (int)sys_result(sys_trap(SYS_mprotect, (long)pages.start, (long)span_bytes(pages),
					protection, 0, 0, 0));
}

static inline void span_unmap(struct span pages)
{
	sys_munmap(span_pointer(pages), span_bytes(pages));
}

/* Maps private memory that is committed only as it is used. Returns the address, or 0. */
static inline uint64_t span_reserve(uint64_t hint, uint64_t bytes, int protection, int flags)
{
	const void *at = sys_mmap((void *)(uintptr_t)hint, bytes, protection,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);

	return at == MAP_FAILED ? 0 : (uintptr_t)at;
}

/* Returns as the kernel's mremap does. */
static inline long span_remap(struct span from, uint64_t bytes, int flags, uint64_t to)
{
	return sys_trap(SYS_mremap, (long)from.start, (long)span_bytes(from), (long)bytes, flags,
			(long)to, 0);
}

static inline bool span_relocate(struct span from, uint64_t to)
{
	return !sys_error(span_remap(from, span_bytes(from), MREMAP_MAYMOVE | MREMAP_FIXED, to));
}

/* Not memcpy, which a sanitizer would check. Pages of zeros stay uncommitted. */
__attribute__((no_sanitize("address", "thread"))) static inline void span_copy(uint64_t address,
									       struct span pages)
{
	uint64_t *to = (uint64_t *)(uintptr_t)address;
	const uint64_t *from = span_pointer(pages);

	for (uint64_t i = 0; i < span_bytes(pages) / sizeof(uint64_t); i++)
		if (to[i] != from[i])
			to[i] = from[i];
}

/* Has the kernel read one word, so that a bad page gives EFAULT and no signal. Wakes nobody. */
static inline bool page_readable(uint64_t page)
{
	return syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, page, 0) >= 0 ||
	       errno != EFAULT;
}

/* MS_ASYNC writes nothing, but fails at a hole. */
static inline bool span_mapped(struct span pages)
{
	return !syscall(SYS_msync, pages.start, span_bytes(pages), MS_ASYNC);
}

/* MS_INVALIDATE changes nothing, but fails on locked pages. `pages` must be mapped. */
static inline bool span_locked(struct span pages)
{
	return syscall(SYS_msync, pages.start, span_bytes(pages), MS_ASYNC | MS_INVALIDATE);
}

/* A set of spans, which may overlap, searched in logarithmic time.
 * It allocates nothing: embed an interval, and find its owner with container_of. */

struct interval {
	struct span span; /* fixed while in a set */
	uint64_t reach;	  /* the highest end in this subtree */
	struct interval *left, *right;
};

struct intervals {
	struct interval *root;
};

void intervals_add(struct intervals *set, struct interval *interval);
void intervals_remove(struct intervals *set, struct interval *interval);

/* Of the intervals that overlap `span`, the one that starts lowest, or NULL. Beside a change it may
 * be wrong, but follows only links that the set has had. */
struct interval *intervals_first(const struct intervals *set, struct span span);

/* Calls `visit`, which must not change the set, on each interval that overlaps `span`. */
void intervals_visit(const struct intervals *set, struct span span,
		     void (*visit)(struct interval *interval, void *context), void *context);

/* The lowest part of `span` that no interval covers. Empty when there is none. */
struct span intervals_first_gap(const struct intervals *set, struct span span);

/* Reads this process's mappings, without allocating. */

#define MAPS_SHARED (-2) /* as a descriptor: the one of preload/rpc.h */

struct mapping {
	struct span span;
	uint64_t offset;
	uint64_t inode; /* 0 when no file backs it */
	dev_t device;
	int protection; /* PROT_* */
	bool shared;
	bool plain; /* private anonymous memory, and not the kernel's stack or vDSO */
};

/* One pass up the address space. Begin anew after changing a mapping. */
struct maps {
	int fd;
	bool as_text; /* the kernel has no PROCMAP_QUERY, so a look-up reads every lower mapping */
	struct mapping current;
	uint64_t file_offset;
	uint32_t used, filled;
	char text[1024];
};

/* `fd` is an open /proc/self/maps, which serves one pass at a time. */
void maps_begin(struct maps *maps, int fd);

/* Finds the mapping that holds `address`, or else the next above. Within a pass, `address` must
 * not fall. Returns 0, -ENOENT above the last mapping, or another -errno. */
int maps_find(struct maps *maps, uint64_t address, struct mapping *mapping);

/* Whether the kernel answers look-ups directly, as Linux does from 6.11 on. */
bool maps_are_indexed(void);
