/* UD multicast among queue pairs of one port, which needs no join at the subnet manager. */
#include "harness/suite.h"

enum {
	MULTICAST_QPN = 0xffffff,
	MULTICAST_LID = 0xc07b,
	LENGTH = 48
};

struct group {
	union ibv_gid gid;
	uint16_t lid;
};

/* Connects the pair and aims a at a group named after this process, so runs do not mix. */
static struct group aim_at_group(struct fixture *f, bool ipv4)
{
	uint32_t id = (uint32_t)getpid() & 0x3fffff;
	struct group group = { .lid = f->roce ? 0 : MULTICAST_LID };
	struct ibv_ah_attr path = path_to_self(f);

	skip_unless(f->device.max_mcast_grp > 0, "the device has no multicast");
	skip_unless(!ipv4 || gid_is_ipv4(&f->gid), "the source GID is not an IPv4 address");
	group.gid.global.subnet_prefix = ipv4 ? 0 : htobe64(0xff12000000000000U);
	group.gid.global.interface_id = htobe64(ipv4 ? 0xffffef000000U | id : id);
	if (!ipv4 && gid_is_ipv4(&f->gid))
		path.grh.sgid_index = 0;
	path.is_global = 1;
	path.grh.dgid = group.gid;
	path.grh.hop_limit = 1;
	path.dlid = group.lid;
	f->a.ah = MADE(ibv_create_ah(f->a.pd, &path));
	pair_connect(f);
	f->a.peer.qp_num = MULTICAST_QPN;
	return group;
}

static struct group usual_group(struct fixture *f)
{
	return aim_at_group(f, gid_is_ipv4(&f->gid));
}

static int attach(const struct side *side, const struct group *group)
{
	return ibv_attach_mcast(side->qp, &group->gid, group->lid);
}

static int detach(const struct side *side, const struct group *group)
{
	return ibv_detach_mcast(side->qp, &group->gid, group->lid);
}

static void check_every_member_receives(struct fixture *f, struct group group)
{
	struct side members[3];

	for (size_t i = 0; i < COUNT(members); i++) {
		members[i] = side_sibling(&f->b);
		members[i].recv_cq = NULL;
		side_open(&members[i]);
		side_connect(&members[i], f->b.peer);
		CHECK_OK(attach(&members[i], &group));
		post_recv(&members[i], i, i * PAGE, LENGTH);
	}
	post_recv(&f->b, 9, BUFFER_SIZE / 2, LENGTH);
	post_new(&f->a, IBV_WR_SEND, 1, LENGTH);
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
	for (size_t i = 0; i < COUNT(members); i++) {
		struct ibv_wc wc = EXPECT_RECV(&members[i], i, IBV_WC_SUCCESS);
		/* In both kinds of header the destination address comes last. */
		const uint8_t *payload = f->b.buffer + i * PAGE + GRH_SIZE;

		CHECK(wc.wc_flags & IBV_WC_GRH);
		CHECK_EQ(wc.src_qp, f->a.qp->qp_num);
		CHECK_EQ(wc.qp_num, members[i].qp->qp_num);
		CHECK_OK(memcmp(payload - 4, group.gid.raw + 12, 4));
		EXPECT_BYTES(payload, &f->a, 0, LENGTH);
	}
	EXPECT_QUIET(f->b.recv_cq);
}

TEST(delivery_is_to_every_member_and_no_other, UD)
{
	check_every_member_receives(f, aim_at_group(f, false));
}

TEST(delivery_works_for_ipv4_mapped_groups, UD)
{
	check_every_member_receives(f, aim_at_group(f, true));
}

TEST(delivery_includes_a_sender_that_is_a_member, UD)
{
	struct group group = usual_group(f);

	CHECK_OK(attach(&f->a, &group));
	EXPECT_DELIVERY(&f->a, &f->a);
}

TEST(delivery_is_single_after_attaching_twice, UD)
{
	struct group group = usual_group(f);

	CHECK_OK(attach(&f->b, &group));
	CHECK_OK(attach(&f->b, &group));
	post_recv(&f->b, 1, 0, LENGTH);
	post_recv(&f->b, 2, 0, LENGTH);
	post_new(&f->a, IBV_WR_SEND, 3, LENGTH);
	EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
	EXPECT_QUIET(f->b.recv_cq);
}

TEST(delivery_stops_after_detaching, UD)
{
	struct group group = usual_group(f);

	CHECK_OK(attach(&f->b, &group));
	EXPECT_DELIVERY(&f->a, &f->b);
	CHECK_OK(detach(&f->b, &group));
	post_recv(&f->b, 1, 0, LENGTH);
	post_new(&f->a, IBV_WR_SEND, 2, LENGTH);
	EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS);
	EXPECT_QUIET(f->b.recv_cq);
}

TEST(detaching_takes_the_lid_of_the_attachment, UD)
{
	struct group group = usual_group(f);
	struct group other = group;

	other.lid++;
	CHECK_OK(attach(&f->b, &group));
	CHECK_EQ(detach(&f->b, &other), EINVAL);
	CHECK_OK(detach(&f->b, &group));
}

TEST(member_is_busy_until_it_detaches, UD)
{
	struct group group = usual_group(f);

	CHECK_EQ(detach(&f->b, &group), EINVAL);
	CHECK_OK(attach(&f->b, &group));
	CHECK_EQ(ibv_destroy_qp(f->b.qp), EBUSY);
	CHECK_OK(detach(&f->b, &group));
	CHECK_OK(ibv_destroy_qp(f->b.qp));
}

TEST(unicast_address_is_no_group, UD)
{
	struct group group = usual_group(f);

	group.gid = f->gid;
	CHECK_EQ(attach(&f->b, &group), EINVAL);
}

TEST(connected_qp_cannot_be_a_member, CONNECTED)
{
	struct group group = usual_group(f);

	CHECK_EQ(attach(&f->b, &group), EINVAL);
}
