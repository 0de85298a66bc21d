/* Fields agree with a bit-by-bit model, and stay inside their buffer and their layout. */
#include "proto/mad/cm.h"
#include "seeded.h"

static bool bit_at(const uint8_t *data, uint32_t offset)
{
	return data[offset / 8] >> (7 - offset % 8) & 1;
}

static void check_number(struct field field)
{
	const uint64_t value = (uint64_t)random_below(1U << 31) << 33 ^
			       (uint64_t)random_below(1U << 31) << 16 ^ random_below(1U << 16);
	const uint32_t end = field.offset + field.width;
	uint8_t before[12];
	uint8_t after[sizeof(before)];

	for (size_t i = 0; i < sizeof(before); i++)
		before[i] = after[i] = (uint8_t)random_below(256);
	assert_false(field_set((struct writable_bytes){ after, (end - 1) / 8 }, field, value));
	assert_memory_equal(before, after, sizeof(before));
	assert_true(field_set((struct writable_bytes){ after, (end + 7) / 8 }, field, value));
	for (uint32_t bit = 0; bit < 8 * sizeof(before); bit++)
		assert_int_equal(bit_at(after, bit), bit >= field.offset && bit < end
							     ? value >> (end - 1 - bit) & 1
							     : bit_at(before, bit));
	assert_int_equal(field_get((struct bytes){ after, (end + 7) / 8 }, field),
			 value & UINT64_MAX >> (64 - field.width));
	assert_int_equal(field_get((struct bytes){ after, (end - 1) / 8 }, field), 0);
}

static void numbers_of_any_width_lie_at_any_offset(UNUSED void **state)
{
	for (uint32_t offset = 0; offset < 24; offset++)
		for (uint32_t width = 1; width <= 64; width++)
			check_number((struct field){ "", offset, width, FIELD_HEX });
}

static void arrays_are_padded_and_never_overrun(UNUSED void **state)
{
	const struct field field = { "", 8, 32, FIELD_BYTES };
	uint8_t data[] = "......";
	char copy[] = "?????";

	assert_false(field_set_bytes((struct writable_bytes){ data, 4 }, field, "ab", 2));
	assert_false(field_set_bytes((struct writable_bytes){ data, 6 }, field, "abcde", 5));
	assert_true(field_set_bytes((struct writable_bytes){ data, 6 }, field, "ab", 2));
	assert_memory_equal(data, ".ab\0\0.", 6);
	field_get_bytes((struct bytes){ data, 6 }, field, copy, 5);
	assert_memory_equal(copy, "ab\0\0\0", 5);
	assert_int_equal(field_bytes((struct bytes){ data, 4 }, field).length, 0);
}

static void check_layout(const struct layout *layout)
{
	uint32_t end = 0;

	for (size_t i = 0; i < layout->field_count; i++) {
		const struct field *field = layout->fields[i];

		assert_true(has_prefix(field->name, layout->name));
		assert_true(field->offset >= end);
		end = field->offset + field->width;
	}
	assert_int_equal((end + 7) / 8, layout->size);
}

static void fields_fill_their_layout_without_overlap(UNUSED void **state)
{
	check_layout(&MAD_LAYOUT);
	check_layout(&CM_PATH_LAYOUT);
	for (int attribute = CM_ATTRIBUTE_REQ; attribute <= CM_ATTRIBUTE_SIDR_REP; attribute++)
		check_layout(cm_message_layout((uint16_t)attribute));
	assert_null(cm_message_layout(UINT16_MAX));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_of_any_width_lie_at_any_offset),
		cmocka_unit_test(arrays_are_padded_and_never_overrun),
		cmocka_unit_test(fields_fill_their_layout_without_overlap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
