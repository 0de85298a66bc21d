#include "preload/pin/sanitizer.h"

#include "preload/pin/calls.h"
#include "preload/pin/pieces.h"

/* A larger block has a mapping to itself, which ends at some time after the block is freed. */
#define POOLED_BYTES_MAX (UINT64_C(128) << 10)

#define IF_PRESENT(name) __asm__("__sanitizer_" name) __attribute__((weak, visibility("default")))

int install_hooks(void (*allocated)(const void *block, size_t bytes),
		  void (*freeing)(const void *block)) IF_PRESENT("install_malloc_and_free_hooks");
int is_allocated(const void *block) IF_PRESENT("get_ownership");
size_t allocated_bytes(const void *block) IF_PRESENT("get_allocated_size");

/* Hooks come only in pairs. */
static void after_malloc(const void *block UNUSED, size_t bytes UNUSED)
{
}

/* A bad pointer is left for the sanitizer to report. */
static void before_free(const void *block)
{
	if (!pins_may_overlap((struct span){ (uintptr_t)block, UINT64_MAX }) ||
	    !is_allocated(block))
		return;

	const size_t bytes = allocated_bytes(block);

	if (bytes > POOLED_BYTES_MAX)
		memory_forsake(span_of_pages((uintptr_t)block, bytes));
}

void sanitizer_watch_frees(void)
{
	if (install_hooks && is_allocated && allocated_bytes)
		install_hooks(after_malloc, before_free);
}
