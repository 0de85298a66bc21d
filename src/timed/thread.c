/* Keeps the calling thread's slot in the schedule. */
#include "timed/timed.h"

#include "base/error.h"
#include "timed/processor_time.h"
#include "timed/witness.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE_BYTES 4096
/* A parked thread looks this often whether the service has died together with its guardian. */
#define SERVICE_CHECK_S 10
#define FAR_CALL_PS (UINT64_C(1) << 30)

static struct schedule_file *_Atomic schedule;
static _Atomic bool is_untimed;
/* This lies in a page that any kind of fork wipes, so a child never uses its parent's slot. */
static int32_t *_Atomic own_pid;
static PER_THREAD struct slot *self;
static PER_THREAD int32_t pid_of_self;

static bool shares_pids_with(const struct schedule_file *file)
{
	struct stat status = { 0 };

	return sys_direct(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &status, 0) ||
	       status.st_ino == file->pid_namespace;
}

/* Threads that race here may each map the file, and one mapping is used. */
static RARE struct schedule_file *find_schedule(void)
{
	const int saved_errno = errno;
	const struct settings *settings = settings_get();
	struct schedule_file *file = settings ? schedule_map(settings->fabric_dir, false) : NULL;
	int32_t *page = file && shares_pids_with(file)
				? sys_mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE,
					   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
				: MAP_FAILED;

	if (page != MAP_FAILED) {
		sys_madvise(page, PAGE_BYTES, MADV_WIPEONFORK);
		atomic_compare_exchange_strong(&own_pid, &(int32_t *){ NULL }, page);
		atomic_compare_exchange_strong(&schedule, &(struct schedule_file *){ NULL }, file);
	} else if (environ) {
		is_untimed = true;
		if (file)
			log_warning("this program keeps the host's time, since it is in another "
				    "PID namespace; start the timed fabric in the same one");
	}
	errno = saved_errno;
	return schedule;
}

struct schedule_file *timed_schedule(void)
{
	struct schedule_file *known = schedule;

	return likely(known) || is_untimed ? known : find_schedule();
}

static void ring_bell(void)
{
	const uint32_t bell =
		schedule->bell ? atomic_exchange(&schedule->bell, BELL_NONE) : BELL_NONE;

	if (bell == BELL_FUTEX)
		unseen_trap(SYS_futex, (long)&schedule->bell, FUTEX_WAKE, 1, 0, 0, 0);
	else if (bell == BELL_SIGNAL && !schedule->ended_ns)
		unseen_trap(SYS_kill, schedule->service_pid, SCHEDULE_BELL, 0, 0, 0, 0);
}

void timed_end_calm(void)
{
	if (!timed_peek() || !self->is_calm)
		return;
	self->is_calm = false;
	if (schedule->bell == BELL_FUTEX)
		ring_bell();
}

static void stir(void)
{
	schedule->is_stirred = true;
}

static RARE void take_slot(void)
{
	const int saved_errno = errno;
	const uint64_t mask = signals_defer();
	const int32_t tid = (int32_t)sys_direct(SYS_gettid, 0);

	witness_forget();
	pid_of_self = *own_pid = (int32_t)sys_direct(SYS_getpid, 0);
	/* A task that has had this number may have left a slot behind. */
	for (uint32_t index = 0; index < schedule->slot_count; index++) {
		struct slot *slot = &schedule->slots[index];
		uint32_t state = slot->state;

		if (state != SLOT_UNUSED && slot->tid == tid)
			atomic_compare_exchange_strong(&slot->state, &state, SLOT_LEFT);
	}
	self = schedule_claim(schedule, pid_of_self, tid, SLOT_RUNNING);
	if (!self) {
		log_warning("a timed fabric holds at most %d threads; start fewer", SCHEDULE_SLOTS);
		abort();
	}
	ring_bell();
	signals_restore(mask);
	errno = saved_errno;
}

