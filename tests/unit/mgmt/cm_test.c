/* Connections come and go as they should, also when datagrams are lost, repeated or late. */
#include "mgmt/stack.h"
#include "mgmt/two_nodes.h"

#include <errno.h>

/* Outlasts every retry of the longest time-out that a message can ask for. */
#define LONG_NS (1000000 * NS_PER_S)

static struct end *const client = &world.client;
static struct end *const server = &world.server;
static const struct cm_offer rep = {
	.qpn = 0x22, .starting_psn = 0x222, .responder_resources = 3, .ece_vendor_id = 0xabcdef
};

static struct cm_req usual_request(void)
{
	return (struct cm_req){
		.device = client->device,
		.port = 1,
		.service_id = SERVICE,
		.path = { .sgid = port_of(client)->gids[1].gid,
			  .dgid = port_of(server)->gids[1].gid,
			  .pkey = PKEY_DEFAULT,
			  .hop_limit = 64,
			  .mtu = IBV_MTU_1024,
			  .packet_life_time = 10 },
		.offer = { .qpn = 0x11,
			   .starting_psn = 0x111,
			   .initiator_depth = 4,
			   .ece_options = 9 },
		.qp_type = IBV_QPT_RC,
		.retry_count = 6,
		.local_response_timeout = RESPONSE_TIMEOUT,
		.remote_response_timeout = RESPONSE_TIMEOUT,
		.max_retries = RETRIES,
	};
}

static void req(struct cm_req req)
{
	assert_int_equal(cm_send_req(client->cm_id, &req, (struct cm_private_data){ "hi", 3 }), 0);
	run_for(0);
}

static void cooperate(struct end *end)
{
	if (end->last.type == CM_EVENT_REQ_RECEIVED)
		assert_int_equal(cm_send_rep(end->cm_id, &rep, CM_NO_DATA), 0);
	if (end->last.type == CM_EVENT_REP_RECEIVED)
		assert_int_equal(cm_send_rtu(end->cm_id, CM_NO_DATA), 0);
	if (end->last.type == CM_EVENT_DREQ_RECEIVED)
		assert_int_equal(cm_send_drep(end->cm_id, CM_NO_DATA), 0);
}

static void establish(void)
{
	client->react = server->react = cooperate;
	req(usual_request());
}

static void expect_reject(const struct end *end, enum cm_reject_reason reason)
{
	run_for(0);
	assert_int_equal(end->last.type, CM_EVENT_REJ_RECEIVED);
	assert_int_equal(end->last.reject_reason, reason);
}

static struct ibv_qp_attr attributes_of(const struct end *end)
{
	struct ibv_qp_attr attributes = { 0 };
	int mask;

	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		assert_int_equal(cm_qp_attributes(end->cm_id, state, &attributes, &mask), 0);
	return attributes;
}

static void both_ends_get_attributes_that_match(UNUSED void **state)
{
	establish();

	const struct ibv_qp_attr active = attributes_of(client);
	const struct ibv_qp_attr passive = attributes_of(server);

	assert_int_equal(server->last.type, CM_EVENT_RTU_RECEIVED);
	assert_int_equal(client->last.rep.ece_vendor_id, rep.ece_vendor_id);
	assert_int_equal(active.dest_qp_num, 0x22);
	assert_int_equal(passive.dest_qp_num, 0x11);
	assert_int_equal(active.sq_psn, passive.rq_psn);
	assert_int_equal(active.rq_psn, passive.sq_psn);
	assert_int_equal(active.max_rd_atomic, 3);
	assert_int_equal(passive.max_dest_rd_atomic, 3);
	assert_int_equal(passive.retry_cnt, 6);
	assert_int_equal(passive.path_mtu, IBV_MTU_1024);
	assert_true(gid_equal(&passive.ah_attr.grh.dgid, &port_of(client)->gids[1].gid));
	assert_int_equal(device_port_counters(server->device, 1)->values[COUNTER_RCV_PACKETS], 2);
}

