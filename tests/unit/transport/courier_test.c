/* A program's thread works on a connection over the wire, whose socket is one end of a pair. */
#include "core/transport/flow.h"
#include "datapath/wire.h"
#include "script.h"

#define SHORT_TIMEOUT 11 /* 8 ms */

static struct courier couriers[COURIERS];
static struct view_ops ops;
static int sockets[2];
static struct message_fds lent;
static uint32_t export;
static struct inlet *inlet;

static struct route route_away(UNUSED void *owner, UNUSED const struct device *from,
			       UNUSED const struct path *path)
{
	return (struct route){ .verdict = VERDICT_PACKET };
}

static bool lend_socket(UNUSED void *owner, UNUSED const struct device *from,
			UNUSED const struct qp *qp, struct wire_source *source)
{
	*source = (struct wire_source){ .export = export };
	return true;
}

static int fetch(UNUSED struct view *view, UNUSED uint32_t id, struct message_fds *fds)
{
	*fds = lent;
	return 0;
}

static void keep_open(UNUSED int fd)
{
}

/* A first send is the service's, and brings the loan about. */
static int begin(void **state)
{
	script_begin(state);

	struct registry *registry = world.registry;

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, sockets), 0);
	lent = (struct message_fds){ 1, { sockets[0] } };
	export = registry_export(registry, &lent, 0, 0);
	registry->view.root->inlets[0] = heap_alloc(&registry->heap, sizeof(*inlet));
	inlet = inlet_of(&world.program, 0);
	registry->hooks.route = route_away;
	registry->hooks.lend_socket = lend_socket;
	registry_reroute(registry);
	ops = *world.program.ops;
	ops.fetch = fetch;
	ops.close = keep_open;
	world.program.ops = &ops;
	assert_true(peer_cache_fetch(&world.program, (struct peer_wish){ export, 0 }));
	post(IBV_WR_SEND, 8, 0);
	inject_response(0, ACK);
	assert_int_equal(sends_ended(IBV_WC_SUCCESS), 1);
	forget_sent();
	world.program.couriers = couriers;
	return 0;
}

static int end(void **state)
{
	registry_withdraw(world.registry, export);
	message_fds_close(&(struct message_fds){ 2, { sockets[0], sockets[1] } });
	return script_end(state);
}

static struct courier *begin_courier(void)
{
	if (!fence_thread_area())
		skip();

	struct courier *courier = courier_begin(&world.program, now_ns());

	assert_non_null(courier);
	return courier;
}

static struct qp *programs_qp(void)
{
	return arena_at(&world.program.arena, arena_ref(&world.registry->view.arena, subject.qp));
}

static void post_and_run(struct courier *courier, uint32_t count)
{
	while (count--)
		assert_true(end_post_send(
			&subject, &(struct ibv_send_wr){ .opcode = IBV_WR_SEND,
							 .send_flags = IBV_SEND_SIGNALED }));
	courier_run_sender(courier, programs_qp(), NULL, 0);
	courier_end(courier);
}

static uint32_t count_on_socket(void)
{
	uint32_t count = 0;

	while (recv(sockets[1], &(char){ 0 }, 1, 0) > 0)
		count++;
	return count;
}

static typeof(couriers->output.transmit) real_transmit;

static uint32_t transmit_and_stop(struct packet_output *output, const struct packet *packets,
				  uint32_t count)
{
	const uint32_t sent = real_transmit(output, packets, count);

	executor_give_up(&container_of(output, struct courier, output)->executor);
	return sent;
}

/* The service may be unable to send as far as the poster has, as here for want of room. */
static uint32_t no_room(UNUSED uint32_t count)
{
	return 0;
}

static void the_ack_for_a_relieved_posters_packets_counts(UNUSED void **state)
{
	struct courier *courier = begin_courier();

	real_transmit = courier->output.transmit;
	courier->output.transmit = transmit_and_stop;
	world.room = no_room;
	post_and_run(courier, 3);
	assert_int_equal(count_on_socket(), 3);
	inject_response(3, ACK);
	assert_int_equal(sends_ended(IBV_WC_SUCCESS), 3);
	world.room = NULL;
	world.program.couriers = NULL;
	post(IBV_WR_SEND, 8, 0);
	expect_sent(OPCODE_SEND_ONLY, 4);
	expect_silence();
}