void timed_drop_slot(void)
{
	struct slot *slot = self;

	self = NULL;
	if (!slot || pid_of_self != *own_pid)
		return;
	stir();
	schedule_excuse(schedule, slot);
	if (likely(!schedule->ended_ns)) {
		slot->state = SLOT_LEFT;
		return;
	}
	/* No service is left to free it. */
	slot->state = SLOT_UNUSED;
	slot->tid = 0;
}

struct slot *timed_self(void)
{
	if (unlikely(!self || pid_of_self != *own_pid))
		take_slot();
	if (unlikely(self->state != SLOT_RUNNING)) {
		self->state = SLOT_RUNNING;
		stir();
	}
	return self;
}

static uint64_t fabric_now_ps(void)
{
	const uint64_t ended_ns = schedule->ended_ns;

	return schedule->now_ps +
	       (unlikely(ended_ns) ? (clock_trap_ns(CLOCK_MONOTONIC) - ended_ns) * PS_PER_NS : 0);
}

uint64_t timed_charged_ps(void)
{
	const uint64_t own_ps = timed_self()->own_ps, fabric_ps = fabric_now_ps();

	return MAX(own_ps, fabric_ps);
}

uint64_t timed_now_ps(void)
{
	if (unlikely(schedule->charges_computation))
		timed_charge(0);
	return timed_charged_ps();
}

const struct slot *timed_peek(void)
{
	return pid_of_self == *own_pid ? self : NULL;
}

uint64_t timed_peek_ps(void)
{
	const uint64_t own_ps = timed_peek() ? self->own_ps : 0, fabric_ps = fabric_now_ps();

	return MAX(own_ps, fabric_ps);
}

void timed_charge(uint64_t cost_ps)
{
	if (unlikely(schedule->charges_computation))
		cost_ps += computation_take_ps();

	const uint64_t later_ps = timed_charged_ps() + cost_ps;

	atomic_store_explicit(&self->own_ps, later_ps, memory_order_relaxed);
	processor_time_add(self, cost_ps);
}

uint64_t timed_after_ns(uint64_t delay_ns)
{
	const uint64_t now_ps = timed_now_ps();

	return delay_ns < (TIME_NEVER - now_ps) / PS_PER_NS ? now_ps + delay_ns * PS_PER_NS
							    : TIME_NEVER;
}

static void (*_Atomic before_wait)(void);

void timed_before_waits(void (*ring_doorbells)(void))
{
	before_wait = ring_doorbells;
}

/* The service wakes the node's pollers at this thread's time. Programs find shared memory and
 * sockets between nodes too, so the others look within a round millisecond. */
static void call_neighbours(void)
{
	const uint64_t now_ps = timed_now_ps();
	const uint64_t soon_ps = align_down(now_ps, FAR_CALL_PS) + FAR_CALL_PS;
	const uint32_t node = settings_get()->node_index + 1;

	for (uint32_t index = 0, count = schedule->slot_count; index < count; index++) {
		struct slot *slot = &schedule->slots[index];
		const uint32_t polls_on = slot->polls_on;
		const bool is_near = polls_on == node || polls_on == POLLS_ON_ANY_NODE;
		const uint64_t call_ps = is_near ? now_ps : soon_ps;

		if (!polls_on || slot == self)
			continue;
		if (is_near)
			slot->arrived |= WAKE_NEIGHBOUR;
		for (uint64_t deadline_ps = slot->deadline_ps; slot->state == SLOT_PARKED &&
							       slot->awaits & WAKE_NEIGHBOUR &&
							       deadline_ps > call_ps;) {
			slot->arrived |= WAKE_NEIGHBOUR;
			if (atomic_compare_exchange_weak(&slot->deadline_ps, &deadline_ps, call_ps))
				break;
		}
	}
}

/* Makes known what the thread has stored in memory, where the service does not look. */
static void publish_stores(bool may_concern_neighbours)
{
	const int saved_errno = errno;
	int cancel_state;

	/* A wait may be cancelled at any instruction, but not while it holds a queue. */
	if (before_wait) {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		before_wait();
		pthread_setcancelstate(cancel_state, NULL);
	}
	if (may_concern_neighbours)
		call_neighbours();
	errno = saved_errno;
}

