/* preload/span.h: a range of this process's addresses. */
#pragma once

#include "base/sys.h"
#include "base/util.h"

#include <linux/futex.h>

struct span {
	uint64_t start, end;
};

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
