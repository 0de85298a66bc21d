/* preload/signals.h: keeps the program's signal handlers out of a short step of ours, as they are
 * kept out of a system call. */
#pragma once

#include "base/sys.h"

#include <signal.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* Returns the former mask, in the kernel's form. A blocked fault would kill, so those stay. */
static inline uint64_t signals_defer(void)
{
	const uint64_t deferred = ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
				    SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS));
	uint64_t former = 0;

	syscall(SYS_rt_sigprocmask, SIG_BLOCK, &deferred, &former, sizeof(former));
	return former;
}

static inline void signals_restore(uint64_t mask)
{
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}
