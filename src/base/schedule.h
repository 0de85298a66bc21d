/* base/schedule.h: the file that a timed fabric's service shares with all its programs. It holds
 * the clock, and a slot in which each thread says what it waits for. */
#pragma once

#include "base/clock.h"
#include "base/delivery.h"

#include <signal.h>
#include <stdatomic.h>

#define SCHEDULE_FILE "schedule" /* in the fabric's directory */
#define SCHEDULE_SLOTS 16384
#define SCHEDULE_TIMERS 4096
/* A moment at which threads make system calls costs a census. Those that need no exact time meet at
 * multiples of this, which is about 8 us, and so share one. */
#define SCHEDULE_GRID_PS (UINT64_C(1) << 23)
#define SCHEDULE_CLOCKS (CLOCK_TAI + 1)
/* The service sends this to a blocked thread at its deadline. Programs count their own signals
 * from either end of the real-time range, so this one keeps away from both. */
#define SCHEDULE_SIGNAL 55
/* A thread sends this to the service when the clock may be free to move. */
#define SCHEDULE_BELL SIGUSR1

/* A flag beside the bits of enum wake: the clock must not outrun real time during this wait. */
#define WAIT_OUTSIDE 0x100U
/* A sleep that only may be part of a wait for something outside keeps real time this long. */
#define OUTSIDE_PATIENCE_NS (5 * NS_PER_S)

enum slot_state {
	SLOT_UNUSED,
	SLOT_RUNNING,
	SLOT_PARKED,  /* on the futex `state` */
	SLOT_BLOCKED, /* in a system call that it has announced */
	SLOT_DORMANT, /* the service has found it asleep in any other */
	SLOT_LEFT,    /* its task has no use for it, and the service will free it */
};

/* How the service wants to hear that the clock may be free to move. */
enum bell {
	BELL_NONE,
	BELL_SIGNAL,
	BELL_FUTEX, /* it watches no descriptor meanwhile, since only calm threads run */
};

#define POLLS_ON_ANY_NODE UINT32_MAX

#define SCHEDULE_WATCHED_WORDS 256

struct watched_word {
	uint64_t address;
	uint64_t value;
};

/* What a thread that spins on memory waits for. */
struct spin_wait {
	/* The thread must run before the clock passes this. Unlike a deadline, it moves no clock.
	 */
	uint64_t limit_ps;
	uint64_t words;	     /* the address of its array of `struct watched_word` */
	uint16_t word_count; /* 0 if they are unknown, so that any store may matter */
	uint16_t skips;	     /* the chances of such a store that it sleeps through */
};

struct slot {
	_Alignas(CACHE_LINE) _Atomic uint32_t state;
	_Atomic int32_t tid; /* 0 while the slot is free */
	int32_t pid;
	_Atomic uint32_t awaits;   /* bits of enum wake, and WAIT_OUTSIDE */
	_Atomic uint32_t arrived;  /* bits of enum wake that no wait has reported yet */
	_Atomic bool is_awaited;   /* it counts in the schedule's `awaited` */
	_Atomic bool is_calm;	   /* its last turns were short, and had no system call */
	_Atomic uint32_t polls_on; /* its node's index plus 1, once it has polled in vain; or 0 */
	_Atomic uint64_t deadline_ps;
	_Atomic uint64_t own_ps;  /* the thread's time, if that is later than the fabric's */
	_Atomic uint64_t busy_ps; /* its simulated processor time */
	/* The deadline of its wait in the kernel, which goes on after a handler has run. */
	_Atomic uint64_t standing_ps;
	/* The descriptors on which it has found nothing since its last wait. */
	uint8_t probe_count;
	int32_t probed[4];
	struct spin_wait spin;
};

enum timer_kind {
	TIMER_ALARM, /* of alarm and setitimer */
	TIMER_POSIX,
	TIMER_DESCRIPTOR,
};

/* The deadline of a timer that is armed for more than the clock can count. */
#define TIMER_FARTHEST_PS (TIME_NEVER - 1)

