/* preload/share/disguise.h: makes memory calls treat pages on the page file as the private memory
 * that they stand for. */
#pragma once

#include "preload/span.h"

/* Whether the page file has any pages. */
bool disguise_is_needed(void);

/* Takes the pages off the page file, since /proc/PID/mem passes only the protection of private
 * ones by. Their regions must be held. Returns whether there were any. */
bool disguise_before_protecting(struct span pages);

/* These two make the call, and return as the kernel does. */
long disguise_madvise(uint64_t address, uint64_t length, int advice);
/* Sets `*unshared` if pages have left the page file, which a call that fails may do too. */
long disguise_mremap(uint64_t address, uint64_t old_length, uint64_t new_length, int flags,
		     uint64_t target, bool *unshared);
