#include "timed/waits/wait.h"

#include "timed/signals.h"
#include "timed/timers/timer.h"

#include <setjmp.h>

/* This is far as a delay and as a date, and the kernel can still count it. */
#define FAR_S (INT64_C(1) << 33)

/* These are not on the stack, since a handler may leave a wait by longjmp. */
static PER_THREAD struct timespec limit;
static PER_THREAD struct wait_terms current = { .deadline_ps = TIME_NEVER }, outermost;

static uint64_t saturated_ns(const struct timespec *time)
{
	return time->tv_sec < 0 ? 0 : time->tv_sec >= FAR_S ? TIME_NEVER : timespec_to_ns(*time);
}

uint64_t deadline_after(const struct timespec *delay)
{
	return delay ? timed_after_ns(saturated_ns(delay)) : TIME_NEVER;
}

uint64_t deadline_at(clockid_t clock, const struct timespec *time)
{
	const uint64_t origin_ns = timed_schedule()->origin_ns[clock];
	const uint64_t age_ns = time ? MAX(saturated_ns(time), origin_ns) - origin_ns : TIME_NEVER;

	return age_ns < TIME_NEVER / PS_PER_NS ? age_ns * PS_PER_NS : TIME_NEVER;
}

static uint64_t ns_until(uint64_t deadline_ps)
{
	const uint64_t now_ps = timed_now_ps();

	return deadline_ps > now_ps ? (deadline_ps - now_ps - 1) / PS_PER_NS + 1 : 0;
}

void time_left(uint64_t deadline_ps, struct timespec *left)
{
	if (deadline_ps != TIME_NEVER)
		*left = timespec_from_ns(ns_until(deadline_ps));
}

/* Returns whether the service is to end the wait. Once the fabric has ended, the kernel does. */
static bool set_limit(void)
{
	const uint64_t left_ns = ns_until(current.deadline_ps);
	struct timespec now = { 0 };

	if (left_ns && (!timed_schedule()->ended_ns || current.deadline_ps == TIME_NEVER)) {
		limit = (struct timespec){ .tv_sec = FAR_S };
		timed_self()->standing_ps = current.deadline_ps;
		return true;
	}
	if (left_ns && current.is_absolute)
		sys_trap(SYS_clock_gettime, CLOCK_REALTIME, (long)&now, 0, 0, 0, 0);
	limit = timespec_from_ns(timespec_to_ns(now) + left_ns);
	timed_self()->standing_ps = TIME_NEVER;
	return false;
}

/* The program may use the signal too. At the fabric's end, any of its processes sends it. */
static bool interrupt(const siginfo_t *info, ucontext_t *context UNUSED)
{
	const struct schedule_file *schedule = timed_schedule();

	if (info->si_code != SI_TKILL || (info->si_pid == getpid() && !schedule->ended_ns))
		return false;
	if (schedule->ended_ns)
		timers_leave_to_kernel();
	set_limit();
	return true;
}

__attribute__((constructor)) static void catch_deadlines(void)
{
	if (timed_schedule())
		signal_guard(SCHEDULE_SIGNAL, interrupt, 0);
}

struct wait wait_begin(uint64_t deadline_ps, bool is_absolute)
{
	const struct wait wait = { &limit,
				   { deadline_ps, is_absolute,
				     (uintptr_t)__builtin_frame_address(0) },
				   current,
				   !ns_until(deadline_ps) };

	signals_take_interruption();
	if (!current.frame)
		outermost = wait.terms;
	current = wait.terms;
	if (set_limit())
		timed_enter(deadline_ps, probes_begin_wait(deadline_ps));
	return wait;
}

bool wait_is_over(const struct wait *wait)
{
	return !ns_until(wait->terms.deadline_ps);
}

bool wait_goes_on(const struct wait *wait)
{
	return signals_take_interruption() && !wait_is_over(wait);
}

bool wait_end(const struct wait *wait, bool has_failed)
{
	signals_take_interruption();
	current = wait->outer;
	set_limit();
	if (wait->was_over)
		probe_end(!has_failed);
	else
		probes_end_wait();
	return wait_is_over(wait);
}

/* libc keeps it rotated, and mixed with a secret of the process. */
static uintptr_t stack_of_jump(const struct __jmp_buf_tag *target UNUSED)
{
#if defined(__x86_64__)
	const uintptr_t kept = (uintptr_t)target->__jmpbuf[6];
	uintptr_t secret;

	__asm__("mov %%fs:0x30, %0" : "=r"(secret));
	return (kept >> 17 | kept << 47) ^ secret;
#else
	return 0;
#endif
}

/* The deadline of a wait that a handler jumps out of would interrupt some later call. Distances
 * wrap around, since the handler's stack may lie above the wait's. */
static void leave_waits(const struct __jmp_buf_tag *target)
{
	const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
	const uintptr_t distance = stack_of_jump(target) - here;

	if (!current.frame || distance < current.frame - here)
		return;
	current = distance < outermost.frame - here
			  ? outermost
			  : (struct wait_terms){ .deadline_ps = TIME_NEVER };
	set_limit();
}

#define DEFINE_JUMP(name)                                                                          \
	INTERPOSE _Noreturn void name(struct __jmp_buf_tag target[1], int value)                   \
	{                                                                                          \
		leave_waits(target);                                                               \
		NEXT(name)(target, value);                                                         \
		__builtin_unreachable();                                                           \
	}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
DEFINE_JUMP(longjmp)
DEFINE_JUMP(_longjmp)
DEFINE_JUMP(siglongjmp)
DEFINE_JUMP(__longjmp_chk)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

bool wait_sleep(uint64_t deadline_ps)
{
	struct wait wait = { .terms.deadline_ps = deadline_ps };

	/* A loop of empty sleeps must let the clock move, and ever further. */
	if (wait_is_over(&wait)) {
		probe_end(false);
		wait.terms.deadline_ps = timed_now_ps();
	}

	const uint32_t flags = probes_begin_wait(deadline_ps);
	uint32_t reasons;

	signals_take_interruption();
	do
		reasons = timed_park(wait.terms.deadline_ps, flags);
	while (!(reasons & WAKE_DEADLINE) && wait_goes_on(&wait));
	probes_end_wait();
	return reasons & WAKE_DEADLINE;
}
