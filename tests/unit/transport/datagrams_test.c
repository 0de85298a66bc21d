/* Datagrams keep their order when one goes as a packet and the next does not. */
#include "datapath/executor.h"
#include "end.h"
#include "world.h"

#define RECEIVE_BYTES 256

static void send_datagram(struct end *from, uint32_t length)
{
	struct ibv_sge sge = end_sge(from, 0, length);

	assert_true(end_post_send(
		from,
		&(struct ibv_send_wr){ .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND }));
	end_ring(from);
}

static void none_overtakes_one_that_has_met_a_busy_receiver(UNUSED void **state)
{
	static alignas(4096) uint8_t memory[2][END_MEMORY_BYTES];
	const struct end_setup setup = { .type = IBV_QPT_UD, .queue_depth = 4 };
	struct end from, to;
	struct executor other;
	struct ibv_wc wc;

	world_create(1);
	end_open(&from, 0, &setup, memory[0]);
	end_open(&to, 1, &setup, memory[1]);
	end_connect(&from, &to);
	end_connect(&to, &from);
	for (uint32_t i = 0; i < 2; i++) {
		struct ibv_sge sge = end_sge(&to, i * RECEIVE_BYTES, RECEIVE_BYTES);

		assert_true(
			end_post_recv(&to, &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 }));
	}
	if (!executor_begin(&other, &world.program))
		skip();
	assert_int_equal(receiver_lock(&other, to.qp, to.qp->number), RECEIVER_LOCKED);
	world_set_verdict(VERDICT_PACKET);
	send_datagram(&from, 1);
	run_for(2 * LATENCY_NS);
	world_set_verdict(VERDICT_DIRECT);
	receiver_unlock(&other, to.qp);
	executor_end(&other);
	send_datagram(&from, 2);
	run_for(10 * NS_PER_MS);
	for (uint32_t length = 1; length <= 2; length++) {
		assert_true(end_poll_recv(&to, &wc));
		assert_int_equal(wc.byte_len, GRH_BYTES + length);
	}
	end_close(&from);
	end_close(&to);
	world_destroy();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(none_overtakes_one_that_has_met_a_busy_receiver),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
