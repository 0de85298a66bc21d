/* The protection and translation tables: pages that move, stale and reserved keys, and their
 * limits. */
#include "core/region.h"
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
						.pinner.limit_bytes = UINT64_MAX,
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
	struct executor *executor = &f.registry->view.executor;

	spans->count = 0;

	const enum key_fault fault = key_gather(executor, &user, &sge, 0, length, spans);

	executor_drop_keys(executor, 0);
	return fault;
}

static enum key_fault check_key(uint32_t key)
{
	struct spans spans;

	return gather(key, BASE, 1, &spans);
}

#define PAGES 64

static struct page_move move_of(const struct key_record *region, uint64_t first, uint64_t count)
{
	const uint64_t page = (uint64_t)getpagesize();

	return (struct page_move){ .start = BASE + first * page,
				   .end = BASE + (first + count) * page,
				   .address = BASE + (1 + random_below(1000)) * 64 * MIB,
				   .key = region->entry->key,
				   .flags = PAGES_LAST };
}

static void region_follows_its_pages(void **state)
{
	const uint32_t page = (uint32_t)getpagesize();
	struct key_record *region = registered(BASE, (uint64_t)PAGES * page);
	/* As a window has it. */
	const struct umem copy = region->entry->range.umem;
	uint64_t expected[PAGES];
	struct umem_run run;

	(void)state;
	for (uint64_t i = 0; i < PAGES; i++)
		expected[i] = BASE + i * page;
	for (int round = 0; round < 200; round++) {
		const uint32_t first = random_below(PAGES), count = 1 + random_below(PAGES - first);
		const struct page_move move = move_of(region, first, count);

		assert_int_equal(regions_hold(f.registry, 0, &move, 1), 0);
		regions_move(f.registry, 0, &move, 1);
		for (uint64_t i = 0; i < count; i++)
			expected[first + i] = move.address + i * page;
		for (uint64_t i = 0; i < PAGES; i++) {
			assert_true(umem_locate(&f.registry->view, &copy, BASE + i * page + 1, page,
						&run));
			assert_int_equal(run.address, expected[i] + 1);
			if (run.length == page)
				assert_int_equal(expected[i + 1], expected[i] + page);
		}
	}
	deregister(region);
	assert_int_equal(f.device->translations.used, 0);
}

static void suspect_nobody(struct view *view UNUSED, uint32_t slot UNUSED)
{
}

static void move_waits_for_a_worker_and_holds_up_the_next(void **state)
{
	struct key_record *region = registered(BASE, MIB);
	const struct page_move move = move_of(region, 1, 1);
	struct view *view = &f.registry->view;
	const struct view_ops *ops = view->ops;
	struct umem *umem = &region->entry->range.umem;
	struct umem_run run;

	(void)state;
	umem->process = view->self;
	view->ops = &(struct view_ops){ .suspect = suspect_nobody };
	view->root->journal_end = 2;
	view->root->journals[1].keys[0] = arena_ref(&view->arena, region->entry);
	assert_int_equal(regions_hold(f.registry, view->self, &move, 1), -EINPROGRESS);
	view->root->journals[1].keys[0] = 0;
	view->ops = ops;
	assert_int_equal(regions_hold(f.registry, view->self, &move, 1), 0);
	assert_false(umem_locate(view, umem, BASE, 1, &run));
	regions_move(f.registry, view->self, &move, 1);
	assert_true(umem_locate(view, umem, BASE, 1, &run));
}

static void only_the_owner_moves_a_region(void **state)
{
	struct key_record *region = registered(BASE, MIB);
	struct page_move moves[] = { move_of(region, 0, 1), move_of(region, 0, 1),
				     move_of(region, 0, 1) };

	(void)state;
	moves[1].key++;
	moves[2].device = UINT16_MAX;
	assert_int_equal(regions_hold(f.registry, 7, moves, 1), 0);
	assert_int_equal(regions_hold(f.registry, 0, moves + 1, 2), 0);
	assert_int_equal(region->entry->range.umem.state, UMEM_IN_PLACE);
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
		assert_int_equal(mw_allocate(f.pd, IBV_MW_TYPE_2, &window), 0);
	assert_int_equal(mw_allocate(f.pd, IBV_MW_TYPE_1, &window), -ENOMEM);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(region_follows_its_pages),
		CASE(move_waits_for_a_worker_and_holds_up_the_next),
		CASE(only_the_owner_moves_a_region),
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
