/* preload/pin/calls.h: makes the system calls that can take pages from a program, so that its
 * regions keep them. It runs inside allocators and signal handlers, and so never calls malloc. */
#pragma once

#include "preload/span.h"

#include <stdbool.h>

struct memory_call {
	long number;
	long arguments[6];
};

static inline bool is_memory_call(long number)
{
	switch (number) {
	case SYS_mmap:
	case SYS_munmap:
	case SYS_mremap:
	case SYS_remap_file_pages:
	case SYS_madvise:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
	case SYS_shmat:
	case SYS_shmdt:
	case SYS_brk:
	case SYS_truncate:
	case SYS_ftruncate:
	case SYS_fallocate:
		return true;
	default:
		return false;
	}
}

static inline long current_break(void)
{
	return sys_trap(SYS_brk, 0, 0, 0, 0, 0, 0);
}

/* Returns as the kernel does, and keeps errno. */
long memory_call(const struct memory_call *call);
/* For a call that unmaps, and that someone else is about to make: regions take their pages now. */
void memory_call_forestall(const struct memory_call *call);
/* For pages that will be unmapped unseen, and are in use until then: regions take a copy now. */
void memory_forsake(struct span pages);
