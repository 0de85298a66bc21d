/* XRC: domains, shared receive queue pairs, and delivery by SRQ number. */
#include "harness/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static int new_file(const struct fixture *f)
{
	skip_unless(f->device.device_cap_flags & IBV_DEVICE_XRC, "the device has no XRC");
	return fileno(MADE(tmpfile()));
}

static struct ibv_xrcd *open_domain(struct side *side, int fd, int flags)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = fd,
		.oflags = flags,
	};

	side_open(side);
	return ibv_open_xrcd(side->context, &attr);
}

/* Gives the side an SRQ in the domain, and returns its number. */
static uint32_t add_srq(struct side *side, struct ibv_xrcd *domain)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = 16, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = side->pd,
		.xrcd = domain,
		.cq = side->recv_cq,
	};
	uint32_t number;

	side->srq = MADE(ibv_create_srq_ex(side->context, &attr));
	CHECK_OK(ibv_get_srq_num(side->srq, &number));
	return number;
}

static struct ibv_qp *open_target(struct ibv_xrcd *domain, uint32_t number)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = number,
		.xrcd = domain,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(domain->context, &attr);
}

static void bring_up(const struct side *side, enum ibv_qp_state last)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= last; state++) {
		struct ibv_qp_attr attr = qp_attributes(side, state);

		CHECK_OK(ibv_modify_qp(side->qp, &attr,
				       IBV_QP_STATE | qp_required_mask(IBV_QPT_RC, state)));
	}
}

/* Makes a the initiator, and b the target in the file's domain, which is returned. */
static struct ibv_xrcd *connect_ends(struct fixture *f, int fd)
{
	struct ibv_xrcd *domain = MADE(open_domain(&f->b, fd, O_CREAT));
	struct ibv_qp_init_attr_ex target = { .qp_type = IBV_QPT_XRC_RECV,
					      .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					      .xrcd = domain };

	side_open(&f->a);

	struct ibv_qp_init_attr_ex initiator = { .qp_type = IBV_QPT_XRC_SEND,
						 .send_cq = f->a.send_cq,
						 .cap = { .max_send_wr = 16, .max_send_sge = 1 },
						 .comp_mask = IBV_QP_INIT_ATTR_PD,
						 .pd = f->a.pd };

	CHECK_OK(ibv_destroy_qp(f->a.qp));
	CHECK_OK(ibv_destroy_qp(f->b.qp));
	f->a.qp = MADE(ibv_create_qp_ex(f->a.context, &initiator));
	f->b.qp = MADE(ibv_create_qp_ex(f->b.context, &target));
	f->a.peer = side_address(&f->b);
	f->b.peer = side_address(&f->a);
	bring_up(&f->a, IBV_QPS_RTS);
	bring_up(&f->b, IBV_QPS_RTR);
	return domain;
}

/* A side with a context of its own, which has opened b's target and has an SRQ beside it. */
static struct side join(struct fixture *f, int fd, uint32_t *srq)
{
	struct side side = { .fixture = f, .seed = f->b.seed + 1 };
	struct ibv_xrcd *domain = MADE(open_domain(&side, fd, 0));

	side.qp = MADE(open_target(domain, f->b.qp->qp_num));
	*srq = add_srq(&side, domain);
	return side;
}

static void ask(struct fixture *f, enum ibv_wr_opcode opcode, uint32_t length, uint32_t srq,
		enum ibv_wc_status status)
{
	struct request request = request_new(&f->a, opcode, 1, length);

	request.wr.qp_type.xrc.remote_srqn = srq;
	EXPECT_OUTCOME(&f->a, &request, status);
}

static void deliver(struct fixture *f, const struct side *to, uint32_t srq)
{
	post_recv(to, srq, 0, 10000);
	ask(f, IBV_WR_SEND, 10000, srq, IBV_WC_SUCCESS);
	CHECK_EQ(EXPECT_RECV(to, srq, IBV_WC_SUCCESS).qp_num, f->a.peer.qp_num);
	EXPECT_BYTES(to->buffer, &f->a, 0, 10000);
}

TEST(a_file_names_a_domain_while_anyone_has_it_open, ONCE)
{
	const int fd = new_file(f);

	CHECK_REFUSED(open_domain(&f->a, fd, 0), EAGAIN);
	CHECK_REFUSED(open_domain(&f->a, 9999, O_CREAT), EBADF);

	struct ibv_xrcd *first = MADE(open_domain(&f->a, fd, O_CREAT | O_EXCL));
	struct ibv_xrcd *second = MADE(open_domain(&f->b, dup(fd), 0));

	CHECK_OK(ibv_close_xrcd(first));
	CHECK_REFUSED(open_domain(&f->a, fd, O_CREAT | O_EXCL), EINVAL);
	add_srq(&f->b, second);
	CHECK_EQ(ibv_close_xrcd(second), EBUSY);
	CHECK_OK(ibv_destroy_srq(f->b.srq));
	CHECK_OK(ibv_close_xrcd(second));
	CHECK_REFUSED(open_domain(&f->a, fd, 0), EAGAIN);
}

