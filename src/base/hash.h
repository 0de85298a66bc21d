/* base/hash.h: folds values into 64 well-mixed bits, the same on every machine. Not for secrets. */
#pragma once

#include <stdint.h>

/* The constants are SplitMix64's. */
static inline uint64_t hash_add(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) + UINT64_C(0x9e3779b97f4a7c15);
	hash = (hash ^ hash >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	hash = (hash ^ hash >> 27) * UINT64_C(0x94d049bb133111eb);
	return hash ^ hash >> 31;
}

static inline uint64_t hash_add_text(uint64_t hash, const char *text)
{
	do
		hash = hash_add(hash, (uint8_t)*text);
	while (*text++);
	return hash;
}
