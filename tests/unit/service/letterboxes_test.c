/* A message in a letterbox is read exactly if its writer was told so, and the loop never sleeps
 * beside an open one. */
#include "service/programs/letterboxes.h"

#include "seeded.h"

#include <errno.h>

#define ELSEWHERE 60000 /* no machine has this processor */

static struct loop loop;
static struct letterbox all[LETTERBOXES];
static struct letterboxes boxes;
static struct letterbox_loan loan;
static uint32_t pickups;

static void pick_up(struct timer *timer UNUSED)
{
	pickups++;
}

static int set_up(void **state UNUSED)
{
	memset(all, 0, sizeof(all));
	pickups = 0;
	letterboxes_init(&boxes, &loop, all);
	letterbox_loan_init(&loan, pick_up);
	return loop_init(&loop);
}

static int tear_down(void **state UNUSED)
{
	loop_destroy(&loop);
	return 0;
}

static uint16_t reply_to(struct letterbox_loan *caller, uint32_t spins_on)
{
	struct reply reply = { 0 };

	loop.timers.now_ns = clock_now_ns();
	letterbox_loan_renew(&boxes, caller,
			     &(struct request){ .kind = REQUEST_WRITE, .spins_on = spins_on },
			     &reply);
	letterboxes_look(&boxes);
	return reply.letterbox;
}

static bool ask(size_t bytes)
{
	static char text[LETTERBOX_BYTES + 1] = "question";
	const struct iovec parts[] = { { text, 3 }, { NULL, 0 }, { text + 3, bytes - 3 } };

	return letterbox_put(loan.letterbox, &loan.letterbox->request_slot, parts, 3);
}

static bool stays_awake_after(uint64_t delay_ns)
{
	loop.timers.now_ns += delay_ns;
	letterboxes_look(&boxes);
	return loop.timers.now_ns < loop.expects_until_ns;
}

static void a_request_at_the_last_moment_is_picked_up(void **state UNUSED)
{
	char text[9];

	reply_to(&loan, ELSEWHERE);
	assert_true(stays_awake_after(0));
	assert_false(ask(LETTERBOX_BYTES + 1));
	assert_true(ask(sizeof(text)));
	assert_true(stays_awake_after(NS_PER_S));
	assert_int_equal(pickups, 0);
	loop_dispatch(&loop);
	assert_int_equal(pickups, 1);
	assert_int_equal(letterbox_take(loan.letterbox, &(struct iovec){ text, 8 }, 1), -EMSGSIZE);
	assert_int_equal(letterbox_take(loan.letterbox, &(struct iovec){ text, 9 }, 1), 9);
	assert_string_equal(text, "question");
}

static void a_length_beyond_the_letterbox_is_refused(void **state UNUSED)
{
	char room[2 * LETTERBOX_BYTES];

	all->length = LETTERBOX_BYTES + 1;
	assert_int_equal(letterbox_take(all, &(struct iovec){ room, sizeof(room) }, 1), -EMSGSIZE);
}

static void the_request_of_an_ended_connection_is_dropped(void **state UNUSED)
{
	reply_to(&loan, ELSEWHERE);
	assert_true(ask(8));
	letterboxes_look(&boxes);
	letterbox_loan_end(&boxes, &loan);
	loop_dispatch(&loop);
	assert_int_equal(pickups, 0);
}

static void single_commands_seldom_keep_the_loop_awake(void **state UNUSED)
{
	uint32_t spins = 0;

	for (int command = 0; command < 1000; command++) {
		loop.expects_until_ns = 0;
		reply_to(&loan, ELSEWHERE);
		spins += stays_awake_after(0);
		assert_false(stays_awake_after(NS_PER_S * 100));
		assert_false(ask(8));
	}
	assert_in_range(spins, 10, 30);
}

static void a_caller_that_sleeps_gets_the_processor(void **state UNUSED)
{
	struct letterbox_loan sleeper;

	letterbox_loan_init(&sleeper, pick_up);
	reply_to(&loan, ELSEWHERE);
	reply_to(&sleeper, 0);
	assert_false(stays_awake_after(0));
	assert_false(ask(8));
}

static void no_two_connections_share_a_letterbox(void **state UNUSED)
{
	static struct letterbox_loan loans[LETTERBOXES];

	for (size_t i = 0; i < LETTERBOXES; i++) {
		letterbox_loan_init(&loans[i], pick_up);
		assert_int_not_equal(reply_to(&loans[i], 0), 0);
	}
	assert_int_equal(reply_to(&loan, ELSEWHERE), 0);
	/* The tickets go round several times. */
	for (int step = 0; step < 2000; step++) {
		struct letterbox_loan *ended = &loans[random_below(LETTERBOXES)];
		const uint16_t ticket = ended->ticket;

		letterbox_loan_end(&boxes, ended);
		assert_int_not_equal(reply_to(ended, 0), 0);
		assert_int_equal(ended->ticket % LETTERBOXES, ticket % LETTERBOXES);
	}
	for (size_t i = 0; i < LETTERBOXES; i++)
		assert_int_equal(loans[i].letterbox->ticket, loans[i].ticket);
}

static void a_timed_fabric_lends_none(void **state UNUSED)
{
	loop.is_simulated = true;
	assert_int_equal(reply_to(&loan, ELSEWHERE), 0);
	assert_false(stays_awake_after(0));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_request_at_the_last_moment_is_picked_up),
		TEST(a_length_beyond_the_letterbox_is_refused),
		TEST(the_request_of_an_ended_connection_is_dropped),
		TEST(single_commands_seldom_keep_the_loop_awake),
		TEST(a_caller_that_sleeps_gets_the_processor),
		TEST(no_two_connections_share_a_letterbox),
		TEST(a_timed_fabric_lends_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
