/* datapath/protection.h: asks the kernel whether another process's pages allow an access. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Slow. True if one of the pages is known not to allow it; a hole does not count. */
bool protection_forbids(pid_t pid, uint64_t address, uint64_t length, bool writing);