static uint32_t stop_and_transmit(struct packet_output *output, const struct packet *packets,
				  uint32_t count)
{
	executor_give_up(&container_of(output, struct courier, output)->executor);
	return real_transmit(output, packets, count);
}

static void the_service_sends_what_a_relieved_poster_has_not(UNUSED void **state)
{
	struct courier *courier = begin_courier();

	real_transmit = courier->output.transmit;
	courier->output.transmit = stop_and_transmit;
	post_and_run(courier, 2);
	assert_int_equal(count_on_socket(), 0);
	run_for(MOMENT_NS);
	expect_sent(OPCODE_SEND_ONLY, 1);
	expect_sent(OPCODE_SEND_ONLY, 2);
	inject_response(2, ACK);
	assert_int_equal(sends_ended(IBV_WC_SUCCESS), 2);
}

static void packets_that_the_socket_refuses_do_not_count(UNUSED void **state)
{
	post_and_run(begin_courier(), 2);
	assert_int_equal(subject.qp->sender.counters.sent.packets, 2);
	assert_int_equal(count_on_socket(), 2);
	inject_response(2, ACK);
	while (send(sockets[0], "", 1, 0) > 0)
		continue;
	post_and_run(begin_courier(), 1);
	assert_int_equal(subject.qp->sender.counters.sent.packets, 2);
	run_for(MOMENT_NS);
	expect_sent(OPCODE_SEND_ONLY, 3);
}

static uint8_t *add_rule(UNUSED struct packet_output *output, UNUSED uint32_t bytes, uint8_t *spare)
{
	subject.qp->is_intercepted = true;
	return spare;
}

static void a_rule_that_comes_during_a_post_gets_the_rest(UNUSED void **state)
{
	struct courier *courier = begin_courier();

	courier->output.choose_buffer = add_rule;
	post_and_run(courier, 2);
	assert_int_equal(count_on_socket(), 1);
	subject.qp->is_intercepted = false;
	run_for(MOMENT_NS);
	expect_sent(OPCODE_SEND_ONLY, 2);
}

/* The simulated time, with which the courier begins, is long past. */
static void a_time_out_counts_from_the_send(UNUSED void **state)
{
	const uint64_t before_ns = clock_now_ns();

	post_and_run(begin_courier(), 1);
	assert_int_equal(count_on_socket(), 1);
	assert_true(subject.qp->sender.outbound.timeout_ns >= before_ns + ack_timeout_ns(TIMEOUT));
}

static void a_short_time_out_keeps_a_connection_with_the_service(UNUSED void **state)
{
	assert_true(loan_review(flow_of(subject.record)));
	subject.qp->attr.timeout = SHORT_TIMEOUT;
	assert_false(loan_review(flow_of(subject.record)));
}

static void a_courier_does_not_hold_the_locks_of_its_last_doorbell(UNUSED void **state)
{
	struct executor *service = &world.registry->view.executor;
	struct qp *qp = programs_qp();
	struct executor poster;

	courier_end(begin_courier());
	for (int doorbell = 0; doorbell < 2; doorbell++) {
		assert_true(executor_begin_on(&poster, &world.program,
					      arena_ref(&world.program.arena, qp)));
		assert_true(lock_take(&poster, &qp->sender.lock));
		lock_set_bias(&poster, &qp->sender.lock);
		lock_release(&poster, &qp->sender.lock);
		executor_end(&poster);
	}
	assert_int_not_equal(qp->sender.lock.bias, 0);

	struct courier *courier = begin_courier();
	const bool is_free = lock_try(service, &subject.qp->sender.lock);

	lock_release(service, &subject.qp->sender.lock);
	courier_end(courier);
	assert_true(is_free);
}