/* A program's timer. Its process writes it, and whoever fires it moves the deadline on. */
struct schedule_timer {
	_Atomic int32_t pid;  /* 0 while it is free, and -1 while it is being filled */
	_Atomic int32_t heir; /* a child that has inherited the descriptor, or 0 */
	enum timer_kind kind;
	uint64_t id;
	clockid_t clock;
	bool has_fired;		      /* since it was armed */
	_Atomic uint64_t deadline_ps; /* TIME_NEVER while it is disarmed */
	uint64_t interval_ps;
	uint64_t overruns;
	struct timer_target {
		int32_t signal, tid; /* each 0 for none */
		union sigval value;
		void (*callback)(union sigval value);
		size_t stack_bytes;
		int32_t fd;
	} target;
};

struct schedule_file {
	_Atomic uint64_t now_ps;
	uint64_t origin_ns[SCHEDULE_CLOCKS]; /* what each of the host's clocks read at 0 ps */
	uint32_t counter_khz;		     /* the rate of the time stamp counter */
	bool charges_computation; /* threads' real processor time counts as simulated time */
	int32_t service_pid;
	_Atomic int32_t processor; /* the one that the service keeps to at present */
	uint64_t pid_namespace;	   /* the inode of the service's */
	/* Unless 0, the host's time at which the fabric ended. The clock then follows the host's.
	 */
	_Atomic uint64_t ended_ns;
	_Atomic uint32_t slot_count; /* no later slot has been used */
	/* A wait that begins before this time may come between two attempts to connect. */
	_Atomic uint64_t retries_until_ps;
	_Atomic int32_t refused_pid;
	_Atomic bool has_socket_timeouts; /* some program has set one */

	_Alignas(CACHE_LINE) _Atomic int32_t awaited; /* threads that the service has woken */
	_Atomic bool is_stirred;      /* a thread may run that the service does not know of */
	_Atomic uint32_t bell;	      /* enum bell */
	_Atomic bool has_new_spinner; /* a thread has entered a spin loop since all last slept */

	struct slot slots[SCHEDULE_SLOTS];

	_Atomic uint32_t timer_count; /* no later timer has been used */
	_Atomic uint32_t timer_ids;   /* counts the timers that are descriptors */
	struct schedule_timer timers[SCHEDULE_TIMERS];
};

/* A program may have written anything there. */
static inline uint32_t schedule_slot_count(const struct schedule_file *schedule)
{
	const uint32_t count = schedule->slot_count;

	return MIN(count, SCHEDULE_SLOTS);
}

#define schedule_for_each_timer(timer, schedule)                                                   \
	for (struct schedule_timer * (timer) = (schedule)->timers;                                 \
	     (timer) < (schedule)->timers + MIN((schedule)->timer_count, SCHEDULE_TIMERS);         \
	     (timer)++)

/* Whether the service fires it, and not a thread of its process. */
static inline bool schedule_timer_signals(const struct schedule_timer *timer)
{
	return timer->kind != TIMER_DESCRIPTOR && !timer->target.callback;
}

/* A process has ended, or has closed the timer. Its heir goes on with it, or it is free. */
void schedule_timer_leave(struct schedule_timer *timer, int32_t pid);
/* Returns how often it has expired by then, and moves its deadline past that time. */
uint64_t schedule_timer_expire(struct schedule_timer *timer, uint64_t now_ps);

/* Both return NULL and set errno on failure. Safe inside a program. */
struct schedule_file *schedule_map(const char *directory, bool creates);
struct slot *schedule_claim(struct schedule_file *schedule, int32_t pid, int32_t tid,
			    enum slot_state state);

/* Takes a thread out of `awaited`, if it is in. Returns whether that is now empty. */
bool schedule_excuse(struct schedule_file *schedule, struct slot *slot);
/* Ends a thread's wait, if it is parked or blocked. `arrived` should say why. */
void schedule_wake(struct slot *slot);
/* Ends every wait, signals each process whose timer is armed, and leaves the programs to the host's
 * time. */
void schedule_end(struct schedule_file *schedule);
/* Whether any of these words of a task has another value by now, or cannot be read. */
bool watched_words_differ(int32_t tid, const struct watched_word *words, uint32_t count);
