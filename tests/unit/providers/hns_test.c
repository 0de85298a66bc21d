/* The HIP09 format on rings in this process. Entries are written as the 32-bit words that the
 * provider stores, so that the layout's bit fields are checked too. */
#include "providers/hns/hns.h"
#include "providers/own_rings.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define DEPTH 64U

static const struct queue_format *format(void)
{
	return &adapters[ADAPTER_hns]->format;
}

static uint32_t entries[DEPTH][16], extension[256][4], doorbell;

static struct queue make_queue(enum queue_role role, bool has_doorbell)
{
	struct queue queue = {
		.role = role,
		.mask = DEPTH,
		.max_sge = 4,
		.max_inline = 64,
		.place = { .entries = (uintptr_t)entries,
			   .doorbell = has_doorbell ? (uintptr_t)&doorbell : 0,
			   .extension = (uintptr_t)extension,
			   .extension_count = ARRAY_SIZE(extension),
			   .process = view.self,
			   .completion_bytes = 64 },
	};

	memset(entries, 0, sizeof(entries));
	memset(extension, 0, sizeof(extension));
	doorbell = 0;
	format()->shape(&queue);
	format()->initialize(&queue, &executor);
	return queue;
}

static void rings_follow_each_other_in_whole_pages(void **state)
{
	const struct hns_qp_buffer buffer = { .address = 0x10000 };
	struct ibv_qp_cap cap = { .max_send_wr = 100, .max_send_sge = 5, .max_inline_data = 80 };
	struct ring_place send, recv;

	(void)state;
	hns_place_qp(&buffer, &cap, &send, &recv);
	assert_int_equal(send.extension, 0x12000);
	assert_int_equal(send.extension_count, 512);
	assert_int_equal(recv.entries, 0x14000);
	cap.max_inline_data = 81;
	hns_place_qp(&buffer, &cap, &send, &recv);
	assert_int_equal(cap.max_inline_data, 80);
}

static void scatter_entries_wrap_in_the_extension(void **state)
{
	const struct queue queue = make_queue(QUEUE_SEND, true);
	const uint32_t write[16] = { 0x104, 10, 0x01020304, 4 << 24, 255, 77, 0x1000,
				     2,	    1,	0,	    0,	     0,	  2 };
	struct send_request request;

	(void)state;
	memcpy(entries[3], write, sizeof(write));
	extension[255][0] = 3;
	extension[0][0] = 4;
	format()->read_send(&queue, &executor, DEPTH + 3, false, &request);
	assert_int_equal(request.remote.operation, OP_WRITE_IMM);
	assert_memory_equal(&request.remote.immediate, "\1\2\3\4", 4);
	assert_int_equal(request.remote.iova, 0x200001000);
	assert_int_equal(request.remote.rkey, 77);
	assert_true(request.signaled);
	for (uint32_t i = 0; i < 4; i++)
		assert_int_equal(request.sges[i].length, i + 1);
	entries[3][3] = 5 << 24;
	format()->read_send(&queue, &executor, 3, false, &request);
	assert_int_equal(request.remote.operation, OP_INVALID);
}

static void a_datagram_carries_eight_bytes_in_spare_fields(void **state)
{
	const struct queue queue = make_queue(QUEUE_SEND, true);
	const uint32_t send[16] = { 0x1000, 0x02010008, 0, 0x03000000, 0x060504, 0x0807, 11, 22 };
	struct send_request request;

	(void)state;
	memcpy(entries[0], send, sizeof(send));
	format()->read_send(&queue, &executor, 0, true, &request);
	assert_int_equal(request.length, 8);
	assert_memory_equal(request.inline_data, "\1\2\3\4\5\6\7\10", 8);
	assert_int_equal(request.datagram.qkey, 11);
	assert_int_equal(request.datagram.qpn, 22);
}

static void an_srq_without_a_doorbell_shows_its_posts_on_every_lap(void **state)
{
	struct queue queue = make_queue(QUEUE_RECV, false);
	struct recv_request request;

	(void)state;
	entries[7][0] = 100;
	for (uint32_t i = 0; i < 3 * DEPTH; i++) {
		assert_int_equal(format()->program_index(&queue, &executor), queue.seen);
		extension[i % DEPTH / 4][i % 4] = 7;
		assert_int_equal(format()->program_index(&queue, &executor), queue.seen + 1);
		assert_true(format()->read_recv(&queue, &executor, i, &request));
		assert_int_equal(request.wr_id, 7);
		assert_int_equal(request.length, 100);
		queue.seen = (i + 1) & queue.mask;
		queue.cursor = queue.seen;
		format()->publish_cursor(&executor, &queue, &executor, queue.cursor);
	}
}

static void the_owner_bit_turns_over_with_each_lap(void **state)
{
	struct queue queue = make_queue(QUEUE_COMPLETION, true);
	const struct ibv_wc wc = {
		.wr_id = 9, .status = IBV_WC_LOC_ACCESS_ERR, .opcode = IBV_WC_RECV, .qp_num = 17
	};

	(void)state;
	queue.cursor = 1;
	assert_true(format()->write_completion(&executor, &queue, &executor, queue.cursor, &wc, 0));
	assert_int_equal(entries[1][0], 0x000911c1);
	queue.cursor = DEPTH + 1;
	assert_true(format()->write_completion(&executor, &queue, &executor, queue.cursor, &wc, 0));
	assert_int_equal(entries[1][0], 0x00091141);
	queue.seen = 1;
	assert_int_equal(format()->count_completions(&queue, &executor, 17), 1);
	/* The record lags behind after the provider has dropped entries. */
	assert_int_equal(format()->program_index(&queue, &executor), 1);
	doorbell = 5;
	assert_int_equal(format()->program_index(&queue, &executor), 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rings_follow_each_other_in_whole_pages),
		cmocka_unit_test(scatter_entries_wrap_in_the_extension),
		cmocka_unit_test(a_datagram_carries_eight_bytes_in_spare_fields),
		cmocka_unit_test(an_srq_without_a_doorbell_shows_its_posts_on_every_lap),
		cmocka_unit_test(the_owner_bit_turns_over_with_each_lap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
