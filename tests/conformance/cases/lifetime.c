/* An object in use cannot be destroyed, and still works after the attempt. */
#include "harness/suite.h"

TEST(pd_is_busy_while_it_has_a_region, ONCE)
{
	struct ibv_mr *mr = memory_register(f->a.pd, memory_map(PAGE), PAGE, 0);

	CHECK_EQ(ibv_dealloc_pd(f->a.pd), EBUSY);
	CHECK_OK(ibv_dereg_mr(mr));
	CHECK_OK(ibv_dealloc_pd(f->a.pd));
}

TEST(pd_is_busy_while_it_has_an_address_handle, ONCE)
{
	struct ibv_ah_attr path = path_to_self(f);
	struct ibv_ah *ah = MADE(ibv_create_ah(f->a.pd, &path));

	CHECK_EQ(ibv_dealloc_pd(f->a.pd), EBUSY);
	CHECK_OK(ibv_destroy_ah(ah));
	CHECK_OK(ibv_dealloc_pd(f->a.pd));
}

TEST(pd_is_busy_while_it_has_a_window, ONCE)
{
	need_windows(f, IBV_MW_TYPE_1);
	struct ibv_mw *mw = MADE(ibv_alloc_mw(f->a.pd, IBV_MW_TYPE_1));

	CHECK_EQ(ibv_dealloc_pd(f->a.pd), EBUSY);
	CHECK_OK(ibv_dealloc_mw(mw));
	CHECK_OK(ibv_dealloc_pd(f->a.pd));
}

TEST(pd_is_busy_while_it_has_an_srq, ONCE)
{
	f->setup.with_srq = true;
	side_open_queues(&f->a);
	CHECK_EQ(ibv_dealloc_pd(f->a.pd), EBUSY);
	CHECK_OK(ibv_destroy_srq(f->a.srq));
	CHECK_OK(ibv_dealloc_pd(f->a.pd));
}

TEST(pd_is_busy_while_it_has_a_qp, ONCE)
{
	side_open(&f->a);
	CHECK_OK(ibv_dereg_mr(f->a.mr));
	CHECK_EQ(ibv_dealloc_pd(f->a.pd), EBUSY);
	CHECK_OK(ibv_destroy_qp(f->a.qp));
	CHECK_OK(ibv_dealloc_pd(f->a.pd));
}

TEST(queues_are_busy_while_a_qp_uses_them, ONCE)
{
	f->setup.with_srq = true;
	f->setup.with_channel = true;
	pair_connect(f);
	CHECK_EQ(ibv_destroy_cq(f->b.send_cq), EBUSY);
	CHECK_EQ(ibv_destroy_cq(f->b.recv_cq), EBUSY);
	CHECK_EQ(ibv_destroy_srq(f->b.srq), EBUSY);
	CHECK_EQ(ibv_destroy_comp_channel(f->b.channel), EBUSY);
	EXPECT_DELIVERY(&f->a, &f->b);

	CHECK_OK(ibv_destroy_qp(f->b.qp));
	CHECK_OK(ibv_destroy_cq(f->b.send_cq));
	CHECK_OK(ibv_destroy_cq(f->b.recv_cq));
	CHECK_OK(ibv_destroy_srq(f->b.srq));
	CHECK_OK(ibv_destroy_comp_channel(f->b.channel));
}

TEST(qp_with_outstanding_work_can_be_destroyed, ONCE)
{
	pair_connect(f);
	post_recv(&f->a, 1, 0, 64);
	post_new(&f->a, IBV_WR_SEND, 2, 64);
	CHECK_OK(ibv_destroy_qp(f->a.qp));
	CHECK_OK(ibv_destroy_cq(f->a.send_cq));
	CHECK_OK(ibv_destroy_cq(f->a.recv_cq));
	CHECK_OK(ibv_dereg_mr(f->a.mr));
	CHECK_OK(ibv_dealloc_pd(f->a.pd));
	CHECK_OK(ibv_close_device(f->a.context));
}

TEST(closing_one_context_leaves_the_others_working, ONCE)
{
	struct side other = { .fixture = f };

	side_open(&other);
	pair_connect(f);
	CHECK_OK(ibv_close_device(other.context));
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(objects_can_be_made_and_destroyed_repeatedly, ALL_TYPES)
{
	pair_connect(f);
	for (int round = 0; round < 20; round++) {
		note("round %d", round);
		CHECK_OK(ibv_destroy_qp(f->a.qp));
		CHECK_OK(ibv_destroy_qp(f->b.qp));
		CHECK_OK(ibv_destroy_cq(f->b.recv_cq));
		CHECK_OK(ibv_dereg_mr(f->b.mr));
		f->a.qp = f->b.qp = NULL;
		f->b.recv_cq = NULL;
		f->b.mr = NULL;
		pair_connect(f);
		EXPECT_DELIVERY(&f->a, &f->b);
	}
}
