/* base/numbers.h: reads the numbers that users type. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Both ends belong to it. */
struct range {
	uint64_t least, most;
};

static inline bool range_has(struct range range, uint64_t value)
{
	return value >= range.least && value <= range.most;
}

/* These read the start of the text, and return what follows, or NULL if that is no such number. */

/* Decimal, or hexadecimal after 0x. A leading zero does not make it octal. */
const char *read_whole(const char *text, uint64_t *value);
/* Buffers come in powers of two, so 4k, 4KB and 4KiB are all 4096 bytes. */
const char *read_size(const char *text, uint64_t *value);
/* Decimal, with no sign, and perhaps with a fraction or an exponent. */
const char *read_real(const char *text, double *value);

/* These read the whole text, in which blanks may stand before the unit. */

/* As read_whole reads it, with no blank, and from `least` to `most`. */
bool parse_whole(const char *text, uint64_t least, uint64_t most, uint64_t *value);
/* With the units of read_size, as in 22.4 KB. */
bool parse_size(const char *text, double *bytes);
/* From 0 to 1, as in 0.02 or 2%. */
bool parse_share(const char *text, double *share);
/* With a unit from ps to h, which only 0 may lack. */
bool parse_time(const char *text, double *ns);
/* Bits as tc and ibstat write them, or bytes with a capital B: 1Gbit, 100Gb/s or 50MB/s. */
bool parse_bandwidth(const char *text, double *bits_per_s);
