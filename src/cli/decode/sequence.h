/* cli/decode/sequence.h: tells which PSNs of one direction have been seen before.
 * Positions are PSNs that do not wrap. */
#pragma once

#include "base/util.h"

/* Begins zeroed. */
struct sequence {
	bool has_begun;
	int64_t first, next; /* `next` follows the highest position seen */
	struct hole *holes;  /* what was passed over, in rising order; the oldest are forgotten */
	size_t hole_count;
};

/* The position nearest to `next` that has this PSN. */
int64_t sequence_position(const struct sequence *sequence, uint32_t psn);
/* Notes `count` positions from `start` on. True if `start` was not seen before. */
bool sequence_add(struct sequence *sequence, int64_t start, int64_t count);
/* Leaves it as it began. */
void sequence_clear(struct sequence *sequence);
