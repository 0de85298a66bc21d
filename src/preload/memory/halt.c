/* Keeps threads that wait for events from going on, so that pages can move as if there were none.
 *
 * This needs no privilege, and suits the helper threads of UCX and MPI. No wait is interrupted: a
 * thread stops only after its call has returned, or before a signal's handler. */
#include "preload/library.h"
#include "preload/memory/internal.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>

#define WAITS 251
#define SIGNALS 64
/* libc's frames below a wait take less than this, and a signal's frame takes more. */
#define WAIT_FRAMES_BYTES 768
#define HANDLER_FRAMES_BYTES (UINT64_C(64) << 10)
#define HALT_TRIES 50
#define HALT_PAUSE_NS 100000
/* After a thread has outlasted the tries, so many moves do not wait for one. */
#define HASTY_HALTS 64

/* It lies on the stack of a thread that will pass the gate before it goes on. */
struct wait {
	const struct wait *self; /* which a cancelled wait soon loses */
	struct span results;
	uint64_t thread, error;
};

/* Of two waits that want one place, the earlier is not found, and so no page moves. */
static const struct wait *_Atomic waits[WAITS];
/* The thread that has closed the gate, or 0. */
static _Atomic uint32_t halter;

static void pass_gate(void)
{
	for (uint32_t thread; (thread = halter);) {
		if (thread == sys_trap(SYS_gettid, 0, 0, 0, 0, 0, 0))
			return;
		sys_trap(SYS_futex, (long)&halter, FUTEX_WAIT_PRIVATE, thread, 0, 0, 0);
	}
}

static const struct wait *_Atomic *begin_wait(struct wait *wait, void *results, uint64_t bytes)
{
	const struct wait *_Atomic *place = &waits[(uintptr_t)wait / sizeof(*wait) % WAITS];

	*wait = (struct wait){ wait,
			       { (uintptr_t)results, (uintptr_t)results + bytes },
			       (uintptr_t)pthread_self(),
			       (uintptr_t)&errno };
	atomic_store_explicit(place, wait, memory_order_release);
	return place;
}

static void end_wait(const struct wait *wait, const struct wait *_Atomic *place)
{
	pass_gate();
	atomic_compare_exchange_strong(place, &wait, NULL);
}

/* A call that does not sleep pays nothing. */
#define GATED(timeout, results, count, call)                                                       \
	({                                                                                         \
		struct wait wait;                                                                  \
		const struct wait *_Atomic *place =                                                \
			(timeout) ? begin_wait(&wait, results,                                     \
					       (uint64_t)(count) * sizeof(*(results)))             \
				  : NULL;                                                          \
		const int ready = (call);                                                          \
		if (place)                                                                         \
			end_wait(&wait, place);                                                    \
		ready;                                                                             \
	})

/* A sanitizer would put the wait on a stack of its own. */
#define GATE INTERPOSE __attribute__((no_sanitize("address")))

GATE int epoll_wait(int fd, struct epoll_event *events, int count, int timeout)
{
	return GATED(timeout, events, count, NEXT(epoll_wait)(fd, events, count, timeout));
}

GATE int epoll_pwait(int fd, struct epoll_event *events, int count, int timeout,
		     const sigset_t *mask)
{
	return GATED(timeout, events, count, NEXT(epoll_pwait)(fd, events, count, timeout, mask));
}

GATE int poll(struct pollfd *fds, nfds_t count, int timeout)
{
	return GATED(timeout, fds, count, NEXT(poll)(fds, count, timeout));
}

typedef void handler(int number, siginfo_t *info, void *context);

/* The kernel's form, since libc keeps some signals to itself. */
struct action {
	handler *handler;
	uint64_t flags, restorer, mask;
};

static handler *_Atomic handlers[SIGNALS + 1];
static uint64_t gated_signals;

static void handle_after_gate(int number, siginfo_t *info, void *context)
{
	pass_gate();
	handlers[number](number, info, context);
}

