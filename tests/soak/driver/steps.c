#include "cast.h"
#include "scenes.h"
#include "tracer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SETTLE_US 1000
#define NAPS 20
#define MAX_INSTRUCTIONS 200000

struct trial {
	const char *name;
	enum step step;
	bool uses_srq;
	enum blow blow; /* what the peer does to the target while the poster is stopped */
	bool is_list;
};

/* A poster that is killed meets only the first few. */
static const struct trial trials[] = {
	{ "send", STEP_SEND, false, BLOW_NONE, false },
	{ "send to an SRQ", STEP_SEND, true, BLOW_NONE, false },
	{ "write", STEP_WRITE, false, BLOW_NONE, false },
	{ "read", STEP_READ, false, BLOW_NONE, false },
	{ "atomic", STEP_ATOMIC, false, BLOW_NONE, false },
	{ "datagram", STEP_DATAGRAM, false, BLOW_NONE, false },
	{ "datagram to an SRQ", STEP_DATAGRAM, true, BLOW_NONE, false },
	{ "send and deregistration", STEP_SEND, false, BLOW_DEREGISTER, false },
	{ "write and deregistration", STEP_WRITE, false, BLOW_DEREGISTER, false },
	{ "atomic and deregistration", STEP_ATOMIC, false, BLOW_DEREGISTER, false },
	{ "send and destruction", STEP_SEND, false, BLOW_DESTROY, false },
	{ "write and destruction", STEP_WRITE, false, BLOW_DESTROY, false },
	{ "list", STEP_WRITE, false, BLOW_NONE, true },
	{ "list and deregistration", STEP_WRITE, false, BLOW_DEREGISTER, true },
};

/* Then only the poster changes shared state, so its changes can be counted. */
static void hold_survivors(void)
{
	board->still = true;
	board_announce();
	for (int number = 0; number < SURVIVORS; number++)
		AWAIT(board->actors[number].is_still, "a survivor hangs");
	usleep(SETTLE_US);
}

/* False if the request completed first. */
static bool run_to_change(struct tracer *tracer, struct lane *lane, pid_t pid, uint32_t changes)
{
	lane->trap = TRAP_RELEASED;
	if (tracer->thread != pid)
		AWAIT(lane->trap >= TRAP_POSTED, "a post hangs");
	for (uint32_t left = MAX_INSTRUCTIONS; changes && lane->trap != TRAP_COMPLETED; left--) {
		EXPECT(left, "a traced request hangs");
		changes -= tracer_step(tracer);
	}
	return !changes;
}

/* The blow must land while the poster is stopped, and no byte may come after it. The request may
 * then wait for its retries, so the last wait need not end. */
static void strike_and_continue(const struct tracer *tracer, struct lane *lane, enum blow blow)
{
	lane->fate = DOOMED;
	lane->blow = blow;
	board_announce();
	AWAIT(lane->seats[lane->struck_side].stage == STRUCK, "a destruction waits for a poster");
	tracer_detach(tracer);
	for (int naps = NAPS; naps && lane->trap != TRAP_COMPLETED; naps--)
		usleep(SETTLE_US);
	board_announce();
}

/* Without a blow its lane goes on, and checks that the request has happened once. */
static void stop_and_continue(const struct tracer *tracer, int number, enum blow blow)
{
	/* Half of the blows find the poster still holding everything. */
	if (!blow || draw(2))
		cast_await_survivors();
	if (blow) {
		strike_and_continue(tracer, &board->lanes[number], blow);
	} else {
		tracer_detach(tracer);
		cast_await_traffic(number);
	}
}

static bool interrupt(const struct trial *trial, uint32_t changes, bool kills)
{
	static struct tracer tracer;
	/* Only the second victim's survivor takes datagrams through its SRQ. */
	const int number = SURVIVORS + trial->uses_srq;
	struct lane *lane = cast_prepare(number);

	lane->uses_srq = trial->uses_srq;
	lane->posts_lists = trial->is_list;
	lane->receives = 2;
	lane->struck_side = !VICTIM_SIDE;
	lane->trapped_step = trial->step;
	lane->trap = TRAP_SET;
	cast_start(number);
	AWAIT(lane->trap == TRAP_REACHED, "traffic hangs");
	hold_survivors();
	tracer_attach(&tracer, &board->actors[number],
		      tracer_find_poster(board->actors[number].pid));

	const bool interrupted = run_to_change(&tracer, lane, board->actors[number].pid, changes);

	board->still = false;
	cast_ask(&board->actors[number - SURVIVORS].peek);
	usleep(SETTLE_US);
	if (!kills)
		stop_and_continue(&tracer, number, trial->blow);
	cast_kill(number, kills ? tracer.thread : 0);
	tracer_free(&tracer);
	/* Before the flush, which might mend what the others need. */
	cast_await_survivors();
	cast_bury(number);
	return interrupted;
}

static void play_trials(uint32_t stride, bool kills)
{
	const char *only = getenv("SOAK_TRIAL"); /* to repeat one that has failed */

	for (const struct trial *trial = trials; trial < trials + sizeof(trials) / sizeof(*trial);
	     trial++) {
		uint32_t halts = 0;

		if ((kills && trial->blow) || (only && strcmp(only, trial->name) != 0))
			continue;
		printf("%s:", trial->name);
		for (uint32_t changes = 1 + draw(stride); interrupt(trial, changes, kills);
		     changes += stride)
			halts++;
		printf(" %u halts\n", halts);
	}
}

void scene_steps(uint32_t stride)
{
	play_trials(stride, true);
}

void scene_stops(uint32_t stride)
{
	play_trials(stride, false);
}
