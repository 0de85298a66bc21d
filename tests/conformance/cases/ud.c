/* Datagrams: address handles, Q_Keys, the GRH and the sender's address in completions. */
#include "harness/suite.h"

#include <linux/capability.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	TRAFFIC_CLASS = 0x28,
	HOP_LIMIT = 17,
	LENGTH = 64,
	NEXT_HEADER_IBA = 0x1b
};

static struct ibv_wc receive_with_grh(struct fixture *f)
{
	struct ibv_ah_attr path = path_to_self(f);

	path.is_global = 1;
	path.grh.traffic_class = TRAFFIC_CLASS;
	path.grh.hop_limit = HOP_LIMIT;
	f->a.ah = MADE(ibv_create_ah(f->a.pd, &path));
	pair_connect(f);
	post_recv(&f->b, 1, 0, LENGTH);
	post_new(&f->a, IBV_WR_SEND, 2, LENGTH);
	EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS);
	return EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
}

/* RoCEv2 over IPv4 puts its header in the second half of the GRH's place (IBA A17.4.5.2). */
static void check_ipv4_header(const struct fixture *f)
{
	const struct iphdr *ip = (const void *)(f->b.buffer + GRH_SIZE - sizeof(*ip));

	CHECK_EQ(ip->version, 4);
	CHECK_EQ(ip->ihl, 5);
	CHECK_EQ(ip->protocol, IPPROTO_UDP);
	CHECK_EQ(ip->tos & ~IPTOS_ECN_MASK, TRAFFIC_CLASS);
	/* On RoCE, Linux takes the hop limit from the route. */
	CHECK(ip->ttl > HOP_LIMIT);
	/* IP, UDP, BTH, DETH, the payload and the ICRC. */
	CHECK_EQ(be16toh(ip->tot_len), 20 + 8 + 12 + 8 + LENGTH + 4);
	CHECK_OK(memcmp(&ip->saddr, f->gid.raw + 12, 4));
	CHECK_OK(memcmp(&ip->daddr, f->gid.raw + 12, 4));
}

static void check_grh(const struct fixture *f)
{
	const struct ibv_grh *grh = (const void *)f->b.buffer;
	uint32_t first_word = be32toh(grh->version_tclass_flow);

	CHECK_EQ(first_word >> 28, 6);
	CHECK_EQ((first_word >> 20) & 0xfc, TRAFFIC_CLASS);
	CHECK(f->roce || grh->hop_limit == HOP_LIMIT);
	CHECK(grh->next_hdr == NEXT_HEADER_IBA || (f->roce && grh->next_hdr == IPPROTO_UDP));
	CHECK_EQ(be16toh(grh->paylen),
		 (grh->next_hdr == IPPROTO_UDP ? 8 : 0) + 12 + 8 + LENGTH + 4);
	CHECK_OK(memcmp(&grh->sgid, &f->gid, sizeof(f->gid)));
	CHECK_OK(memcmp(&grh->dgid, &f->gid, sizeof(f->gid)));
}

TEST(completion_names_the_sender, UD)
{
	pair_connect(f);
	struct ibv_wc wc = EXPECT_DELIVERY(&f->a, &f->b);

	CHECK_EQ(wc.src_qp, f->a.qp->qp_num);
	CHECK_EQ((wc.wc_flags & IBV_WC_GRH) != 0, f->global);
	CHECK(f->roce || (wc.slid == f->port.lid && wc.sl == 0 && wc.dlid_path_bits == 0));
}

/* RoCE has no service level, and adapters put the kind of network header in its place. UCX
 * finds the destination address by it, and drops every datagram if it is wrong. */
TEST(completion_tells_ipv4_from_ipv6_on_roce, UD)
{
	enum {
		HEADER_KIND_MASK = 7,
		HEADER_KIND_IPV4 = 2
	};

	skip_unless(f->roce, "the field is the service level on InfiniBand");
	const int kind = receive_with_grh(f).sl & HEADER_KIND_MASK;

	CHECK_EQ(kind == HEADER_KIND_IPV4, gid_is_ipv4(&f->gid));
}

TEST(network_header_precedes_the_payload, UD)
{
	CHECK(receive_with_grh(f).wc_flags & IBV_WC_GRH);
	if (gid_is_ipv4(&f->gid))
		check_ipv4_header(f);
	else
		check_grh(f);
}

TEST(reply_can_be_addressed_from_the_completion, UD)
{
	struct ibv_wc wc = receive_with_grh(f);

	f->b.ah = MADE(ibv_create_ah_from_wc(f->b.pd, &wc, (void *)f->b.buffer, f->target.port));
	f->b.peer.qp_num = wc.src_qp;
	EXPECT_DELIVERY(&f->b, &f->a);
}

TEST(one_qp_reaches_many, UD)
{
	pair_connect(f);
	for (int i = 0; i < 4; i++) {
		struct side other = side_sibling(&f->b);

		side_open(&other);
		side_connect(&other, side_address(&f->a));
		f->a.peer = side_address(&other);
		CHECK_EQ(EXPECT_DELIVERY(&f->a, &other).qp_num, other.qp->qp_num);
		CHECK_EQ(EXPECT_DELIVERY(&other, &f->a).src_qp, other.qp->qp_num);
	}
}

