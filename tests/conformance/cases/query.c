/* Device, port, GID and P_Key queries, and the sysfs files that hold the same facts. */
#include "harness/suite.h"

#include <fcntl.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>

#define FIRST_MULTICAST_LID 0xc000
#define OPA_OUI 0x00066a

static unsigned long port_file_number(const struct fixture *f, const char *name)
{
	char path[PATH_MAX];
	char text[64] = "";

	snprintf(path, sizeof(path), "%s/ports/%u/%s", f->target.device->ibdev_path, f->target.port,
		 name);
	note("%s", name);
	FILE *file = MADE(fopen(path, "re"));

	MADE(fgets(text, sizeof(text), file));
	fclose(file);
	return strtoul(text, NULL, 0);
}

TEST(device_reports_its_identity_and_limits, ONCE)
{
	const struct ibv_device_attr *device = &f->device;
	const int limits[] = { device->max_qp,
			       device->max_qp_wr,
			       device->max_sge,
			       device->max_cq,
			       device->max_cqe,
			       device->max_mr,
			       device->max_pd,
			       device->max_ah,
			       device->max_pkeys,
			       device->max_qp_rd_atom,
			       device->max_qp_init_rd_atom,
			       f->a.context->num_comp_vectors };

	CHECK(device->node_guid != 0);
	CHECK_EQ(ibv_get_device_guid(f->target.device), device->node_guid);
	CHECK_EQ(f->target.device->node_type, IBV_NODE_CA);
	CHECK_EQ(f->target.device->transport_type, IBV_TRANSPORT_IB);
	CHECK_GE(device->phys_port_cnt, f->target.port);
	CHECK(device->page_size_cap != 0);
	for (size_t i = 0; i < COUNT(limits); i++) {
		note("limit %zu", i);
		CHECK_GE(limits[i], 1);
	}
}

TEST(extended_device_query_agrees_with_the_plain_one, ONCE)
{
	struct ibv_device_attr_ex extended;

	CHECK_OK(ibv_query_device_ex(f->a.context, NULL, &extended));
	CHECK_EQ(extended.orig_attr.node_guid, f->device.node_guid);
	CHECK_EQ(extended.orig_attr.max_qp, f->device.max_qp);
	CHECK_EQ(extended.orig_attr.max_mr_size, f->device.max_mr_size);
	CHECK_EQ(extended.orig_attr.phys_port_cnt, f->device.phys_port_cnt);
	CHECK_EQ((uint32_t)extended.device_cap_flags_ex, f->device.device_cap_flags);
}

TEST(port_attributes_are_consistent, ONCE)
{
	enum {
		LINK_UP = 5
	};

	CHECK_EQ(f->port.phys_state, LINK_UP);
	CHECK_GE(f->port.active_mtu, IBV_MTU_256);
	CHECK_GE(f->port.max_mtu, f->port.active_mtu);
	CHECK_GE(f->port.max_msg_sz, f->mtu_bytes);
	CHECK(f->port.max_msg_sz <= 1U << 31);
	CHECK_GE(f->port.gid_tbl_len, f->target.gid_index + 1);
	CHECK_GE(f->port.pkey_tbl_len, 1);
	CHECK(f->port.active_width && f->port.active_speed);
	CHECK(f->roce || f->port.lid < FIRST_MULTICAST_LID);
	CHECK(f->roce || f->port.lid > 0 || be64toh(f->gid.global.interface_id) >> 40 == OPA_OUI);
}

TEST(ports_that_do_not_exist_are_refused, ONCE)
{
	struct ibv_port_attr port;

	CHECK_EQ(ibv_query_port(f->a.context, 0, &port), EINVAL);
	CHECK_EQ(ibv_query_port(f->a.context, (uint8_t)(f->device.phys_port_cnt + 1), &port),
		 EINVAL);
}

