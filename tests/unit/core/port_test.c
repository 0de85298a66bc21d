/* A port's GID table, and the rules for GIDs and P_Keys. */
#include "datapath/port.h"
#include "seeded.h"

#include <errno.h>

#define GID_COUNT 4

static struct gid_entry link_local(uint64_t guid)
{
	return (struct gid_entry){ gid_from_guid(GID_DEFAULT_PREFIX, guid), IBV_GID_TYPE_ROCE_V2,
				   0 };
}

static void entries_are_updated_queried_and_cleared(void **state)
{
	struct port port = { .gid_count = GID_COUNT };
	const struct gid_entry first = link_local(7);
	const struct gid_entry second = link_local(8);
	struct gid_entry found;

	(void)state;
	assert_int_equal(port_gid_query(&port, 3, &found), -ENODATA);
	assert_int_equal(port_gid_update(&port, 3, &first), 0);
	assert_int_equal(port_gid_update(&port, 3, &second), 0);
	assert_int_equal(port_gid_query(&port, 3, &found), 0);
	assert_true(gid_equal(&found.gid, &second.gid));
	assert_int_equal(found.type, second.type);
	assert_int_equal(port_gid_find(&port, &first.gid), -ENOENT);
	assert_int_equal(port_gid_find(&port, &second.gid), 3);
	assert_int_equal(port_gid_clear(&port, 3), 0);
	assert_int_equal(port_gid_query(&port, 3, &found), -ENODATA);
	assert_int_equal(port_gid_find(&port, &second.gid), -ENOENT);
}

static void guid_zero_and_indexes_past_the_table_are_refused(void **state)
{
	struct port port = { .gid_count = GID_COUNT };
	const struct gid_entry nameless = link_local(0);
	struct gid_entry entry = link_local(7);

	(void)state;
	assert_int_equal(port_gid_update(&port, 0, &nameless), -EINVAL);
	assert_int_equal(port_gid_update(&port, GID_COUNT, &entry), -EINVAL);
	assert_int_equal(port_gid_query(&port, GID_COUNT, &entry), -EINVAL);
	assert_int_equal(port_gid_clear(&port, GID_COUNT), -EINVAL);
	assert_int_equal(port_gid_find(&port, &(union ibv_gid){ 0 }), -ENOENT);
}

static bool is_group(uint32_t ipv4)
{
	const union ibv_gid gid = gid_from_ipv4((struct in_addr){ htonl(ipv4) });

	return gid_is_multicast(&gid);
}

static void only_class_d_addresses_are_groups(void **state)
{
	(void)state;
	assert_false(is_group(0xdfffffff));
	assert_true(is_group(0xe0000000));
	assert_true(is_group(0xefffffff));
	assert_false(is_group(0xf0000000));
}

static void pkeys_need_one_partition_and_a_full_member(void **state)
{
	(void)state;
	assert_true(pkeys_match(0x8001, 0x0001));
	assert_false(pkeys_match(0x0001, 0x0001));
	assert_false(pkeys_match(0x8001, 0x8002));
	assert_false(pkeys_match(0x8000, 0x8000));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(entries_are_updated_queried_and_cleared),
		cmocka_unit_test(guid_zero_and_indexes_past_the_table_are_refused),
		cmocka_unit_test(only_class_d_addresses_are_groups),
		cmocka_unit_test(pkeys_need_one_partition_and_a_full_member),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
