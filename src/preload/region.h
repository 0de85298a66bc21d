/* preload/region.h: whether memory can be registered. Any thread may call this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns 0, or -EFAULT where the kernel could not pin the range. */
int region_check(uint64_t address, uint64_t length, bool writable);