TEST(first_gid_is_link_local_on_roce, ONCE)
{
	union ibv_gid gid;

	skip_unless(f->roce, "the subnet manager chooses the prefix");
	CHECK_OK(ibv_query_gid(f->a.context, f->target.port, 0, &gid));
	CHECK_EQ(be64toh(gid.global.subnet_prefix), 0xfe80000000000000U);
	CHECK(gid.global.interface_id != 0);
}

TEST(gid_entry_names_its_type_and_interface, ONCE)
{
	struct ibv_gid_entry entry;
	char interface[IF_NAMESIZE];

	CHECK_OK(ibv_query_gid_ex(f->a.context, f->target.port, (uint32_t)f->target.gid_index,
				  &entry, 0));
	CHECK_OK(memcmp(&entry.gid, &f->gid, sizeof(f->gid)));
	CHECK_EQ(entry.gid_index, f->target.gid_index);
	CHECK_EQ(entry.port_num, f->target.port);
	CHECK_EQ(entry.gid_type != IBV_GID_TYPE_IB, f->roce);
	if (f->roce)
		MADE(if_indextoname(entry.ndev_ifindex, interface));
}

TEST(gid_table_agrees_with_single_queries, ONCE)
{
	static struct ibv_gid_entry table[1024];
	ssize_t count = ibv_query_gid_table(f->a.context, table, COUNT(table), 0);

	CHECK_GE(count, 1);
	for (ssize_t i = 0; i < count; i++) {
		union ibv_gid gid;

		CHECK_OK(ibv_query_gid(f->a.context, (uint8_t)table[i].port_num,
				       (int)table[i].gid_index, &gid));
		CHECK_OK(memcmp(&gid, &table[i].gid, sizeof(gid)));
	}
}

TEST(unused_gid_entry_has_no_data, ONCE)
{
	int last = f->port.gid_tbl_len - 1;
	struct ibv_gid_entry entry;
	union ibv_gid gid;

	CHECK_OK(ibv_query_gid(f->a.context, f->target.port, last, &gid));
	skip_unless(f->roce && !gid.global.interface_id, "the GID table has no unused entry");
	CHECK_EQ(ibv_query_gid_ex(f->a.context, f->target.port, (uint32_t)last, &entry, 0),
		 ENODATA);
}

TEST(indexes_past_the_tables_are_refused, ONCE)
{
	union ibv_gid gid;
	__be16 pkey = 0;

	CHECK(ibv_query_gid(f->a.context, f->target.port, f->port.gid_tbl_len, &gid) != 0);
	CHECK(ibv_query_pkey(f->a.context, f->target.port, f->port.pkey_tbl_len, &pkey) != 0);
}

TEST(first_pkey_is_valid_and_can_be_looked_up, ONCE)
{
	__be16 pkey = 0;

	CHECK_OK(ibv_query_pkey(f->a.context, f->target.port, 0, &pkey));
	CHECK(be16toh(pkey) & 0x7fff);
	CHECK_EQ(ibv_get_pkey_index(f->a.context, f->target.port, pkey), 0);
}

/* Verbs have no room for Omni-Path's wide LIDs. */
static unsigned long shown_lid(unsigned long lid)
{
	return lid < FIRST_MULTICAST_LID ? lid : 0;
}

TEST(sysfs_agrees_with_the_port_query, ONCE)
{
	CHECK_EQ(port_file_number(f, "state"), f->port.state);
	CHECK_EQ(port_file_number(f, "phys_state"), f->port.phys_state);
	CHECK_EQ(shown_lid(port_file_number(f, "lid")), f->port.lid);
	CHECK_EQ(shown_lid(port_file_number(f, "sm_lid")), f->port.sm_lid);
	CHECK_EQ(port_file_number(f, "lid_mask_count"), f->port.lmc);
	CHECK_GE(port_file_number(f, "rate"), 1);
}

TEST(idle_context_has_no_async_event, ONCE)
{
	struct ibv_async_event event;

	CHECK_OK(fcntl(f->a.context->async_fd, F_SETFL, O_NONBLOCK));
	CHECK_EQ(ibv_get_async_event(f->a.context, &event), -1);
	CHECK_EQ(errno, EAGAIN);
}
