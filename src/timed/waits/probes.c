/* Follows the calls that a thread makes without waiting. A loop of them gives way, and a loop of
 * them and of short sleeps shows the service what it waits for. */
#include "timed/waits/wait.h"

#define PROBE_COST_PS (200 * PS_PER_NS)
/* Failures belong to one streak while they follow each other this closely. */
#define STREAK_GAP_PS PS_PER_US
#define STREAK_PATIENCE_PS (4 * PS_PER_US)
/* A thread that gives way is late by at most this fraction of its streak. */
#define STREAK_DIVISOR 32
#define LONGEST_PAUSE_PS (10 * PS_PER_MS)
/* A wait that begins this soon after a refusal may be for the next attempt. */
#define REFUSAL_SPAN_PS (10 * PS_PER_MS)

static PER_THREAD uint64_t streak_began_ps, last_failure_ps;
static PER_THREAD uint64_t own_retries_until_ps;

void probe_note(int fd)
{
	struct slot *slot = timed_self();

	for (uint8_t i = 0; i < slot->probe_count; i++)
		if (slot->probed[i] == fd)
			return;
	if (fd >= 0 && slot->probe_count < ARRAY_SIZE(slot->probed))
		slot->probed[slot->probe_count++] = fd;
}

static void pause_streak(uint64_t until_ps)
{
	struct slot *slot = timed_self();
	const uint32_t awaits = WAKE_COMPLETION | WAKE_BYTES;
	const uint32_t earlier = atomic_fetch_and(&slot->arrived, ~awaits) & awaits;
	const uint32_t arrived =
		timed_park(until_ps, awaits | probes_begin_wait(until_ps)) & awaits;

	/* The same loop may poll a CQ, whose next park must still hear of the delivery. */
	slot->arrived |= earlier | arrived;
	/* Pauses are short again, but go on, since what the loop waits for may be close behind. */
	if (arrived)
		streak_began_ps = timed_now_ps() - STREAK_PATIENCE_PS;
}

static void probe_failed(void)
{
	const uint64_t now_ps = timed_now_ps();

	if (!last_failure_ps || now_ps - last_failure_ps > STREAK_GAP_PS)
		streak_began_ps = now_ps;

	const uint64_t streak_ps = now_ps - streak_began_ps;

	timed_charge(PROBE_COST_PS);
	if (streak_ps >= STREAK_PATIENCE_PS)
		pause_streak(now_ps + PROBE_COST_PS +
			     MIN(streak_ps / STREAK_DIVISOR, LONGEST_PAUSE_PS));
	last_failure_ps = timed_now_ps();
}

void probe_end(bool has_found)
{
	if (has_found)
		last_failure_ps = 0;
	else
		probe_failed();
}

void probe_note_connection(bool is_refused)
{
	struct schedule_file *schedule = timed_schedule();

	own_retries_until_ps = is_refused ? timed_now_ps() + REFUSAL_SPAN_PS : 0;
	if (is_refused) {
		schedule->refused_pid = timed_self()->pid;
		schedule->retries_until_ps = own_retries_until_ps;
		probe_failed();
	} else if (schedule->refused_pid == timed_self()->pid) {
		schedule->retries_until_ps = 0;
	}
}

uint32_t probes_begin_wait(uint64_t deadline_ps)
{
	const uint64_t now_ps = timed_now_ps();

	if (deadline_ps > now_ps + OUTSIDE_PATIENCE_NS * PS_PER_NS) {
		probes_end_wait();
		return 0;
	}

	const struct slot *slot = timed_self();
	/* A shell tries by one child and sleeps by the next. */
	const bool follows_another =
		slot->tid == slot->pid && now_ps < timed_schedule()->retries_until_ps;

	return follows_another || now_ps < own_retries_until_ps ? WAIT_OUTSIDE : 0;
}

void probes_end_wait(void)
{
	timed_self()->probe_count = 0;
}