static void receive_without_answer(void)
{
	const struct packet send = from_peer(OPCODE_SEND_ONLY, 0, 8);

	post_receives(1, 8);
	subject.qp->loan.answers = INT32_MAX;
	launch(&send, 0);
	run_for(ACK_HOLD_NS / 2);
	assert_int_equal(receives_ended(IBV_WC_SUCCESS), 1);
	expect_silence();
}

static void a_held_ack_leaves_in_time(UNUSED void **state)
{
	receive_without_answer();
	run_for(ACK_HOLD_NS);
	expect_sent(OPCODE_ACK, 0);
}

static void a_held_ack_leaves_before_a_reset(UNUSED void **state)
{
	receive_without_answer();
	end_move(&subject, IBV_QPS_RESET);
	expect_sent(OPCODE_ACK, 0);
}

/* Returns whether a poller has dealt with it. */
static bool offer(struct packet packet, uint8_t damage)
{
	const size_t start = framing_bytes(FRAMING_ROCE_IPV4);
	uint8_t bytes[PACKET_BYTES_MAX];
	const size_t length =
		packet_encode(&packet, (struct writable_bytes){ bytes, sizeof(bytes) }) - start;
	struct courier *courier = begin_courier();

	*inlet = (struct inlet){ .is_full = true,
				 .lengths.data = (uint16_t)length,
				 .hca = subject.qp->hca,
				 .port = 1,
				 .gid = node_gid(subject.node) };
	memcpy(inlet->slot.data, bytes + start, length);
	inlet->slot.data[BTH_BYTES] ^= damage;
	wire_address_to_socket(&(struct wire_address){ packet.network.sgid, 0 }, 0,
			       &inlet->slot.source);
	courier_take_message(courier, inlet);
	courier_end(courier);
	return !inlet->is_full;
}

static void a_poller_leaves_all_that_is_wrong_to_the_service(UNUSED void **state)
{
	const struct packet sound = from_peer(OPCODE_SEND_ONLY, 1, 8);
	struct packet wrong[] = { sound,
				  sound,
				  sound,
				  from_peer(OPCODE_SEND_ONLY, 0, 8),
				  from_peer(OPCODE_SEND_ONLY, 2, 8),
				  from_peer(OPCODE_SEND_ONLY, 1, MTU + 4),
				  from_peer(OPCODE_SEND_FIRST, 1, 8),
				  from_peer(OPCODE_SEND_LAST, 1, 8),
				  from_peer(OPCODE_UC | OPCODE_SEND_ONLY, 1, 8) };

	wrong[0].pkey = 0x8001;
	wrong[1].network.sgid = node_gid(NODES);
	wrong[2].dest_qpn++;
	post_receives(2, sizeof(pattern));
	inject(from_peer(OPCODE_SEND_ONLY, 0, 8));
	assert_int_equal(receives_ended(IBV_WC_SUCCESS), 1);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_false(offer(wrong[i], 0));
	assert_false(offer(sound, 1));
	assert_int_equal(receives_ended(IBV_WC_SUCCESS), 0);
	assert_true(offer(sound, 0));
	assert_int_equal(receives_ended(IBV_WC_SUCCESS), 1);
	assert_int_equal(count_on_socket(), 1);
}

#define ON_WIRE(test) cmocka_unit_test_setup_teardown(test, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_WIRE(the_ack_for_a_relieved_posters_packets_counts),
		ON_WIRE(the_service_sends_what_a_relieved_poster_has_not),
		ON_WIRE(packets_that_the_socket_refuses_do_not_count),
		ON_WIRE(a_rule_that_comes_during_a_post_gets_the_rest),
		ON_WIRE(a_time_out_counts_from_the_send),
		ON_WIRE(a_short_time_out_keeps_a_connection_with_the_service),
		ON_WIRE(a_courier_does_not_hold_the_locks_of_its_last_doorbell),
		ON_WIRE(a_held_ack_leaves_in_time),
		ON_WIRE(a_held_ack_leaves_before_a_reset),
		ON_WIRE(a_poller_leaves_all_that_is_wrong_to_the_service),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
