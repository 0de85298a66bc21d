/* The state table: which moves are legal, with which attributes (IBA 10.3.1, 11.2.5.2). */
#include "harness/suite.h"

enum {
	PORT_KEY = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	CURRENT = IBV_QP_CUR_STATE,
	ACCESS = IBV_QP_ACCESS_FLAGS,
	RC_RUNNING = CURRENT | ACCESS | IBV_QP_MIN_RNR_TIMER,
	UC_DRAINED = IBV_QP_AV | ACCESS | IBV_QP_PKEY_INDEX,
	RC_DRAINED = UC_DRAINED | IBV_QP_PORT | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		     IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC |
		     IBV_QP_MIN_RNR_TIMER,
	UD_KEYS = IBV_QP_PKEY_INDEX | IBV_QP_QKEY,
	NOTIFY = IBV_QP_EN_SQD_ASYNC_NOTIFY,
	/* Path migration and resizing are optional features, so they stay out of the table. */
	ATTRIBUTES = RC_DRAINED | UD_KEYS | CURRENT | NOTIFY | IBV_QP_PATH_MTU | IBV_QP_RQ_PSN |
		     IBV_QP_SQ_PSN | IBV_QP_DEST_QPN,
};

/* The legal moves besides those to RESET and ERR, with their optional attributes. */
static const struct move {
	enum ibv_qp_state from, to;
	int rc, uc, ud;
} MOVES[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, 0, 0, 0 },
	{ IBV_QPS_INIT, IBV_QPS_INIT, PORT_KEY | ACCESS, PORT_KEY | ACCESS,
	  PORT_KEY | IBV_QP_QKEY },
	{ IBV_QPS_INIT, IBV_QPS_RTR, ACCESS | IBV_QP_PKEY_INDEX, ACCESS | IBV_QP_PKEY_INDEX,
	  UD_KEYS },
	{ IBV_QPS_RTR, IBV_QPS_RTS, RC_RUNNING, CURRENT | ACCESS, CURRENT | IBV_QP_QKEY },
	{ IBV_QPS_RTS, IBV_QPS_RTS, RC_RUNNING, CURRENT | ACCESS, CURRENT | IBV_QP_QKEY },
	{ IBV_QPS_RTS, IBV_QPS_SQD, NOTIFY, NOTIFY, NOTIFY },
	{ IBV_QPS_SQD, IBV_QPS_SQD, RC_DRAINED, UC_DRAINED, UD_KEYS },
	{ IBV_QPS_SQD, IBV_QPS_RTS, RC_RUNNING, CURRENT | ACCESS, CURRENT | IBV_QP_QKEY },
};

/* SQE is entered only by a failed send; qp_drain.c covers it. */
static const enum ibv_qp_state REACHABLE[] = { IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR,
					       IBV_QPS_RTS,   IBV_QPS_ERR,  IBV_QPS_SQD };

static int optional_mask(const struct move *move, enum ibv_qp_type type)
{
	if (type == IBV_QPT_UD)
		return move->ud;
	return type == IBV_QPT_UC ? move->uc : move->rc;
}

static int required_mask(enum ibv_qp_type type, enum ibv_qp_state from, enum ibv_qp_state to)
{
	return to == from + 1 ? qp_required_mask(type, to) : 0;
}

static bool is_legal(enum ibv_qp_state from, enum ibv_qp_state to)
{
	for (size_t i = 0; i < COUNT(MOVES); i++)
		if (MOVES[i].from == from && MOVES[i].to == to)
			return true;
	return to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
}

static void start_in(struct side *side, enum ibv_qp_state state)
{
	struct wait wait = wait_start(patience_ms);

	side_open(side);
	side->peer = side_address(side);
	CHECK_OK(qp_move(side, IBV_QPS_RESET));
	qp_bring_up(side, state < IBV_QPS_RTS ? state : IBV_QPS_RTS);
	if (state > IBV_QPS_RTS)
		CHECK_OK(unless_unsupported(qp_move(side, state), "the device lacks SQD"));
	while (state == IBV_QPS_SQD && qp_query(side).sq_draining)
		CHECK(wait_again(&wait));
}

static int modify(const struct side *side, enum ibv_qp_state to, int mask)
{
	struct ibv_qp_attr attr = qp_attributes(side, to);

	return unless_unsupported(ibv_modify_qp(side->qp, &attr, IBV_QP_STATE | mask),
				  "the device lacks one of the moves");
}

TEST(only_the_moves_of_the_table_are_legal, ALL_TYPES)
{
	for (size_t i = 0; i < COUNT(REACHABLE); i++) {
		for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++) {
			enum ibv_qp_state from = REACHABLE[i];
			bool legal = is_legal(from, to);
			int mask = legal ? required_mask(f->setup.qp_type, from, to)
					 : qp_required_mask(f->setup.qp_type, to);

			note("state %d to %d", from, to);
			start_in(&f->a, from);
			CHECK_EQ(modify(&f->a, to, mask), legal ? 0 : EINVAL);
			CHECK_EQ(qp_query(&f->a).qp_state, legal ? to : from);
		}
	}
}

