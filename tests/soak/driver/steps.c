#include "cast.h"
#include "scenes.h"
#include "tracer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SETTLE_US 1000
#define NAPS 20
#define CHECK_INSTRUCTIONS 64
#define MAX_INSTRUCTIONS 200000

/* With no blow, the poster is killed where it halts. With one, it goes on after its peer has had
 * time to deal that, and no byte may then come late. */
static const struct trial {
	const char *name;
	enum step step;
	bool uses_srq;
	enum blow blow;
} trials[] = {
	{ "send", STEP_SEND, false, BLOW_NONE },
	{ "send to an SRQ", STEP_SEND, true, BLOW_NONE },
	{ "write", STEP_WRITE, false, BLOW_NONE },
	{ "read", STEP_READ, false, BLOW_NONE },
	{ "atomic", STEP_ATOMIC, false, BLOW_NONE },
	{ "datagram", STEP_DATAGRAM, false, BLOW_NONE },
	{ "datagram to an SRQ", STEP_DATAGRAM, true, BLOW_NONE },
	{ "write during deregistration", STEP_WRITE, false, BLOW_DEREGISTER },
	{ "send during destruction", STEP_SEND, false, BLOW_DESTROY },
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

/* The poster has then made its checks for the next change, but not that change. */
static void run_towards_change(struct tracer *tracer)
{
	for (uint32_t left = CHECK_INSTRUCTIONS + draw(CHECK_INSTRUCTIONS); left; left--)
		if (tracer_step(tracer))
			return;
}

/* Neither wait need end: the blow may wait for the poster, and the request for its retries. */
static void strike_and_continue(const struct tracer *tracer, struct lane *lane, enum blow blow)
{
	const struct seat *struck = &lane->seats[lane->struck_side];

	lane->fate = DOOMED;
	lane->blow = blow;
	board_announce();
	for (int naps = NAPS; naps && struck->stage != STRUCK; naps--)
		usleep(SETTLE_US);
	tracer_detach(tracer);
	AWAIT(struck->stage == STRUCK, "a destruction hangs");
	for (int naps = NAPS; naps && lane->trap != TRAP_COMPLETED; naps--)
		usleep(SETTLE_US);
}

static bool interrupt(const struct trial *trial, uint32_t changes)
{
	static struct tracer tracer;
	/* Only the second victim's survivor takes datagrams through its SRQ. */
	const int number = SURVIVORS + trial->uses_srq;
	struct lane *lane = cast_prepare(number);

	lane->uses_srq = trial->uses_srq;
	lane->receives = 2;
	lane->struck_side = !VICTIM_SIDE;
	lane->trapped_step = trial->step;
	lane->trap = TRAP_SET;
	cast_start(number);
	AWAIT(lane->trap == TRAP_REACHED, "traffic hangs");
	hold_survivors();
	tracer_attach(&tracer, &board->actors[number]);

	const bool interrupted = run_to_change(&tracer, lane, board->actors[number].pid, changes);

	if (trial->blow)
		run_towards_change(&tracer);
	board->still = false;
	cast_ask(&board->actors[number - SURVIVORS].peek);
	usleep(SETTLE_US);
	if (trial->blow)
		strike_and_continue(&tracer, lane, trial->blow);
	cast_kill(number, trial->blow ? 0 : tracer.thread);
	tracer_free(&tracer);
	/* Before the flush, which might mend what the others need. */
	cast_await_survivors();
	cast_bury(number);
	return interrupted;
}

void scene_steps(uint32_t stride)
{
	const char *only = getenv("SOAK_TRIAL"); /* to repeat one that has failed */

	for (const struct trial *trial = trials; trial < trials + sizeof(trials) / sizeof(*trial);
	     trial++) {
		uint32_t halts = 0;

		if (only && strcmp(only, trial->name) != 0)
			continue;
		printf("%s:", trial->name);
		for (uint32_t changes = 1 + draw(stride); interrupt(trial, changes);
		     changes += stride)
			halts++;
		printf(" %u halts\n", halts);
	}
}