static bool swap_action(int number, const struct action *action, struct action *former)
{
	return !sys_direct(SYS_rt_sigaction, number, action, former, sizeof(former->mask));
}

static void gate_handlers(void)
{
	for (int number = 1; number <= SIGNALS; number++) {
		struct action action = { 0 };

		if (!swap_action(number, NULL, &action) ||
		    (uintptr_t)action.handler <= (uintptr_t)SIG_IGN ||
		    action.handler == handle_after_gate)
			continue;
		handlers[number] = action.handler;
		action.handler = handle_after_gate;
		swap_action(number, &action, NULL);
		gated_signals |= SIGNAL_BIT(number);
	}
}

/* SA_RESETHAND may have taken ours away meanwhile. */
static void restore_handlers(void)
{
	for (; gated_signals; gated_signals &= gated_signals - 1) {
		const int number = __builtin_ctzll(gated_signals) + 1;
		struct action action = { 0 };

		if (!swap_action(number, NULL, &action) || action.handler != handle_after_gate)
			continue;
		action.handler = handlers[number];
		swap_action(number, &action, NULL);
	}
}

struct census {
	struct span pages;
	uint32_t halted;
	bool met_running;
};

static bool uses(const struct wait *wait, struct span pages)
{
	const uint64_t frame = (uintptr_t)wait;

	return span_overlaps(pages, wait->results) ||
	       span_overlaps(pages, (struct span){ frame - HANDLER_FRAMES_BYTES,
						   frame + WAIT_FRAMES_BYTES }) ||
	       holds_thread_state(pages, wait->thread, wait->error);
}

/* A wait that was left by a cancellation or a jump may still be listed. */
static bool is_before_gate(const struct task *task)
{
	if (task->state != TASK_IN_CALL)
		return false;
	switch (task->call) {
#ifdef SYS_poll
	case SYS_poll:
	case SYS_epoll_wait:
#endif
	case SYS_ppoll:
	case SYS_epoll_pwait:
	case SYS_restart_syscall:
		return true;
	default:
		return task->call == SYS_futex && task->arguments[0] == (uintptr_t)&halter;
	}
}

static bool may_go_on(const struct task *task, void *context)
{
	struct census *census = context;

	census->met_running = task->state == TASK_RUNNING;
	for (size_t i = 0; is_before_gate(task) && i < WAITS; i++) {
		const struct wait *wait = waits[i];

		if ((uintptr_t)wait - task->stack < WAIT_FRAMES_BYTES && wait->self == wait) {
			census->halted++;
			return uses(wait, census->pages);
		}
	}
	return true;
}

/* The count finds a thread that was made while we read the list. */
static bool all_are_halted(struct census *census)
{
	census->halted = 0;
	return !any_other_task(may_go_on, census) && process_has_only_threads(census->halted + 1);
}

void threads_resume(void)
{
	restore_handlers();
	halter = 0;
	sys_direct(SYS_futex, &halter, FUTEX_WAKE_PRIVATE, INT_MAX);
}

/* The first look keeps a running thread from seeing our handlers. The second finds one that has
 * entered its own before. */
static bool try_halt(struct census *census)
{
	if (all_are_halted(census)) {
		gate_handlers();
		if (all_are_halted(census))
			return true;
	}
	restore_handlers();
	return false;
}

bool threads_halt(struct span pages)
{
	static uint32_t hasty;
	struct census census = { .pages = pages };

	/* The gate stays closed between tries, so that a thread that is at work runs into it. */
	halter = (uint32_t)sys_direct(SYS_gettid, 0);
	for (int tries = 1; !try_halt(&census); tries++) {
		if (!census.met_running || hasty || tries == HALT_TRIES) {
			if (census.met_running)
				hasty = (hasty ?: HASTY_HALTS) - 1;
			threads_resume();
			return false;
		}
		sys_direct(SYS_nanosleep, &(struct timespec){ .tv_nsec = HALT_PAUSE_NS }, NULL);
	}
	return true;
}