static void give_way(struct slot *slot, enum slot_state state, uint64_t deadline_ps,
		     uint32_t awaits)
{
	atomic_store_explicit(&slot->deadline_ps, deadline_ps, memory_order_relaxed);
	atomic_store_explicit(&slot->awaits, awaits, memory_order_relaxed);
	/* A thread that is about to block may turn out not to. */
	if (state == SLOT_BLOCKED || witness_has_seen_call()) {
		stir();
		timed_end_calm();
	} else if (witness_join_service(schedule->processor) && !slot->is_calm) {
		slot->is_calm = true;
	}
	slot->state = state;
}

/* Returns whether a handler has run. */
static bool sleep_while_parked(struct slot *slot, uint64_t deadline_ps)
{
	struct timespec limit = { .tv_sec = SERVICE_CHECK_S };

	if (schedule->ended_ns) {
		const uint64_t now_ps = fabric_now_ps();

		if (slot->awaits & WAKE_LIMIT)
			return false;
		limit = timespec_from_ns((MAX(deadline_ps, now_ps) - now_ps) / PS_PER_NS + 1);
	}

	const long status = unseen_trap(SYS_futex, (long)&slot->state, FUTEX_WAIT, SLOT_PARKED,
					(long)&limit, 0, 0);

	if (status == -ETIMEDOUT &&
	    sys_trap(SYS_kill, schedule->service_pid, 0, 0, 0, 0, 0) == -ESRCH)
		schedule_end(schedule);
	return status == -EINTR;
}

static uint32_t park(uint64_t deadline_ps, uint32_t awaits)
{
	const uint64_t parked_ps = timed_charged_ps();
	uint32_t reasons = 0;

	while (!reasons) {
		struct slot *slot = timed_self();

		give_way(slot, SLOT_PARKED, deadline_ps, awaits);
		if (!(slot->arrived & awaits)) {
			if (schedule_excuse(schedule, slot))
				ring_bell();
			do
				reasons = sleep_while_parked(slot, deadline_ps) ? WAKE_SIGNAL : 0;
			while (!reasons && slot->state == SLOT_PARKED && !schedule->ended_ns);
		}
		slot = timed_self();
		reasons |= atomic_fetch_and(&slot->arrived, ~awaits) & awaits;
		if (fabric_now_ps() >= deadline_ps)
			reasons |= WAKE_DEADLINE;
		/* Nobody watches memory for a spinner once the fabric has ended. */
		if (unlikely(schedule->ended_ns))
			reasons |= awaits & WAKE_LIMIT;
	}
	if (awaits & (WAKE_COMPLETION | WAKE_BYTES | WAKE_STORE))
		processor_time_add(self, timed_charged_ps() - parked_ps);
	computation_forgive();
	return reasons;
}

uint32_t timed_park(uint64_t deadline_ps, uint32_t awaits)
{
	publish_stores(true);
	return park(deadline_ps, awaits);
}

void timed_idle(uint64_t deadline_ps, bool is_repeated, bool is_of_any_node)
{
	const uint64_t now_ps = timed_now_ps();

	/* Naps that end at round times end together, and so share a hand-off. */
	if (deadline_ps > now_ps)
		deadline_ps =
			align_down(deadline_ps, UINT64_C(1) << log2_floor(deadline_ps - now_ps));
	timed_self()->polls_on =
		is_of_any_node ? POLLS_ON_ANY_NODE : settings_get()->node_index + 1;
	publish_stores(!is_repeated);
	park(deadline_ps, WAKE_COMPLETION | WAKE_BYTES | WAKE_NEIGHBOUR);
}

void timed_call(struct slot *slot)
{
	stir();
	slot->arrived |= WAKE_CALLED;
	if (slot->awaits & WAKE_CALLED)
		schedule_wake(slot);
}

void timed_enter(uint64_t deadline_ps, uint32_t flags)
{
	publish_stores(true);

	struct slot *slot = timed_self();

	give_way(slot, SLOT_BLOCKED, deadline_ps, flags);
	if (schedule_excuse(schedule, slot))
		ring_bell();
}
