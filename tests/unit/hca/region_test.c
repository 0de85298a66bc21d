/* The protection and translation tables: page sizes, stale and reserved keys, and their limits. */
#include "hca/control/region.h"
#include "one_device.h"

#include <errno.h>
#include <unistd.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define BASE (UINT64_C(1) << 44) /* nothing is copied, so nothing need be mapped there */

static int try_register(uint64_t address, uint64_t length, struct key_record **region)
{
	const struct region_request request = { .address = address,
						.length = length,
						.iova = address,
						.shared = &(struct shared_runs){ 0 } };

	return region_register(f.pd, &request, region);
}

static struct key_record *registered(uint64_t address, uint64_t length)
{
	struct key_record *region = NULL;

	assert_int_equal(try_register(address, length, &region), 0);
	return region;
}

static void deregister(struct key_record *region)
{
	assert_int_equal(resource_destroy(&region->resource, &(struct events_read){ 0 }), 0);
}

static enum key_fault gather(uint32_t key, uint64_t address, uint32_t length, struct spans *spans)
{
	const struct key_user user = { .hca = f.device->hca, .pd = f.pd->number };
	const struct ibv_sge sge = { address, length, key };
	struct worker *worker = &f.registry->view.worker;

	spans->count = 0;

	const enum key_fault fault = key_gather(worker, &user, &sge, 0, length, spans);

	worker_drop_keys(worker, 0);
	return fault;
}

static enum key_fault check_key(uint32_t key)
{
	struct spans spans;

	return gather(key, BASE, 1, &spans);
}

static void region_gets_the_largest_page_that_it_fills(void **state)
{
	static const struct {
		uint64_t length;
		uint8_t page_order;
	} sizes[] = { { 1, 12 },	   { 64 * KIB - 1, 12 }, { 64 * KIB, 16 },
		      { 2 * MIB - 1, 16 }, { 2 * MIB, 21 },	 { 1024 * MIB, 21 } };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		assert_int_equal(
			registered(BASE + 5, sizes[i].length)->entry->range.umem.page_order,
			sizes[i].page_order);
}

static void any_part_of_a_region_translates_to_its_address(void **state)
{
	(void)state;
	for (int round = 0; round < 2000; round++) {
		const uint64_t address = BASE + random_below(1U << 23);
		const uint32_t length = 1 + random_below(1U << (1 + random_below(27)));
		const uint32_t offset = random_below(length);
		struct key_record *region = registered(address, length);
		const uint32_t key = region->entry->key;
		struct spans spans;

		assert_int_equal(gather(key, address + offset, length - offset, &spans), KEY_OK);
		assert_int_equal(spans.count, 1);
		assert_int_equal(spans.at[0].address, address + offset);
		assert_int_equal(spans.at[0].length, length - offset);
		assert_int_equal(gather(key, address + offset, length - offset + 1, &spans),
				 KEY_OUT_OF_BOUNDS);
		deregister(region);
	}
}

static void key_stays_stale_when_its_entry_is_used_again(void **state)
{
	struct key_record *region = registered(BASE, 1);
	const uint32_t stale = region->entry->key;

	(void)state;
	do {
		deregister(region);
		region = registered(BASE, 1);
	} while (region->resource.number != stale >> KEY_TAG_BITS);
	assert_int_equal(check_key(region->entry->key), KEY_OK);
	assert_int_equal(check_key(stale), KEY_UNKNOWN);
}

static void reserved_and_wild_keys_are_unknown(void **state)
{
	(void)state;
	assert_int_equal(check_key(0), KEY_UNKNOWN);
	assert_int_equal(check_key(KEY_RESERVED_INDEX << KEY_TAG_BITS), KEY_UNKNOWN);
	assert_int_equal(check_key(KEY_TABLE_SIZE << KEY_TAG_BITS), KEY_UNKNOWN);
	assert_int_equal(check_key(UINT32_MAX), KEY_UNKNOWN);
}

static void longest_region_can_be_registered_and_no_longer(void **state)
{
	struct key_record *region;

	(void)state;
	deregister(registered(BASE + 1, HCA_MAX_REGION));
	assert_int_equal(try_register(BASE, HCA_MAX_REGION + 1, &region), -EINVAL);
}

static void full_translation_table_refuses_a_region_and_keeps_no_key(void **state)
{
	struct key_record *region;
	uint32_t all;

	(void)state;
	assert_true(buddy_alloc(&f.device->translations, HCA_TRANSLATION_ORDER, &all));
	assert_int_equal(try_register(BASE, 1, &region), -ENOMEM);
	assert_int_equal(f.device->pools[RESOURCE_MR].numbers.used, 0);
	buddy_free(&f.device->translations, HCA_TRANSLATION_ORDER, all);
	deregister(registered(BASE, 1));
	assert_true(buddy_alloc(&f.device->translations, HCA_TRANSLATION_ORDER, &all));
}

static void regions_reach_their_limit(void **state)
{
	struct key_record *last = NULL;
	struct key_record *extra;

	(void)state;
	for (int count = 0; count < HCA_MAX_MR; count++)
		last = registered(BASE, 1);
	assert_int_equal(try_register(BASE, 1, &extra), -ENOMEM);
	deregister(last);
	registered(BASE, 1);
}

static void windows_reach_their_limit(void **state)
{
	struct key_record *window;

	(void)state;
	for (int count = 0; count < HCA_MAX_MW; count++)
		assert_int_equal(window_allocate(f.pd, IBV_MW_TYPE_2, &window), 0);
	assert_int_equal(window_allocate(f.pd, IBV_MW_TYPE_1, &window), -ENOMEM);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(region_gets_the_largest_page_that_it_fills),
		CASE(any_part_of_a_region_translates_to_its_address),
		CASE(key_stays_stale_when_its_entry_is_used_again),
		CASE(reserved_and_wild_keys_are_unknown),
		CASE(longest_region_can_be_registered_and_no_longer),
		CASE(full_translation_table_refuses_a_region_and_keeps_no_key),
		CASE(regions_reach_their_limit),
		CASE(windows_reach_their_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
