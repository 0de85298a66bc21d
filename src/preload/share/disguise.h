/* preload/share/disguise.h: makes madvise and mremap treat pages on the page file as the private
 * memory that they stand for. Each makes the call, and returns as the kernel does. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

long disguise_madvise(uint64_t address, uint64_t length, int advice);
/* Sets `*unshared` if pages have left the page file, which a call that fails may do too. */
long disguise_mremap(uint64_t address, uint64_t old_length, uint64_t new_length, int flags,
		     uint64_t target, bool *unshared);
