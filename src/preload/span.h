/* preload/span.h: a range of this process's addresses. */
#pragma once

#include "base/sys.h"
#include "base/util.h"

struct span {
	uint64_t start, end;
};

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
