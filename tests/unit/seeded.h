/* cmocka, and random numbers that are the same in every run. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

static inline uint32_t random_below(uint32_t bound)
{
	static unsigned short seed[3] = { 1, 2, 3 };

	return (uint32_t)nrand48(seed) % bound;
}
