/* Gives each system call that has a time-out the fabric's clock. libc's functions for those calls
 * come here, as do calls by number. */
#include "timed/signals.h"
#include "timed/waits/wait.h"

#include <poll.h>
#include <pthread.h>
#include <sys/select.h>

#define COMMAND_LOCK_PI2 13 /* of futex, from Linux 5.14 on */

struct call {
	long number;
	long arguments[6];
};

static long make(const struct call *call)
{
	const long *given = call->arguments;

	return sys_trap(call->number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

static struct timespec *time_in(const struct call *call, int at)
{
	return (struct timespec *)call->arguments[at];
}

static bool is_empty_delay(const struct timespec *delay)
{
	return delay && !delay->tv_sec && !delay->tv_nsec;
}

/* NULL for a wait without end. */
static struct timespec *delay_of_ms(int delay_ms, struct timespec *delay)
{
	*delay = timespec_from_ns((uint64_t)MAX(delay_ms, 0) * NS_PER_MS);
	return delay_ms < 0 ? NULL : delay;
}

/* The limit becomes the argument at `at`. Returns `timed_out` at the deadline. */
static long make_until(struct call call, int at, struct wait_terms terms, long timed_out)
{
	struct wait wait = wait_begin(terms.deadline_ps, terms.is_absolute);
	long result;

	call.arguments[at] = terms.deadline_ps == TIME_NEVER ? 0 : (long)wait.limit;
	do
		result = make(&call);
	while (result == -EINTR && wait_goes_on(&wait));
	if (wait_end(&wait, result == -EINTR || result == timed_out) && result == -EINTR)
		return timed_out;
	return result;
}

/* The kernel judges a bad time. */
static bool is_bad(const struct timespec *time)
{
	return time && !timespec_is_valid(time);
}

static long make_within(const struct call *call, int at, long timed_out)
{
	const struct timespec *delay = time_in(call, at);

	if (is_bad(delay))
		return make(call);
	return make_until(*call, at, (struct wait_terms){ .deadline_ps = deadline_after(delay) },
			  timed_out);
}

static long make_before(const struct call *call, int at, clockid_t clock)
{
	const struct timespec *time = time_in(call, at);

	if (is_bad(time))
		return make(call);
	return make_until(*call, at,
			  (struct wait_terms){ deadline_at(clock, time), .is_absolute = true },
			  -ETIMEDOUT);
}

static long sleep_for(const struct call *call, const struct timespec *delay, struct timespec *left)
{
	if (!delay || is_bad(delay))
		return make(call);

	const uint64_t deadline_ps = deadline_after(delay);

	if (wait_sleep(deadline_ps))
		return 0;
	if (left) {
		*left = *delay;
		time_left(deadline_ps, left);
	}
	return -EINTR;
}

static long serve_nanosleep(struct call *call)
{
	return sleep_for(call, time_in(call, 0), time_in(call, 1));
}

static long serve_clock_nanosleep(struct call *call)
{
	const clockid_t clock = (clockid_t)call->arguments[0];
	const struct timespec *time = time_in(call, 2);

	if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME &&
	    clock != CLOCK_TAI)
		return make(call);
	if (!(call->arguments[1] & TIMER_ABSTIME) || !time || is_bad(time))
		return sleep_for(call, time, time_in(call, 3));
	return wait_sleep(deadline_at(clock, time)) ? 0 : -EINTR;
}

static long serve_futex(struct call *call)
{
	const int operation = (int)call->arguments[1];

	if (!time_in(call, 3))
		return make(call);
	switch (operation & FUTEX_CMD_MASK) {
	case FUTEX_WAIT:
		return make_within(call, 3, -ETIMEDOUT);
	case FUTEX_LOCK_PI:
		return make_before(call, 3, CLOCK_REALTIME);
	case FUTEX_WAIT_BITSET:
	case FUTEX_WAIT_REQUEUE_PI:
	case COMMAND_LOCK_PI2:
		call->arguments[1] |= FUTEX_CLOCK_REALTIME;
		return make_before(call, 3,
				   operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME
								    : CLOCK_MONOTONIC);
	default:
		return make(call);
	}
}

static long serve_queue(struct call *call)
{
	return make_before(call, 4, CLOCK_REALTIME);
}

static long serve_semtimedop(struct call *call)
{
	return make_within(call, 3, -EAGAIN);
}

static long without_ours(long set, sigset_t *copy)
{
	return (long)signals_unguarded((const sigset_t *)set, copy);
}

static long serve_rt_sigtimedwait(struct call *call)
{
	sigset_t set;
	struct call own = *call;

	own.arguments[0] = without_ours(own.arguments[0], &set);
	return make_within(&own, 2, -EAGAIN);
}

/* Waits for descriptors, and leaves the rest of the delay in its place as the kernel does. */
static long await_descriptors(const struct call *call, int at)
{
	struct timespec *delay = time_in(call, at);

	if (is_bad(delay))
		return make(call);

	const uint64_t deadline_ps = deadline_after(delay);
	const long result =
		make_until(*call, at, (struct wait_terms){ .deadline_ps = deadline_ps }, 0);

	if (delay)
		time_left(deadline_ps, delay);
	return result;
}

static long serve_ppoll(struct call *call)
{
	const struct pollfd *fds = (const struct pollfd *)call->arguments[0];
	const uint32_t count = (uint32_t)call->arguments[1];
	struct timespec *delay = time_in(call, 2);
	struct call own = *call;
	sigset_t mask;

	if (!count && delay && !call->arguments[3])
		return sleep_for(call, delay, delay);
	own.arguments[3] = without_ours(own.arguments[3], &mask);
	if (!is_empty_delay(delay))
		return await_descriptors(&own, 2);

	const long result = make(&own);

	for (uint32_t i = 0; result == 0 && i < count; i++)
		probe_note(fds[i].fd);
	probe_end(result != 0);
	return result;
}

static long serve_pselect6(struct call *call)
{
	const int count = (int)call->arguments[0];
	const long *given = (const long *)call->arguments[5];
	const uint64_t *readers = (const uint64_t *)call->arguments[1];
	struct timespec *delay = time_in(call, 4);
	sigset_t mask;
	const long own_mask[] = { given ? without_ours(given[0], &mask) : 0, given ? given[1] : 0 };
	struct call own = *call;

	if (!count && delay && !own_mask[0])
		return sleep_for(call, delay, delay);
	own.arguments[5] = (long)own_mask;
	if (is_empty_delay(delay)) {
		for (int fd = 0; readers && fd < MIN(count, FD_SETSIZE); fd++)
			if (readers[fd / 64] >> fd % 64 & 1)
				probe_note(fd);

		const long result = make(&own);

		probe_end(result != 0);
		return result;
	}

	const long result = await_descriptors(&own, 4);

	/* An interrupted call leaves the sets as they were, so one more empties them. */
	own.arguments[4] = (long)&(struct timespec){ 0 };
	return result ?: make(&own);
}

/* epoll's own limit is passed by value, so the wait is a poll of its descriptor. */
static long await_events(const struct call *call, const struct timespec *delay)
{
	const long *given = call->arguments;
	const struct call take = { SYS_epoll_pwait, { given[0], given[1], given[2] } };
	struct pollfd own = { (int)given[0], POLLIN, 0 };
	struct timespec left = delay ? *delay : (struct timespec){ 0 };
	struct call await = { SYS_ppoll,
			      { (long)&own, 1, delay ? (long)&left : 0, given[4], given[5] } };
	long result;

	while (!(result = make(&take)) && !is_empty_delay(delay) &&
	       (result = serve_ppoll(&await)) > 0)
		continue;
	if (!result && is_empty_delay(delay))
		probe_note(own.fd);
	if (result || is_empty_delay(delay))
		probe_end(result != 0);
	return result;
}

static long serve_epoll_pwait(struct call *call)
{
	return await_events(call, delay_of_ms((int)call->arguments[3], &(struct timespec){ 0 }));
}

static long serve_epoll_pwait2(struct call *call)
{
	return is_bad(time_in(call, 3)) ? -EINVAL : await_events(call, time_in(call, 3));
}

static long serve_select(struct call *old)
{
	const long *arguments = old->arguments;
	struct timeval *given = (struct timeval *)arguments[4];
	struct timespec delay = { 0 };
	struct call call = { SYS_pselect6,
			     { arguments[0], arguments[1], arguments[2], arguments[3],
			       given ? (long)&delay : 0 } };

	if (given && (given->tv_sec < 0 || given->tv_usec < 0))
		return -EINVAL;
	if (given)
		delay = (struct timespec){ MIN(given->tv_sec, INT32_MAX) +
						   given->tv_usec / US_PER_S,
					   given->tv_usec % US_PER_S * (long)NS_PER_US };

	const long result = serve_pselect6(&call);

	if (given)
		*given = result ? (struct timeval){ delay.tv_sec, delay.tv_nsec / (long)NS_PER_US }
				: (struct timeval){ 0 };
	return result;
}

static long serve_poll(struct call *old)
{
	const struct timespec *delay = delay_of_ms((int)old->arguments[2], &(struct timespec){ 0 });

	return serve_ppoll(
		&(struct call){ SYS_ppoll, { old->arguments[0], old->arguments[1], (long)delay } });
}

static long serve_epoll_wait(struct call *call)
{
	call->arguments[4] = 0;
	return serve_epoll_pwait(call);
}

static const struct {
	long number;
	long (*serve)(struct call *call);
} calls[] = {
	{ SYS_futex, serve_futex },
	{ SYS_nanosleep, serve_nanosleep },
	{ SYS_clock_nanosleep, serve_clock_nanosleep },
	{ CALL_POLL, serve_poll },
	{ SYS_ppoll, serve_ppoll },
	{ CALL_SELECT, serve_select },
	{ SYS_pselect6, serve_pselect6 },
	{ CALL_EPOLL_WAIT, serve_epoll_wait },
	{ SYS_epoll_pwait, serve_epoll_pwait },
	{ CALL_EPOLL_PWAIT2, serve_epoll_pwait2 },
	{ SYS_rt_sigtimedwait, serve_rt_sigtimedwait },
	{ SYS_semtimedop, serve_semtimedop },
	{ SYS_mq_timedreceive, serve_queue },
	{ SYS_mq_timedsend, serve_queue },
};

bool wait_by_number(long number, const long arguments[6], long *result)
{
	struct call call = { .number = number };

	memcpy(call.arguments, arguments, sizeof(call.arguments));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		if (calls[i].number == number) {
			*result = calls[i].serve(&call);
			return true;
		}
	}
	return false;
}

long wait_cancellably(long number, const long arguments[6])
{
	long result = -ENOSYS;
	int type;

	/* NOLINTNEXTLINE(cert-pos47-c): libc's own waits are cancelled in this way. */
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
	wait_by_number(number, arguments, &result);
	pthread_setcanceltype(type, NULL);
	return result;
}
