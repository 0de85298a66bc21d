/* Handles that name nothing. Linux gives ENOENT, whatever the call. */
#include "harness/suite.h"

enum {
	NOTHING = 0xdead
};

/* Makes a check while the object has a handle that names nothing. */
#define WITHOUT(object, check)                                                                     \
	do {                                                                                       \
		const uint32_t real_handle = (object)->handle;                                     \
		(object)->handle = NOTHING;                                                        \
		check;                                                                             \
		(object)->handle = real_handle;                                                    \
	} while (0)

TEST(unknown_pd_is_not_found, ONCE)
{
	side_open(&f->a);
	struct ibv_pd *pd = f->a.pd;
	struct ibv_qp_init_attr qp = side_qp_attr(&f->a);
	struct ibv_srq_init_attr srq = { .attr = { 8, 1, 0 } };
	struct ibv_ah_attr path = path_to_self(f);

	pd->handle = NOTHING;
	CHECK_REFUSED(ibv_reg_mr(pd, f->a.buffer, PAGE, 0), ENOENT);
	CHECK_REFUSED(ibv_create_qp(pd, &qp), ENOENT);
	CHECK_REFUSED(ibv_create_ah(pd, &path), ENOENT);
	if (f->device.max_srq)
		CHECK_REFUSED(ibv_create_srq(pd, &srq), ENOENT);
	if (f->device.max_mw)
		CHECK_REFUSED(ibv_alloc_mw(pd, IBV_MW_TYPE_1), ENOENT);
	CHECK_EQ(ibv_dealloc_pd(pd), ENOENT);
}

TEST(unknown_cq_is_not_found, ONCE)
{
	side_open_queues(&f->a);
	struct ibv_cq *cq = f->a.send_cq;
	struct ibv_qp_init_attr qp = side_qp_attr(&f->a);

	WITHOUT(cq, CHECK_REFUSED(ibv_create_qp(f->a.pd, &qp), ENOENT));
	WITHOUT(cq, CHECK_EQ(ibv_destroy_cq(cq), ENOENT));
	WITHOUT(cq, CHECK_EQ(unless_unsupported(ibv_resize_cq(cq, 8), "CQs cannot be resized"),
			     ENOENT));
	CHECK_OK(ibv_destroy_cq(cq));
}

TEST(unknown_qp_is_not_found, ONCE)
{
	pair_connect(f);
	struct ibv_qp *qp = f->a.qp;
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;

	WITHOUT(qp, CHECK_EQ(qp_move(&f->a, IBV_QPS_ERR), ENOENT));
	WITHOUT(qp, CHECK_EQ(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init), ENOENT));
	WITHOUT(qp, CHECK_EQ(ibv_destroy_qp(qp), ENOENT));
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(unknown_srq_is_not_found, ONCE)
{
	f->setup.with_srq = true;
	side_open_queues(&f->a);
	struct ibv_srq *srq = f->a.srq;
	struct ibv_qp_init_attr qp = side_qp_attr(&f->a);
	struct ibv_srq_attr attr = { 0 };

	WITHOUT(srq, CHECK_REFUSED(ibv_create_qp(f->a.pd, &qp), ENOENT));
	WITHOUT(srq, CHECK_EQ(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), ENOENT));
	WITHOUT(srq, CHECK_EQ(ibv_query_srq(srq, &attr), ENOENT));
	WITHOUT(srq, CHECK_EQ(ibv_destroy_srq(srq), ENOENT));
	CHECK_OK(ibv_destroy_srq(srq));
}

TEST(unknown_region_or_address_is_not_found, UD)
{
	pair_connect(f);
	WITHOUT(f->a.mr, CHECK_EQ(ibv_dereg_mr(f->a.mr), ENOENT));
	WITHOUT(f->a.ah, CHECK_EQ(ibv_destroy_ah(f->a.ah), ENOENT));
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(unknown_window_is_not_found, ONCE)
{
	need_windows(f, IBV_MW_TYPE_1);
	struct ibv_mw *mw = MADE(ibv_alloc_mw(f->a.pd, IBV_MW_TYPE_1));

	WITHOUT(mw, CHECK_EQ(ibv_dealloc_mw(mw), ENOENT));
	CHECK_OK(ibv_dealloc_mw(mw));
}

TEST(destroyed_object_is_not_found, ONCE)
{
	struct ibv_pd *pd = MADE(ibv_alloc_pd(f->a.context));

	f->a.pd->handle = pd->handle;
	CHECK_OK(ibv_dealloc_pd(pd));
	CHECK_EQ(ibv_dealloc_pd(f->a.pd), ENOENT);
}