TEST(each_optional_attribute_is_accepted, ALL_TYPES)
{
	for (const struct move *move = MOVES; move < MOVES + COUNT(MOVES); move++) {
		int required = required_mask(f->setup.qp_type, move->from, move->to);

		for (int bit = 1; bit <= ATTRIBUTES; bit <<= 1) {
			/* Linux adds the port to a new path, and then refuses the port on UC. */
			bool refused_by_linux = bit == IBV_QP_AV && f->setup.qp_type == IBV_QPT_UC;

			if (refused_by_linux || !(bit & optional_mask(move, f->setup.qp_type)))
				continue;
			note("state %d to %d with %#x", move->from, move->to, bit);
			start_in(&f->a, move->from);
			CHECK_OK(modify(&f->a, move->to, required | bit));
		}
	}
}

TEST(missing_and_foreign_attributes_are_refused, ALL_TYPES)
{
	for (const struct move *move = MOVES; move < MOVES + COUNT(MOVES); move++) {
		int required = required_mask(f->setup.qp_type, move->from, move->to);
		int wrong = ATTRIBUTES & ~optional_mask(move, f->setup.qp_type);

		start_in(&f->a, move->from);
		for (int bit = 1; bit <= ATTRIBUTES; bit <<= 1) {
			note("state %d to %d, %#x flipped", move->from, move->to, bit);
			if (bit & wrong)
				CHECK_EQ(modify(&f->a, move->to, required ^ bit), EINVAL);
		}
		CHECK_EQ(qp_query(&f->a).qp_state, move->from);
	}
}

static void check_values_refused(struct side *side, struct ibv_qp_attr *attrs, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		enum ibv_qp_state to = attrs[i].qp_state;

		note("bad value %zu", i);
		start_in(side, to - 1);
		CHECK_EQ(ibv_modify_qp(side->qp, &attrs[i],
				       IBV_QP_STATE | qp_required_mask(IBV_QPT_RC, to)),
			 EINVAL);
		CHECK_EQ(qp_query(side).qp_state, to - 1);
	}
}

TEST(values_out_of_range_are_refused, ONCE)
{
	start_in(&f->a, IBV_QPS_RESET);
	struct ibv_qp_attr init = qp_attributes(&f->a, IBV_QPS_INIT);
	struct ibv_qp_attr rtr = qp_attributes(&f->a, IBV_QPS_RTR);
	struct ibv_qp_attr attrs[] = { init, init, rtr, rtr };

	attrs[0].port_num = 0;
	attrs[1].port_num = (uint8_t)(f->device.phys_port_cnt + 1);
	attrs[2].path_mtu = (enum ibv_mtu)MTU_UNDEFINED;
	attrs[3].ah_attr.port_num = 0;
	check_values_refused(&f->a, attrs, COUNT(attrs));
}

TEST(pkey_index_past_the_table_is_refused, ONCE)
{
	start_in(&f->a, IBV_QPS_RESET);
	struct ibv_qp_attr attr = qp_attributes(&f->a, IBV_QPS_INIT);

	attr.pkey_index = f->port.pkey_tbl_len;
	check_values_refused(&f->a, &attr, 1);
}

