/* base/util.h: small macros and arithmetic that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h> /* MIN, MAX */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
/* Keeps a rare path out of the doorbell, which is otherwise compiled as one piece. */
#define RARE __attribute__((cold, noinline))
#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define UNUSED __attribute__((unused))
/* For a loop over a constant table of functions, which can then be inlined. */
#define UNROLLED _Pragma("GCC unroll 16")
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

#define CACHE_LINE 64

/* `alignment` is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
	return value & ~(alignment - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return align_down(value + alignment - 1, alignment);
}

/* The exponent of the smallest power of two that is at least `value`. */
static inline uint8_t log2_ceil(uint64_t value)
{
	return value <= 1 ? 0 : (uint8_t)(64 - __builtin_clzll(value - 1));
}

/* The position of the highest bit that is set. `value` is not 0. */
static inline uint8_t log2_floor(uint64_t value)
{
	return (uint8_t)(63 - __builtin_clzll(value));
}

/* The largest power of two that is at most `value`, or 0 for 0. */
static inline uint64_t power_of_two_below(uint64_t value)
{
	return value ? UINT64_C(1) << log2_floor(value) : 0;
}

static inline bool has_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* GNU's basename, for code that runs in programs: some have another function of that name. */
static inline const char *last_name_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* Grows an array whose new entries must be zero. */

/* Returns the array with room for `needed` entries, which is not 0, and updates `capacity`.
 * NULL, with nothing changed, when memory runs out. */
static inline void *array_cover(void *array, uint32_t *capacity, uint32_t needed, size_t size)
{
	if (needed <= *capacity)
		return array;

	const uint32_t count = UINT32_C(1) << log2_ceil(needed);
	char *grown = reallocarray(array, count, size);

	if (grown) {
		memset(grown + *capacity * size, 0, (count - *capacity) * size);
		*capacity = count;
	}
	return grown;
}

/* Folds values into 64 well-mixed bits, the same on every machine. Not for secrets. */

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
