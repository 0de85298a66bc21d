/* timed/waits/wait.h: gives a wait in the kernel a deadline on the fabric's clock.
 * The kernel gets a limit that lies far ahead. At the deadline, a signal interrupts the call and
 * its handler zeroes the limit, so a call that libc or the kernel makes again ends too. */
#pragma once

#include "timed/timed.h"

struct wait {
	struct timespec *limit; /* for the kernel */
	struct wait_terms {
		uint64_t deadline_ps;
		bool is_absolute; /* the limit is a time on CLOCK_REALTIME, and not a delay */
		uintptr_t frame;  /* on the stack of the call that waits, or 0 for none */
	} terms, outer;		  /* the second is of a wait that a handler has interrupted */
	bool was_over;		  /* when it began */
};

static inline bool timespec_is_valid(const struct timespec *time)
{
	return time->tv_sec >= 0 && (uint64_t)time->tv_nsec < NS_PER_S;
}

/* Each gives TIME_NEVER for NULL, and for more than the clock can count. */
uint64_t deadline_after(const struct timespec *delay);
uint64_t deadline_at(clockid_t clock, const struct timespec *time);
/* Leaves `left` as it is for TIME_NEVER. */
void time_left(uint64_t deadline_ps, struct timespec *left);

struct wait wait_begin(uint64_t deadline_ps, bool is_absolute);
bool wait_is_over(const struct wait *wait);
/* After EINTR: whether the signal was ours, and has come before the deadline. */
bool wait_goes_on(const struct wait *wait);
/* Returns whether the deadline has come. Keeps errno. */
bool wait_end(const struct wait *wait, bool has_failed);

/* Returns false if a handler has cut it short. */
bool wait_sleep(uint64_t deadline_ps);

/* Not every architecture, and not every kernel's header, has these calls. */
#ifdef SYS_poll
#define CALL_POLL SYS_poll
#define CALL_SELECT SYS_select
#define CALL_EPOLL_WAIT SYS_epoll_wait
#else
#define CALL_POLL (-1)
#define CALL_SELECT (-2)
#define CALL_EPOLL_WAIT (-3)
#endif
#define CALL_EPOLL_PWAIT2 441

/* Makes a system call that may have a time-out, and gives what sys_trap would. False for others. */
bool wait_by_number(long number, const long arguments[6], long *result);
/* The same as a cancellation point. */
long wait_cancellably(long number, const long arguments[6]);

/* What a thread has tried without waiting. A short sleep after that is part of a wait for it. */

/* A call has found nothing on `fd`. */
void probe_note(int fd);
/* Ends a call that has not waited. A thread that keeps finding nothing gives way. Keeps errno. */
void probe_end(bool has_found);
/* Nobody has listened where the thread tried to connect, or at last somebody has. */
void probe_note_connection(bool is_refused);
/* Returns the flags for a wait that begins now. */
uint32_t probes_begin_wait(uint64_t deadline_ps);
void probes_end_wait(void);
