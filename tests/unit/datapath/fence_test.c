#include "datapath/fence.h"
#include "seeded.h"

#define LONGEST 300
#define MARGIN 8

static struct fence fence;
static uint64_t no_sequence;
static const struct fenced fenced = { &fence, &no_sequence };

static void copy_and_compare(size_t length, bool arrives)
{
	uint8_t source[LONGEST], target[LONGEST + 2 * MARGIN] = { 0 },
						      wanted[sizeof(target)] = { 0 };

	for (size_t i = 0; i < length; i++)
		source[i] = (uint8_t)(1 + random_below(255));
	memcpy(wanted + MARGIN, source, arrives ? length : 0);
	fenced_copy(fenced, target + MARGIN, source, length);
	assert_memory_equal(target, wanted, sizeof(target));
}

static void a_copy_of_any_length_is_exact(UNUSED void **state)
{
	for (size_t length = 0; length <= LONGEST; length++)
		copy_and_compare(length, true);
}

static void a_store_has_its_size(UNUSED void **state)
{
	for (size_t bytes = 1; bytes <= sizeof(uint64_t); bytes *= 2) {
		uint64_t word = 0;

		assert_true(fenced_store(fenced, &word, UINT64_MAX, bytes));
		assert_int_equal(word, UINT64_MAX >> (64 - 8 * bytes));
	}
}

static void nothing_passes_a_raised_fence(UNUSED void **state)
{
	uint64_t word = 0;

	fence.is_raised = true;
	assert_false(fenced_store(fenced, &word, 1, sizeof(word)));
	assert_int_equal(word, 0);
	for (size_t length = 0; length <= LONGEST; length++)
		copy_and_compare(length, false);
	fence.is_raised = false;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_copy_of_any_length_is_exact),
		cmocka_unit_test(a_store_has_its_size),
		cmocka_unit_test(nothing_passes_a_raised_fence),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