static void a_service_is_unknown_on_other_nodes(UNUSED void **state)
{
	struct cm_req to_self = usual_request();

	to_self.path.dgid = to_self.path.sgid;
	req(to_self);
	expect_reject(client, CM_REJECT_INVALID_SERVICE_ID);
}

static void a_silent_peer_times_out_after_the_retries(UNUSED void **state)
{
	req(usual_request());
	assert_string_equal((char *)server->data, "hi");
	assert_int_equal(server->last.req.offer.ece_options, 9);
	run_for((RETRIES + 1) * cm_time_ns(RESPONSE_TIMEOUT));
	assert_int_equal(client->events[CM_EVENT_REQ_TIMED_OUT], 0);
	run_for(cm_time_ns(RESPONSE_TIMEOUT));
	assert_int_equal(client->events[CM_EVENT_REQ_TIMED_OUT], 1);
	assert_int_equal(world.sent[CM_ATTRIBUTE_REQ], RETRIES + 1);
	assert_int_equal(server->events[CM_EVENT_REQ_RECEIVED], 1);
}

static void an_mra_buys_a_slow_server_time(UNUSED void **state)
{
	client->react = cooperate;
	req(usual_request());
	assert_int_equal(cm_prepare_mra(server->cm_id, 24), 0);
	run_for(4 * RETRIES * cm_time_ns(RESPONSE_TIMEOUT));
	assert_int_equal(client->last.type, CM_EVENT_MRA_RECEIVED);
	cooperate(server);
	run_for(0);
	assert_int_equal(server->last.type, CM_EVENT_RTU_RECEIVED);
}

static void an_ignored_request_comes_again(UNUSED void **state)
{
	req(usual_request());
	cm_id_ignore(server->cm_id);
	run_for(2 * cm_time_ns(RESPONSE_TIMEOUT));
	assert_int_equal(server->events[CM_EVENT_REQ_RECEIVED], 2);
}

static void a_client_that_leaves_withdraws_its_request(UNUSED void **state)
{
	req(usual_request());
	cm_id_destroy(client->cm_id);
	expect_reject(server, CM_REJECT_TIMEOUT);
}

static void a_server_that_leaves_rejects(UNUSED void **state)
{
	req(usual_request());
	cm_id_destroy(server->cm_id);
	expect_reject(client, CM_REJECT_CONSUMER);
}

static void data_stands_in_for_the_rtu(UNUSED void **state)
{
	server->react = cooperate;
	req(usual_request());
	assert_int_equal(cm_establish(server->cm_id), 0);
	assert_int_equal(cm_establish(server->cm_id), -EISCONN);
	run_for(LONG_NS);
	assert_int_equal(server->last.type, CM_EVENT_USER_ESTABLISHED);
	assert_int_equal(world.sent[CM_ATTRIBUTE_REP], 1);
}

static void a_reused_queue_pair_ends_the_stale_connection(UNUSED void **state)
{
	establish();
	cm_id_ignore(client->cm_id);
	client->cm_id = cm_id_create(stack_of(world.fabric)->cm, record, client);
	req(usual_request());
	expect_reject(client, CM_REJECT_STALE_CONNECTION);
	assert_int_equal(server->last.type, CM_EVENT_DREP_RECEIVED);
}

static void both_ends_may_disconnect_at_once(UNUSED void **state)
{
	establish();
	cm_id_destroy(client->cm_id);
	assert_int_equal(cm_send_dreq(server->cm_id, CM_NO_DATA), 0);
	run_for(LONG_NS);
	assert_int_equal(server->events[CM_EVENT_TIMEWAIT_EXIT], 1);
	cm_id_destroy(server->cm_id);
	assert_true(list_empty(&stack_of(world.fabric)->cm->cm_ids));
}

struct late {
	struct timer timer;
	struct gsi_datagram datagram;
	uint8_t mad[MAD_SIZE];
};