TEST(pkey_index_of_the_alternate_path_is_checked_too, ONCE)
{
	pair_connect(f);
	struct ibv_qp_attr attr = { .alt_ah_attr = path_to_self(f),
				    .alt_port_num = f->target.port,
				    .alt_pkey_index = f->port.pkey_tbl_len };

	CHECK(ibv_modify_qp(f->a.qp, &attr, IBV_QP_ALT_PATH) != 0);
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(read_depth_past_the_limit_is_refused, ONCE)
{
	skip_unless(f->device.max_qp_init_rd_atom < UINT8_MAX, "every read depth is valid");
	start_in(&f->a, IBV_QPS_RESET);
	struct ibv_qp_attr attr = qp_attributes(&f->a, IBV_QPS_RTS);

	attr.max_rd_atomic = (uint8_t)(f->device.max_qp_init_rd_atom + 1);
	check_values_refused(&f->a, &attr, 1);
}

TEST(query_returns_what_was_set, ONCE)
{
	f->setup.retry_count = 5;
	f->setup.rnr_retry = 3;
	pair_connect(f);
	struct ibv_qp_attr attr = qp_query(&f->a);

	CHECK_EQ(attr.path_mtu, f->setup.mtu);
	CHECK_EQ(attr.dest_qp_num, f->b.qp->qp_num);
	CHECK_EQ(attr.rq_psn, f->setup.psn);
	CHECK_EQ(attr.sq_psn, f->setup.psn);
	CHECK_EQ(attr.qp_access_flags & REMOTE_ACCESS, REMOTE_ACCESS);
	CHECK_EQ(attr.port_num, f->target.port);
	CHECK_EQ(attr.timeout, f->setup.timeout);
	CHECK_EQ(attr.retry_cnt, 5);
	CHECK_EQ(attr.rnr_retry, 3);
	CHECK_EQ(attr.min_rnr_timer, f->setup.min_rnr_timer);
	CHECK_EQ(attr.max_rd_atomic, f->setup.read_depth);
	CHECK_EQ(attr.max_dest_rd_atomic, f->setup.read_depth);
	CHECK_EQ(attr.ah_attr.is_global, f->global);
	CHECK(f->roce || attr.ah_attr.dlid == f->port.lid);
	CHECK(!f->global || memcmp(&attr.ah_attr.grh.dgid, &f->gid, sizeof(f->gid)) == 0);
}

TEST(attribute_can_change_without_naming_a_state, ONCE)
{
	struct ibv_qp_attr attr = { .min_rnr_timer = 3 };

	pair_connect(f);
	CHECK_OK(ibv_modify_qp(f->b.qp, &attr, IBV_QP_MIN_RNR_TIMER));
	CHECK_EQ(qp_query(&f->b).min_rnr_timer, 3);
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(receive_posted_in_init_is_used_in_rtr, ALL_TYPES)
{
	side_open(&f->a);
	start_in(&f->b, IBV_QPS_INIT);
	post_recv(&f->b, 1, 0, 64);
	f->b.peer = side_address(&f->a);
	qp_bring_up(&f->b, IBV_QPS_RTR);
	side_connect(&f->a, side_address(&f->b));
	post_new(&f->a, IBV_WR_SEND, 2, 64);
	EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS);
	EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
}

TEST(first_message_in_rtr_raises_communication_established, CONNECTED)
{
	side_open(&f->a);
	side_open(&f->b);
	f->b.peer = side_address(&f->a);
	qp_bring_up(&f->b, IBV_QPS_RTR);
	side_connect(&f->a, side_address(&f->b));
	EXPECT_DELIVERY(&f->a, &f->b);
	CHECK(EXPECT_EVENT(&f->b, IBV_EVENT_COMM_EST).element.qp == f->b.qp);
	EXPECT_DELIVERY(&f->a, &f->b);
	CHECK(!readable_within(f->b.context->async_fd, QUIET_MS));
}

TEST(qp_in_init_receives_nothing, UC | UD)
{
	side_open(&f->a);
	start_in(&f->b, IBV_QPS_INIT);
	post_recv(&f->b, 1, 0, 64);
	side_connect(&f->a, side_address(&f->b));
	post_new(&f->a, IBV_WR_SEND, 2, 64);
	EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS);
	EXPECT_QUIET(f->b.recv_cq);
}

/* IBA C10-96. Providers that post without a system call may not notice; none may send. */
TEST(qp_sends_nothing_before_rts, ONCE)
{
	start_in(&f->a, IBV_QPS_RTR);
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 64);
	struct ibv_wc wc;

	post_recv(&f->a, 1, PAGE, 64);
	int error = try_post(&f->a, &send, 1);

	CHECK(error == 0 || error == EINVAL || error == ENOMEM);
	sleep_ms(QUIET_MS);
	CHECK(ibv_poll_cq(f->a.recv_cq, 1, &wc) == 0 || wc.status != IBV_WC_SUCCESS);
	EXPECT_UNTOUCHED(&f->a, PAGE, 64);
}

TEST(reset_discards_receives_without_completing_them, ALL_TYPES)
{
	pair_connect(f);
	EXPECT_DELIVERY(&f->a, &f->b);
	post_recv(&f->b, 1, 0, 64);
	CHECK_OK(qp_move(&f->a, IBV_QPS_RESET));
	CHECK_OK(qp_move(&f->b, IBV_QPS_RESET));
	pair_connect(f);
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(reset_discards_sends_without_completing_them, ONCE)
{
	pair_connect(f);
	post_new(&f->a, IBV_WR_SEND, 1, 64);
	CHECK_OK(qp_move(&f->a, IBV_QPS_RESET));
	CHECK_OK(qp_move(&f->b, IBV_QPS_RESET));
	f->setup.psn += 0x1000;
	pair_connect(f);
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(failed_qp_works_again_after_reset, ONCE)
{
	pair_connect(f);
	f->a.peer.rkey ^= 1;
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 64);
	EXPECT_SEND(&f->a, 1, IBV_WC_REM_ACCESS_ERR);
	CHECK_OK(qp_move(&f->a, IBV_QPS_RESET));
	CHECK_OK(qp_move(&f->b, IBV_QPS_RESET));
	pair_connect(f);
	EXPECT_DELIVERY(&f->a, &f->b);
	EXPECT_DELIVERY(&f->b, &f->a);
}
