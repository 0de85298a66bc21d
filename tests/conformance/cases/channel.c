/* Completion channels: arming, solicited events, and events that nobody reads. */
#include "harness/suite.h"

#include <fcntl.h>

enum {
	ANY = 0,
	SOLICITED_ONLY = 1
};

static void connect_armed(struct fixture *f, int solicited_only)
{
	f->setup.with_channel = true;
	pair_connect(f);
	CHECK_OK(ibv_req_notify_cq(f->b.recv_cq, solicited_only));
}

static void take_event(const struct side *side)
{
	struct ibv_cq *cq = NULL;
	void *context = NULL;

	CHECK(readable_within(side->channel->fd, patience_ms));
	CHECK_OK(ibv_get_cq_event(side->channel, &cq, &context));
	CHECK(cq == side->recv_cq && context == side);
	ibv_ack_cq_events(cq, 1);
}

static bool stays_silent(const struct side *side)
{
	return !readable_within(side->channel->fd, QUIET_MS);
}

static void send_solicited(struct fixture *f, enum ibv_wr_opcode opcode)
{
	struct request request = request_new(&f->a, opcode, 2, 64);

	request.wr.send_flags |= IBV_SEND_SOLICITED;
	post_recv(&f->b, 1, 0, 64);
	EXPECT_OUTCOME(&f->a, &request, IBV_WC_SUCCESS);
}

TEST(each_arming_gives_one_event, ALL_TYPES)
{
	connect_armed(f, ANY);
	EXPECT_DELIVERY(&f->a, &f->b);
	take_event(&f->b);
	EXPECT_DELIVERY(&f->a, &f->b);
	CHECK(stays_silent(&f->b));
	CHECK_OK(ibv_req_notify_cq(f->b.recv_cq, ANY));
	CHECK_OK(ibv_req_notify_cq(f->b.recv_cq, ANY));
	EXPECT_DELIVERY(&f->a, &f->b);
	EXPECT_DELIVERY(&f->a, &f->b);
	take_event(&f->b);
	CHECK(stays_silent(&f->b));
}

TEST(completion_is_there_when_its_event_comes, ONCE)
{
	struct ibv_wc wc;

	connect_armed(f, ANY);
	post_recv(&f->b, 1, 0, 64);
	post_new(&f->a, IBV_WR_SEND, 2, 64);
	take_event(&f->b);
	CHECK_EQ(ibv_poll_cq(f->b.recv_cq, 1, &wc), 1);
}

TEST(send_completion_gives_an_event, ONCE)
{
	f->setup.with_channel = true;
	side_open_queues(&f->a);
	f->a.send_cq = f->a.recv_cq;
	pair_connect(f);
	CHECK_OK(ibv_req_notify_cq(f->a.send_cq, ANY));
	post_new(&f->a, IBV_WR_RDMA_READ, 1, 64);
	take_event(&f->a);
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
}

TEST(solicited_arming_waits_for_a_solicited_send, ALL_TYPES | BOTH_APIS)
{
	connect_armed(f, SOLICITED_ONLY);
	EXPECT_DELIVERY(&f->a, &f->b);
	CHECK(stays_silent(&f->b));
	send_solicited(f, IBV_WR_SEND);
	take_event(&f->b);
}

TEST(write_with_immediate_can_be_solicited, CONNECTED)
{
	connect_armed(f, SOLICITED_ONLY);
	send_solicited(f, IBV_WR_RDMA_WRITE_WITH_IMM);
	take_event(&f->b);
}

TEST(failed_completion_counts_as_solicited, ONCE)
{
	connect_armed(f, SOLICITED_ONLY);
	post_recv(&f->b, 1, 0, 64);
	CHECK_OK(qp_move(&f->b, IBV_QPS_ERR));
	take_event(&f->b);
	EXPECT_RECV(&f->b, 1, IBV_WC_WR_FLUSH_ERR);
}

TEST(solicited_arming_does_not_narrow_an_earlier_one, ONCE)
{
	connect_armed(f, ANY);
	CHECK_OK(ibv_req_notify_cq(f->b.recv_cq, SOLICITED_ONLY));
	EXPECT_DELIVERY(&f->a, &f->b);
	take_event(&f->b);
}

TEST(events_name_their_cq_when_a_channel_is_shared, ONCE)
{
	connect_armed(f, ANY);
	struct side a = side_sibling(&f->a);
	struct side b = side_sibling(&f->b);

	b.recv_cq = NULL;
	sides_connect(&a, &b);
	CHECK_OK(ibv_req_notify_cq(b.recv_cq, ANY));
	EXPECT_DELIVERY(&a, &b);
	take_event(&b);
	EXPECT_DELIVERY(&f->a, &f->b);
	take_event(&f->b);
}

TEST(empty_nonblocking_channel_says_try_again, ONCE)
{
	struct ibv_cq *cq = NULL;
	void *context = NULL;

	connect_armed(f, ANY);
	CHECK_OK(fcntl(f->b.channel->fd, F_SETFL, O_NONBLOCK));
	CHECK_EQ(ibv_get_cq_event(f->b.channel, &cq, &context), -1);
	CHECK_EQ(errno, EAGAIN);
}

TEST(destroying_a_cq_withdraws_its_unread_events_only, ONCE)
{
	connect_armed(f, ANY);
	struct side a = side_sibling(&f->a);
	struct side b = side_sibling(&f->b);

	b.recv_cq = NULL;
	sides_connect(&a, &b);
	CHECK_OK(ibv_req_notify_cq(b.recv_cq, ANY));
	EXPECT_DELIVERY(&a, &b);
	CHECK(readable_within(b.channel->fd, patience_ms));
	EXPECT_DELIVERY(&f->a, &f->b);
	CHECK_OK(ibv_destroy_qp(b.qp));
	CHECK_OK(ibv_destroy_cq(b.recv_cq));
	take_event(&f->b);
	CHECK(stays_silent(&f->b));
}

TEST(cq_is_destroyed_at_once_after_its_events_are_acknowledged, ONCE)
{
	connect_armed(f, ANY);
	for (int i = 0; i < 3; i++) {
		EXPECT_DELIVERY(&f->a, &f->b);
		take_event(&f->b);
		CHECK_OK(ibv_req_notify_cq(f->b.recv_cq, ANY));
	}
	EXPECT_DELIVERY(&f->a, &f->b);
	CHECK_OK(ibv_destroy_qp(f->b.qp));
	CHECK_OK(ibv_destroy_cq(f->b.recv_cq));
	CHECK_OK(ibv_destroy_comp_channel(f->b.channel));
}