static void arrive_late(struct timer *timer)
{
	struct late *late = container_of(timer, struct late, timer);

	cm_receive(stack_of(world.fabric)->cm, &late->datagram);
	free(late);
}

static bool mistreat(const struct gsi_datagram *datagram)
{
	if (random_below(3) == 0) {
		struct late *late = malloc(sizeof(*late));

		late->datagram = *datagram;
		late->datagram.mad.data = memcpy(late->mad, datagram->mad.data, MAD_SIZE);
		timer_init(&late->timer, arrive_late);
		timer_arm_after(&world.loop.timers, &late->timer, random_below(3000) * NS_PER_MS);
	}
	return random_below(4) != 0;
}

static void each_event_comes_once_over_a_bad_link(UNUSED void **state)
{
	world.passes = mistreat;
	for (uint32_t round = 1; round <= 2000; round++) {
		establish();
		run_for(LONG_NS);
		assert_int_equal(cm_send_dreq(client->cm_id, CM_NO_DATA), 0);
		run_for(LONG_NS);
		assert_int_equal(server->events[CM_EVENT_REQ_RECEIVED], round);
		assert_int_equal(client->events[CM_EVENT_REP_RECEIVED], round);
		assert_int_equal(server->events[CM_EVENT_RTU_RECEIVED], round);
		assert_int_equal(server->events[CM_EVENT_DREQ_RECEIVED], round);
		assert_int_equal(client->events[CM_EVENT_DREP_RECEIVED], round);
		assert_int_equal(server->events[CM_EVENT_TIMEWAIT_EXIT], round);
		cm_id_destroy(server->cm_id);
	}
	cm_id_destroy(client->cm_id);
	assert_true(list_empty(&stack_of(world.fabric)->cm->cm_ids));
}

static bool garble(const struct gsi_datagram *datagram)
{
	struct gsi_datagram garbled = *datagram;
	uint8_t mad[MAD_SIZE];

	garbled.mad.data = memcpy(mad, datagram->mad.data, MAD_SIZE);
	mad[random_below(MAD_SIZE / 2)] ^= (uint8_t)(1 << random_below(8));
	cm_receive(stack_of(world.fabric)->cm, &garbled);
	return random_below(2);
}

static void leave_at_random(struct end *end)
{
	cooperate(end);
	if (end == server && random_below(2))
		cm_id_destroy(end->cm_id);
}

static void garbled_messages_leave_nothing_behind(UNUSED void **state)
{
	struct cm *cm = stack_of(world.fabric)->cm;

	world.passes = garble;
	client->react = cooperate;
	server->react = leave_at_random;
	for (uint32_t round = 0; round < 2000; round++) {
		req(usual_request());
		run_for(LONG_NS);
		list_for_each(cm_id, &cm->cm_ids, struct cm_id, link)
			cm_id_destroy(cm_id);
		server->react = NULL;
		world.passes = NULL;
		run_for(LONG_NS);
		assert_true(list_empty(&cm->cm_ids));
		assert_int_equal(timers_next_ns(cm->timers), TIME_NEVER);
		client->cm_id = cm_id_create(cm, record, client);
		server->react = leave_at_random;
		world.passes = garble;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WORLD_TEST(both_ends_get_attributes_that_match),
		WORLD_TEST(a_service_is_unknown_on_other_nodes),
		WORLD_TEST(a_silent_peer_times_out_after_the_retries),
		WORLD_TEST(an_mra_buys_a_slow_server_time),
		WORLD_TEST(an_ignored_request_comes_again),
		WORLD_TEST(a_client_that_leaves_withdraws_its_request),
		WORLD_TEST(a_server_that_leaves_rejects),
		WORLD_TEST(data_stands_in_for_the_rtu),
		WORLD_TEST(a_reused_queue_pair_ends_the_stale_connection),
		WORLD_TEST(both_ends_may_disconnect_at_once),
		WORLD_TEST(each_event_comes_once_over_a_bad_link),
		WORLD_TEST(garbled_messages_leave_nothing_behind),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
