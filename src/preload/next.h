/* preload/next.h: export a function in place of libc's, and call the one that it hides. */
#pragma once

#include "base/util.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

/* Marks a definition that the library exports. Everything else is hidden. */
#define INTERPOSE __attribute__((visibility("default")))

struct next_function {
	const char *name;
	void *_Atomic address;
};

void *next_resolve(struct next_function *function);

static inline void *next_lookup(struct next_function *function)
{
	void *address = atomic_load_explicit(&function->address, memory_order_relaxed);

	return likely(address) ? address : next_resolve(function);
}

/* The next definition of a declared function, as in NEXT(close)(fd). It keeps errno, and works
 * before constructors have run. */
#define NEXT(name)                                                                                 \
	({                                                                                         \
		static struct next_function next_entry                                             \
			__attribute__((section("next_functions"))) = { #name, NULL };              \
		(__typeof__(&(name)))next_lookup(&next_entry);                                     \
	})
