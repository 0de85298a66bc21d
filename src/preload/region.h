/* preload/region.h: whether memory can be registered. Any thread may call this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns 0, or -EFAULT where the kernel could not pin the range. */
int region_check(uint64_t address, uint64_t length, bool writable);
/* The same, and faults all the pages in where the kernel has a call for that. */
int region_prefetch(uint64_t address, uint64_t length, bool writable);
