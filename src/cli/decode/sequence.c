#include "cli/decode/sequence.h"

#include <stdlib.h>

#define PSN_COUNT (INT64_C(1) << 24)
#define HOLES_MAX 1024

struct hole {
	int64_t start, end;
};

int64_t sequence_position(const struct sequence *sequence, uint32_t psn)
{
	const int64_t ahead = (psn - sequence->next) & (PSN_COUNT - 1);

	if (!sequence->has_begun)
		return psn;
	/* The longest read takes half of all PSNs. */
	return sequence->next + (ahead < PSN_COUNT / 2 ? ahead : ahead - PSN_COUNT);
}

static void remove_hole(struct sequence *sequence, size_t index)
{
	struct hole *hole = &sequence->holes[index];

	memmove(hole, hole + 1, (--sequence->hole_count - index) * sizeof(*hole));
}

static void insert_hole(struct sequence *sequence, size_t index, struct hole hole)
{
	struct hole *holes = reallocarray(sequence->holes, sequence->hole_count + 1, sizeof(hole));

	if (!holes)
		return;
	memmove(holes + index + 1, holes + index, (sequence->hole_count++ - index) * sizeof(hole));
	holes[index] = hole;
	sequence->holes = holes;
	if (sequence->hole_count > HOLES_MAX)
		remove_hole(sequence, 0);
}

static bool fill_hole(struct sequence *sequence, int64_t start, int64_t end)
{
	size_t after = sequence->hole_count;

	while (after > 0 && sequence->holes[after - 1].start > start)
		after--;
	if (after == 0 || sequence->holes[after - 1].end <= start)
		return false;

	struct hole *hole = &sequence->holes[after - 1];
	const struct hole rest = { end, hole->end };

	hole->end = start;
	if (hole->start == start)
		remove_hole(sequence, --after);
	if (rest.start < rest.end)
		insert_hole(sequence, after, rest);
	return true;
}

bool sequence_add(struct sequence *sequence, int64_t start, int64_t count)
{
	if (!sequence->has_begun) {
		/* All that came before the capture began is a hole. */
		sequence->has_begun = true;
		sequence->first = start;
		sequence->next = start - PSN_COUNT;
	}
	if (start > sequence->next)
		insert_hole(sequence, sequence->hole_count, (struct hole){ sequence->next, start });

	const bool is_new = start >= sequence->next || fill_hole(sequence, start, start + count);

	sequence->next = MAX(sequence->next, start + count);
	return is_new;
}

void sequence_clear(struct sequence *sequence)
{
	free(sequence->holes);
	*sequence = (struct sequence){ 0 };
}
