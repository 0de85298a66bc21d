/* base/util.h: small macros and arithmetic that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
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

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}
