/* Seeded schedules of loss, reordering, duplication and delay, against the model in stream.c.
 * VERBFAB_SEED=N replays one, and prints every packet. VERBFAB_SCHEDULES=N runs so many. */
#include "datapath/request.h"
#include "proto/ib/opcode.h"
#include "stream.h"

#include <stdio.h>

#define QUICK_SCHEDULES 1000
#define LONG_SCHEDULES 20000
#define MAX_ENDS 4
#define TIMEOUT 8 /* about 1 ms */
#define PATIENCE_NS (5 * NS_PER_S)
/* An endless run of bad luck rightly exhausts the retries, so one PSN suffers only so often. */
#define MAX_HARMS 2
#define HARM_SLOTS 4096

struct weather {
	uint32_t loss, duplication, reordering, delay; /* in percent of the packets */
	uint32_t congestion;			       /* of the bursts */
	uint32_t path_changes;			       /* of the steps */
	uint32_t pauses;			       /* of a send queue, in SQD */
};

static struct {
	bool running;
	uint32_t seed;
	struct weather weather;
	uint8_t harms[HARM_SLOTS];
	uint32_t end_count;
	struct modelled_end ends[MAX_ENDS];
	struct stream streams[MAX_ENDS];
} schedule;

static bool chance(uint32_t percent)
{
	return draw(100) < percent;
}

static uint64_t draw_long_delay_ns(void)
{
	return draw(2 * (uint32_t)ack_timeout_ns(TIMEOUT));
}

static uint64_t fate(const struct packet *packet)
{
	const struct weather *weather = &schedule.weather;
	uint8_t *harms = &schedule.harms[(2 * packet->psn + opcode_is_response(packet->opcode)) %
					 HARM_SLOTS];
	uint64_t delay_ns = LATENCY_NS;

	if (*harms == MAX_HARMS)
		return delay_ns;
	if (chance(weather->duplication))
		launch(packet, draw(2) ? LATENCY_NS : draw_long_delay_ns());
	if (chance(weather->loss))
		delay_ns = FATE_LOST;
	else if (chance(weather->reordering))
		delay_ns += 1 + draw(4 * LATENCY_NS);
	else if (chance(weather->delay))
		delay_ns += draw_long_delay_ns();
	*harms = (uint8_t)(*harms + (delay_ns != LATENCY_NS));
	return delay_ns;
}

static uint32_t room(uint32_t count)
{
	return chance(schedule.weather.congestion) ? draw(count) : count;
}

static uint32_t draw_rate(void)
{
	static const uint32_t rates[] = { 0, 0, 0, 1, 5, 20 };

	return rates[draw(ARRAY_SIZE(rates))];
}

static bool keeps_order(const struct weather *weather)
{
	/* A direct message overtakes the packets that are still on their way. */
	return !(weather->duplication | weather->reordering | weather->delay |
		 weather->path_changes);
}

static void open_end(uint32_t index, uint32_t node, struct end_setup setup)
{
	static alignas(4096) uint8_t memory[MAX_ENDS][2][END_MEMORY_BYTES];

	setup.psn = draw(2) ? PSN_MASK - draw(100) : draw(PSN_MASK);
	setup.rnr_timer = (uint8_t)(1 + draw(14));
	setup.queue_depth = setup.type == IBV_QPT_RC && draw(2) ? 1 + draw(8) : STREAM_MAX_MESSAGES;
	schedule.ends[index].expected = memory[index][1];
	end_open(&schedule.ends[index].end, node, &setup, memory[index][0]);
}

static void plan_connection(uint32_t first, enum ibv_qp_type type)
{
	const uint8_t depth = (uint8_t)(draw(4) ? 1 + draw(4) : 16);
	const struct end_setup setup = { .type = type,
					 .mtu = IBV_MTU_256 + (draw(2) ? 0 : draw(5)),
					 .read_depth = depth,
					 .responder_depth = depth,
					 .timeout = TIMEOUT,
					 .retry_count = 7,
					 .rnr_retry = RNR_RETRY_FOREVER };

	open_end(first, 0, setup);
	open_end(first + 1, draw(8) != 0, setup);
	for (uint32_t i = first; i < first + 2; i++) {
		struct stream *stream = &schedule.streams[i];

		end_connect(&schedule.ends[i].end, &schedule.ends[i ^ 1].end);
		stream_plan(stream, &schedule.ends[i], &schedule.ends[i ^ 1]);
		stream->may_repeat = type != IBV_QPT_RC && !keeps_order(&schedule.weather);
		if (type != IBV_QPT_RC || draw(2))
			stream_post_receives(stream, UINT32_MAX);
	}
}

static void pause_or_resume(struct end *end)
{
	if (qp_state(end->qp) == IBV_QPS_RTS && chance(schedule.weather.pauses))
		end_move(end, IBV_QPS_SQD);
	else if (qp_state(end->qp) == IBV_QPS_SQD && !end->qp->attr.sq_draining)
		end_move(end, IBV_QPS_RTS);
}

/* Returns whether any work is left. */
static bool step(void)
{
	bool busy = false;

	if (chance(schedule.weather.path_changes))
		world_set_verdict(world.verdict == VERDICT_PACKET ? VERDICT_DIRECT
								  : VERDICT_PACKET);
	for (uint32_t i = 0; i < schedule.end_count; i++) {
		struct stream *stream = &schedule.streams[i];

		pause_or_resume(&stream->from->end);
		if (chance(30))
			stream_post_sends(stream, 1 + draw(12));
		if (chance(15))
			stream_post_receives(stream, 1 + draw(4));
		stream_poll(stream);
		busy |= stream->completed < stream->count;
	}
	run_for(draw(draw(4) ? 2 * LATENCY_NS : 40 * LATENCY_NS));
	return busy;
}

