/* preload/memlock.h: how much memory the calling thread may pin. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In bytes; UINT64_MAX if no limit binds. */
uint64_t memlock_limit(void);
