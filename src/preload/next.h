/* preload/next.h: export a function in place of libc's, and call the one that it hides. */
#pragma once

#include "base/util.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

/* Marks a definition that the library exports. Everything else is hidden. */
#define INTERPOSE __attribute__((visibility("default")))

/* Threads that race here all store the same address. */
static inline void *next_lookup(void *_Atomic *cache, const char *name)
{
	void *function = atomic_load_explicit(cache, memory_order_relaxed);

	if (unlikely(!function)) {
		int saved_errno = errno;

		function = dlsym(RTLD_NEXT, name);
		atomic_store_explicit(cache, function, memory_order_relaxed);
		errno = saved_errno;
	}
	return function;
}

/* The next definition of a declared function, as in NEXT(close)(fd). It keeps errno, and works
 * before constructors have run. */
#define NEXT(name)                                                                                 \
	({                                                                                         \
		static void *_Atomic next_cache;                                                   \
		(__typeof__(&(name)))next_lookup(&next_cache, #name);                              \
	})