static void check_outcome(enum ibv_qp_type type)
{
	const bool whole =
		type == IBV_QPT_RC || (keeps_order(&schedule.weather) && !schedule.weather.loss);

	for (uint32_t i = 0; i < schedule.end_count; i++)
		stream_poll(&schedule.streams[i]);
	for (uint32_t i = 0; i < schedule.end_count; i++) {
		assert_in_range(qp_state(schedule.ends[i].end.qp), IBV_QPS_RTS, IBV_QPS_SQD);
		if (whole) {
			assert_int_equal(schedule.streams[i].received,
					 schedule.streams[i].receive_count);
			expect_modelled_memory(&schedule.ends[i]);
		}
	}
	/* The service sleeps when all is done. */
	assert_true(timers_next_ns(&world.loop.timers) == TIME_NEVER);
}

static void run_schedule(uint32_t seed, enum ibv_qp_type type, bool path_changes)
{
	memset(&schedule, 0, sizeof(schedule));
	schedule.running = true;
	schedule.seed = seed;
	world_create(seed);
	world.fate = fate;
	world.room = room;
	schedule.weather.loss = draw_rate();
	schedule.weather.duplication = draw_rate();
	schedule.weather.reordering = draw_rate();
	schedule.weather.delay = draw_rate();
	schedule.weather.congestion = draw_rate();
	schedule.weather.pauses = draw_rate();
	schedule.weather.path_changes = path_changes ? 1 + draw(40) : 0;
	schedule.end_count = draw(4) ? 2 : MAX_ENDS;
	for (uint32_t i = 0; i < schedule.end_count; i += 2)
		plan_connection(i, type);

	const uint64_t deadline_ns = now_ns() + PATIENCE_NS;

	while (step())
		if (now_ns() > deadline_ns)
			fail_msg("the work never ends");
	run_for(PATIENCE_NS);
	check_outcome(type);
	for (uint32_t i = 0; i < schedule.end_count; i++) {
		stream_free(&schedule.streams[i]);
		end_close(&schedule.ends[i].end);
	}
	world_destroy();
	schedule.running = false;
}

static uint32_t number_from(const char *variable, uint32_t otherwise)
{
	const char *text = getenv(variable);

	return text ? (uint32_t)strtoul(text, NULL, 0) : otherwise;
}

/* The unreliable services have fewer states, and so get a `share` of the schedules. */
static void run_schedules(enum ibv_qp_type type, bool path_changes, uint32_t share)
{
	const uint32_t count =
		number_from("VERBFAB_SCHEDULES",
			    getenv("VERBFAB_LONG_TESTS") ? LONG_SCHEDULES : QUICK_SCHEDULES);

	if (getenv("VERBFAB_SEED"))
		run_schedule(number_from("VERBFAB_SEED", 0), type, path_changes);
	else
		for (uint32_t seed = 0; seed < count / share; seed++)
			run_schedule(seed, type, path_changes);
}

static int name_failed_seed(UNUSED void **state)
{
	if (schedule.running)
		print_error("To replay this, set VERBFAB_SEED=%u\n", schedule.seed);
	return 0;
}

static void reliable_work_happens_once_and_in_order(UNUSED void **state)
{
	run_schedules(IBV_QPT_RC, false, 1);
}

static void reliable_work_survives_changes_of_path(UNUSED void **state)
{
	run_schedules(IBV_QPT_RC, true, 1);
}

/* In this schedule the direct path declines a retry, and an ACK comes before anything is resent. */
static void no_psn_is_used_twice_after_a_declined_retry(UNUSED void **state)
{
	run_schedule(108716, IBV_QPT_RC, true);
}

/* In this one, packets of the request behind a retried one are still on their way. */
static void no_straggler_outruns_its_requester(UNUSED void **state)
{
	run_schedule(142930, IBV_QPT_RC, true);
}

static void unreliable_messages_arrive_whole_or_not_at_all(UNUSED void **state)
{
	run_schedules(IBV_QPT_UC, false, 4);
}

static void unreliable_messages_stay_whole_through_changes_of_path(UNUSED void **state)
{
	run_schedules(IBV_QPT_UC, true, 4);
}

static void datagrams_arrive_whole_or_not_at_all(UNUSED void **state)
{
	run_schedules(IBV_QPT_UD, false, 8);
}

static void datagrams_stay_whole_through_changes_of_path(UNUSED void **state)
{
	run_schedules(IBV_QPT_UD, true, 8);
}

#define SCHEDULES(test) cmocka_unit_test_teardown(test, name_failed_seed)

/* An argument chooses tests by a pattern. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		SCHEDULES(reliable_work_happens_once_and_in_order),
		SCHEDULES(reliable_work_survives_changes_of_path),
		SCHEDULES(no_psn_is_used_twice_after_a_declined_retry),
		SCHEDULES(no_straggler_outruns_its_requester),
		SCHEDULES(unreliable_messages_arrive_whole_or_not_at_all),
		SCHEDULES(unreliable_messages_stay_whole_through_changes_of_path),
		SCHEDULES(datagrams_arrive_whole_or_not_at_all),
		SCHEDULES(datagrams_stay_whole_through_changes_of_path),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
