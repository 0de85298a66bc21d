/* Searches of the set agree with a plain list. */
#include "preload/memory/ranges.h"

#include "seeded.h"

#define COUNT 60
#define SPACE 400

static struct interval members[COUNT]; /* empty while not in the set */

static struct span random_span(void)
{
	const uint64_t start = random_below(SPACE);

	return (struct span){ start, start + 1 + random_below(30) };
}

static uint64_t lowest_start_over(struct span span)
{
	uint64_t lowest = UINT64_MAX;

	for (size_t i = 0; i < COUNT; i++)
		if (span_overlaps(members[i].span, span))
			lowest = MIN(lowest, members[i].span.start);
	return lowest;
}

static uint64_t skip_while(bool covered, uint64_t at, uint64_t end)
{
	while (at < end &&
	       (lowest_start_over((struct span){ at, at + 1 }) != UINT64_MAX) == covered)
		at++;
	return at;
}

static void check_searches(const struct intervals *set, struct span span)
{
	const struct interval *first = intervals_first(set, span);
	const struct span gap = intervals_first_gap(set, span);
	const uint64_t gap_start = skip_while(true, span.start, span.end);

	assert_int_equal(first ? first->span.start : UINT64_MAX, lowest_start_over(span));
	assert_int_equal(span_empty(gap), gap_start == span.end);
	if (!span_empty(gap)) {
		assert_int_equal(gap.start, gap_start);
		assert_int_equal(gap.end, skip_while(false, gap_start, span.end));
	}
}

static void agree_with_a_list(void **state UNUSED)
{
	struct intervals set = { 0 };

	for (uint32_t step = 0; step < 20000; step++) {
		struct interval *member = &members[random_below(COUNT)];

		if (span_empty(member->span)) {
			member->span = random_span();
			intervals_add(&set, member);
		} else {
			intervals_remove(&set, member);
			*member = (struct interval){ 0 };
		}
		check_searches(&set, random_span());
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agree_with_a_list),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