/* The receive is consumed by the good datagram that follows the dropped one. */
static void check_dropped(struct fixture *f, struct request *send)
{
	post_recv(&f->b, 1, 0, LENGTH);
	EXPECT_OUTCOME(&f->a, send, IBV_WC_SUCCESS);
	post_new(&f->a, IBV_WR_SEND, 3, LENGTH);
	CHECK_EQ(EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS).byte_len, GRH_SIZE + LENGTH);
}

TEST(wrong_qkey_is_dropped_and_counted, UD)
{
	struct ibv_port_attr port;

	pair_connect(f);
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 8);

	send.wr.wr.ud.remote_qkey = QKEY + 1;
	check_dropped(f, &send);
	CHECK_OK(ibv_query_port(f->b.context, f->target.port, &port));
	if (f->device.device_cap_flags & IBV_DEVICE_BAD_QKEY_CNTR)
		CHECK_GE(port.qkey_viol_cntr, MIN(f->port.qkey_viol_cntr + 1, UINT16_MAX));
}

TEST(datagram_for_a_destroyed_qp_is_dropped, UD)
{
	pair_connect(f);
	struct side gone = side_sibling(&f->b);
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 8);

	side_open(&gone);
	send.wr.wr.ud.remote_qpn = gone.qp->qp_num;
	CHECK_OK(ibv_destroy_qp(gone.qp));
	check_dropped(f, &send);
}

TEST(too_long_for_its_receive_is_dropped, UD)
{
	pair_connect(f);
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, LENGTH + 1);

	check_dropped(f, &send);
	EXPECT_UNTOUCHED(&f->b, GRH_SIZE + LENGTH, 1);
	EXPECT_STATE(&f->b, IBV_QPS_RTS);
}

TEST(too_long_for_an_srq_costs_only_the_receive, UD)
{
	f->setup.with_srq = true;
	pair_connect(f);
	post_recv(&f->b, 1, 0, LENGTH);
	post_new(&f->a, IBV_WR_SEND, 2, LENGTH + 1);
	EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS);
	EXPECT_RECV(&f->b, 1, IBV_WC_REM_INV_REQ_ERR);
	EXPECT_UNTOUCHED(&f->b, 0, GRH_SIZE + LENGTH + 1);
	EXPECT_DELIVERY(&f->a, &f->b);
}

/* IBA C10-15. */
TEST(qkey_with_the_top_bit_set_stands_for_the_qps_own, UD)
{
	pair_connect(f);
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, LENGTH);

	send.wr.wr.ud.remote_qkey = 0x80000000U;
	post_recv(&f->b, 1, 0, LENGTH);
	EXPECT_OUTCOME(&f->a, &send, IBV_WC_SUCCESS);
	EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
}

TEST(controlled_qkey_takes_a_capability, UD)
{
	struct __user_cap_header_struct self = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	struct ibv_qp_attr attr = { .qkey = 0x80000001U };

	pair_connect(f);
	CHECK_OK(syscall(SYS_capget, &self, sets));
	if (sets->effective & CAP_TO_MASK(CAP_NET_RAW))
		CHECK_OK(ibv_modify_qp(f->a.qp, &attr, IBV_QP_QKEY));
	sets->effective = 0;
	CHECK_OK(syscall(SYS_capset, &self, sets));
	CHECK_EQ(ibv_modify_qp(f->b.qp, &attr, IBV_QP_QKEY), EPERM);
}

/* The specification completes it without an error; adapters report a length error. */
TEST(datagram_longer_than_the_mtu_is_not_sent, UD)
{
	pair_connect(f);
	post_recv(&f->b, 1, 0, 2 * f->mtu_bytes);
	post_new(&f->a, IBV_WR_SEND, 2, f->mtu_bytes + 1);
	enum ibv_wc_status status = next_completion(HERE, f->a.send_cq).status;

	CHECK(status == IBV_WC_SUCCESS || status == IBV_WC_LOC_LEN_ERR);
	EXPECT_QUIET(f->b.recv_cq);
}

TEST(address_handle_needs_a_port_that_exists, ONCE)
{
	struct ibv_ah_attr path = path_to_self(f);

	path.port_num = (uint8_t)(f->device.phys_port_cnt + 1);
	CHECK_REFUSED(ibv_create_ah(f->a.pd, &path), EINVAL);
}

TEST(address_handle_needs_a_grh_on_roce, ONCE)
{
	struct ibv_ah_attr path = path_to_self(f);

	skip_unless(f->roce, "the GRH is optional on InfiniBand");
	path.is_global = 0;
	CHECK_REFUSED(ibv_create_ah(f->a.pd, &path), EINVAL);
}

TEST(address_handle_needs_a_source_gid_that_exists, ONCE)
{
	struct ibv_ah_attr path = path_to_self(f);

	skip_unless(f->roce || f->port.gid_tbl_len < UINT8_MAX, "every GID index is valid");
	path.is_global = 1;
	path.grh.sgid_index = UINT8_MAX;
	CHECK(!ibv_create_ah(f->a.pd, &path));
	CHECK(errno == EINVAL || errno == ENODATA);
}
