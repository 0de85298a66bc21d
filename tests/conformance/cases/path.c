/* What Linux and the drivers ask of the path that an address handle or a queue pair is given. */
#include "harness/suite.h"

/* Another host on the link of the port's GID. */
static struct ibv_ah_attr path_to_nobody(const struct fixture *f)
{
	struct ibv_ah_attr path = path_to_self(f);

	skip_unless(f->roce, "only RoCE looks for the peer");
	path.grh.dgid.raw[15] ^= 0xe0;
	return path;
}

static struct ibv_qp_attr ready_for_rtr(struct side *side)
{
	side_open(side);
	side->peer = side_address(side);
	qp_bring_up(side, IBV_QPS_INIT);
	return qp_attributes(side, IBV_QPS_RTR);
}

static int move_to_rtr(const struct side *side, struct ibv_qp_attr *attr, int optional)
{
	return ibv_modify_qp(side->qp, attr,
			     IBV_QP_STATE | qp_required_mask(side->qp->qp_type, IBV_QPS_RTR) |
				     optional);
}

TEST(gid_of_nobody_makes_no_address_handle, ONCE)
{
	struct ibv_ah_attr path = path_to_nobody(f);

	CHECK_REFUSED(ibv_create_ah(f->a.pd, &path), ETIMEDOUT);
}

TEST(gid_of_nobody_keeps_a_qp_in_init, CONNECTED)
{
	struct ibv_qp_attr attr = ready_for_rtr(&f->a);

	attr.ah_attr = path_to_nobody(f);
	CHECK_EQ(move_to_rtr(&f->a, &attr, 0), ETIMEDOUT);
	EXPECT_STATE(&f->a, IBV_QPS_INIT);
	qp_bring_up(&f->a, IBV_QPS_RTS);
	EXPECT_DELIVERY(&f->a, &f->a);
}

TEST(gid_of_no_ipv6_network_is_unreachable, ONCE)
{
	struct ibv_ah_attr path = path_to_nobody(f);
	struct ibv_gid_entry source;

	CHECK_OK(ibv_query_gid_ex(f->a.context, f->target.port, 0, &source, 0));
	skip_unless(source.gid_type == IBV_GID_TYPE_ROCE_V2, "GID 0 is not for RoCEv2");
	path.grh.sgid_index = 0;
	path.grh.dgid = (union ibv_gid){ 0 };
	CHECK_REFUSED(ibv_create_ah(f->a.pd, &path), ENETUNREACH);
	path.grh.dgid = (union ibv_gid){ .raw = { 0x20, 0x01, 0x0d, 0xb8, 0x77, [15] = 1 } };
	CHECK_REFUSED(ibv_create_ah(f->a.pd, &path), ENETUNREACH);
}

TEST(hop_limit_on_roce_is_the_routes, CONNECTED)
{
	struct ibv_qp_attr attr = ready_for_rtr(&f->a);

	skip_unless(f->roce, "InfiniBand keeps the program's");
	attr.ah_attr.grh.hop_limit = 1;
	CHECK_OK(move_to_rtr(&f->a, &attr, 0));
	CHECK_GE(qp_query(&f->a).ah_attr.grh.hop_limit, 2);
}

TEST(mtu_above_the_ports_is_refused, CONNECTED)
{
	struct ibv_qp_attr attr = ready_for_rtr(&f->a);

	attr.path_mtu = f->port.active_mtu < IBV_MTU_4096 ? f->port.active_mtu + 1 : MTU_UNDEFINED;
	CHECK_EQ(move_to_rtr(&f->a, &attr, 0), EINVAL);
	attr.path_mtu = f->port.active_mtu;
	CHECK_OK(move_to_rtr(&f->a, &attr, 0));
}

TEST(alternate_path_is_refused_on_roce, CONNECTED)
{
	struct ibv_qp_attr attr = ready_for_rtr(&f->a);

	skip_unless(f->roce, "InfiniBand has alternate paths");
	attr.alt_ah_attr = attr.ah_attr;
	attr.alt_port_num = f->target.port;
	CHECK_EQ(move_to_rtr(&f->a, &attr, IBV_QP_ALT_PATH), EINVAL);
	qp_bring_up(&f->a, IBV_QPS_RTS);
	CHECK_EQ(ibv_modify_qp(f->a.qp, &attr, IBV_QP_ALT_PATH), EINVAL);
}
