#include "preload/slow_calls.h"

#include "datapath/chaos.h"
#include "preload/attachment.h"
#include "preload/library.h"
#include "preload/timed.h"

#include <errno.h>

/* How many of the dice's delays a call takes. A race is lost only if the call outlasts all that its
 * rival has to wait for, such as a request, its placement and its completion. */
struct slowness {
	uint8_t delays;
	bool varies;	/* so that two programs that make this call do not keep in step */
	bool is_seldom; /* and never at first, since it would hide a buffer that is used too soon */
};

static const struct slowness entering[VERB_COUNT] = {
	[VERB_modify_qp] = { .delays = 2, .varies = true },
	[VERB_req_notify_cq] = { .delays = 6 },
	[VERB_post_recv] = { .delays = 8 },
	[VERB_post_srq_recv] = { .delays = 8 },
	[VERB_disconnect] = { .delays = 1 },
};

/* Nothing slows a server on its way to rdma_listen, since perftest and qperf race their clients. */
static const struct slowness returning[VERB_COUNT] = {
	[VERB_reg_mr] = { .delays = 1, .varies = true },
	[VERB_dereg_mr] = { .delays = 1, .varies = true },
	[VERB_create_ah] = { .delays = 1, .varies = true },
	[VERB_create_cq] = { .delays = 1, .varies = true },
	[VERB_create_qp] = { .delays = 1, .varies = true },
	[VERB_destroy_qp] = { .delays = 1, .varies = true },
	[VERB_post_send] = { .delays = 6, .is_seldom = true },
	[VERB_connect] = { .delays = 4 },
	[VERB_accept] = { .delays = 12 },
	[VERB_disconnect] = { .delays = 3 },
};

void delay_call(uint64_t delay_ns)
{
	const struct timed_calls *timed = timed_calls();

	if (!timed) {
		sleep_until(clock_now_ns() + delay_ns);
		return;
	}

	const uint64_t end_ps = timed->now_ps() + delay_ns * PS_PER_NS;

	while (!(timed->park(end_ps, 0) & WAKE_DEADLINE))
		continue;
}

static void linger(const struct slowness *slowness, enum verb verb, struct dice *dice)
{
	if (!slowness->delays || !settings_get()->chaos || attach())
		return;

	const struct view *view = &attachment.view;

	__atomic_store_n(&dice->salt,
			 dice_make(view->root->exports[export_index(view->self)].chaos_salt,
				   DICE_CALLS, verb)
				 .salt,
			 __ATOMIC_RELAXED);

	const struct roll roll = dice_roll(dice);

	if (!roll.is_long || (slowness->is_seldom && (roll.is_among_first || roll.eighth >= 2)))
		return;

	const int saved_errno = errno;

	delay_call(slowness->delays * roll.delay_ns * (slowness->varies ? roll.eighth : 8) / 8);
	errno = saved_errno;
}

void slow_call_enter(enum verb verb)
{
	static struct dice dice[VERB_COUNT];

	linger(&entering[verb], verb, &dice[verb]);
}

void slow_call_return(enum verb verb)
{
	static struct dice dice[VERB_COUNT];

	linger(&returning[verb], verb, &dice[verb]);
}