TEST(sends_reach_the_srq_that_they_name, ONCE)
{
	const int fd = new_file(f);
	uint32_t second, first = add_srq(&f->b, connect_ends(f, fd));
	const struct side other = join(f, fd, &second);

	deliver(f, &other, second);
	deliver(f, &f->b, first);
	deliver(f, &other, second);
	EXPECT_QUIET(f->b.recv_cq);
}

TEST(remote_keys_belong_to_the_pd_of_the_srq, ONCE)
{
	const int fd = new_file(f);
	uint32_t second, first = add_srq(&f->b, connect_ends(f, fd));
	const struct side other = join(f, fd, &second);

	f->a.peer = side_address(&other);
	ask(f, IBV_WR_RDMA_READ, 10000, second, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->a.buffer, &other, 0, 10000);
	ask(f, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, second, IBV_WC_SUCCESS);
	f->a.peer = side_address(&f->b);
	ask(f, IBV_WR_RDMA_WRITE, 10000, first, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->b.buffer, &other, 0, 10000);
	ask(f, IBV_WR_RDMA_WRITE, 64, second, IBV_WC_REM_ACCESS_ERR);
}

/* A target binds nothing, so only a window that is free can be invalidated through it. */
TEST(a_send_invalidates_a_window_in_the_pd_of_the_srq, ONCE)
{
	const int fd = new_file(f);
	uint32_t srq;

	skip_unless(f->device.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B,
		    "the device has no windows of type 2B");
	connect_ends(f, fd);

	const struct side other = join(f, fd, &srq);
	const struct ibv_mw *mw = MADE(ibv_alloc_mw(other.pd, IBV_MW_TYPE_2));
	struct request send = request_new(&f->a, IBV_WR_SEND_WITH_INV, 1, 64);

	send.wr.qp_type.xrc.remote_srqn = srq;
	send.wr.invalidate_rkey = mw->rkey;
	post_recv(&other, 1, 0, 64);
	EXPECT_OUTCOME(&f->a, &send, IBV_WC_SUCCESS);
	CHECK_EQ(EXPECT_RECV(&other, 1, IBV_WC_SUCCESS).invalidated_rkey, send.wr.invalidate_rkey);
}

TEST(an_srq_of_another_domain_fails_the_target_for_every_opener, ONCE)
{
	const int fd = new_file(f);
	uint32_t unused;

	connect_ends(f, fd);

	const struct side other = join(f, fd, &unused);
	struct ibv_xrcd *foreign = MADE(open_domain(&f->b, -1, O_CREAT));
	const uint32_t srq = add_srq(&f->b, foreign);

	CHECK_REFUSED(open_target(foreign, f->b.qp->qp_num), EINVAL);
	post_recv(&f->b, 1, 0, 64);
	ask(f, IBV_WR_SEND, 64, srq, IBV_WC_REM_INV_REQ_ERR);
	CHECK(EXPECT_EVENT(&f->b, IBV_EVENT_QP_ACCESS_ERR).element.qp == f->b.qp);
	CHECK(EXPECT_EVENT(&other, IBV_EVENT_QP_ACCESS_ERR).element.qp == other.qp);
	EXPECT_UNTOUCHED(&f->b, 0, 64);
}

TEST(a_destroyed_srq_takes_nothing, ONCE)
{
	const uint32_t srq = add_srq(&f->b, connect_ends(f, new_file(f)));

	deliver(f, &f->b, srq);
	CHECK_EQ(ibv_destroy_cq(f->b.recv_cq), EBUSY);
	CHECK_OK(ibv_destroy_srq(f->b.srq));
	ask(f, IBV_WR_SEND, 64, srq, IBV_WC_REM_INV_REQ_ERR);
}

TEST(a_target_lasts_until_its_last_opener_goes, ONCE)
{
	const int fd = new_file(f);
	uint32_t srq;

	connect_ends(f, fd);

	const struct side other = join(f, fd, &srq);
	struct ibv_xrcd *domain = MADE(open_domain(&f->a, fd, 0));

	CHECK_OK(ibv_close_device(f->b.context));
	deliver(f, &other, srq);
	CHECK_OK(ibv_destroy_qp(other.qp));
	CHECK_REFUSED(open_target(domain, f->a.peer.qp_num), EINVAL);
}
