/* topology/warnings.h: passes on what is odd about a topology, but does not stop it loading. */
#pragma once

#include "base/util.h"

struct warnings {
	void (*report)(struct warnings *warnings, const char *text); /* NULL means log_warning */
	uint32_t limit; /* further ones are only counted; 0 means no limit */
	uint32_t count;
};

/* `warnings` may be NULL, which drops it. */
void warnings_add(struct warnings *warnings, const char *format, ...) PRINTF_LIKE(2, 3);
