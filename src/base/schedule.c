#include "base/schedule.h"

#include "base/sys.h"

#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/uio.h>

struct schedule_file *schedule_map(const char *directory, bool creates)
{
	const size_t bytes = sizeof(struct schedule_file);
	const int folder = sys_open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0)
		return NULL;

	const int fd = (int)sys_direct(SYS_openat, folder, SCHEDULE_FILE,
				       O_RDWR | O_CLOEXEC | (creates ? O_CREAT | O_EXCL : 0),
				       S_IRUSR | S_IWUSR);
	void *file = MAP_FAILED;

	/* A store to a hole of a full file system would kill its thread. */
	if (fd >= 0 && (!creates || !sys_direct(SYS_fallocate, fd, 0, 0, bytes) ||
			(errno == EOPNOTSUPP && !sys_direct(SYS_ftruncate, fd, bytes))))
		file = sys_mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (fd >= 0)
		sys_direct(SYS_close, fd);
	sys_direct(SYS_close, folder);
	return file == MAP_FAILED ? NULL : file;
}

struct slot *schedule_claim(struct schedule_file *schedule, int32_t pid, int32_t tid,
			    enum slot_state state)
{
	for (uint32_t index = 0; index < SCHEDULE_SLOTS; index++) {
		struct slot *slot = &schedule->slots[index];

		if (slot->tid || !atomic_compare_exchange_strong(&slot->tid, &(int32_t){ 0 }, tid))
			continue;
		for (uint32_t count = schedule->slot_count; count <= index;)
			atomic_compare_exchange_weak(&schedule->slot_count, &count, index + 1);
		slot->pid = pid;
		slot->awaits = slot->arrived = slot->polls_on = 0;
		slot->deadline_ps = slot->standing_ps = TIME_NEVER;
		slot->probe_count = 0;
		slot->is_calm = false;
		slot->own_ps = slot->busy_ps = 0;
		slot->state = state;
		schedule->is_stirred = true;
		return slot;
	}
	errno = EAGAIN;
	return NULL;
}

void schedule_timer_leave(struct schedule_timer *timer, int32_t pid)
{
	atomic_compare_exchange_strong(&timer->heir, &(int32_t){ pid }, 0);
	if (timer->pid == pid)
		atomic_compare_exchange_strong(&timer->pid, &pid, atomic_exchange(&timer->heir, 0));
}

uint64_t schedule_timer_expire(struct schedule_timer *timer, uint64_t now_ps)
{
	uint64_t deadline_ps = timer->deadline_ps, next_ps = TIME_NEVER;
	const uint64_t interval_ps = timer->interval_ps;

	if (deadline_ps > now_ps)
		return 0;

	const uint64_t missed = interval_ps ? (now_ps - deadline_ps) / interval_ps : 0;
	const uint64_t latest_ps = deadline_ps + missed * interval_ps;

	if (interval_ps)
		next_ps = latest_ps + MIN(interval_ps, TIMER_FARTHEST_PS - latest_ps);
	/* The program may be setting it anew. */
	return atomic_compare_exchange_strong(&timer->deadline_ps, &deadline_ps, next_ps)
		       ? missed + 1
		       : 0;
}

bool schedule_excuse(struct schedule_file *schedule, struct slot *slot)
{
	if (slot->is_awaited && atomic_exchange(&slot->is_awaited, false))
		return --schedule->awaited <= 0;
	return schedule->awaited <= 0;
}

void schedule_wake(struct slot *slot)
{
	uint32_t state = slot->state;

	if ((state != SLOT_PARKED && state != SLOT_BLOCKED) ||
	    !atomic_compare_exchange_strong(&slot->state, &state, SLOT_RUNNING))
		return;
	if (state == SLOT_PARKED)
		sys_trap(SYS_futex, (long)&slot->state, FUTEX_WAKE, 1, 0, 0, 0);
	else
		sys_trap(SYS_tgkill, slot->pid, slot->tid, SCHEDULE_SIGNAL, 0, 0, 0);
}

bool watched_words_differ(int32_t tid, const struct watched_word *words, uint32_t count)
{
	/* A signal handler may have little stack. */
	uint64_t values[16] = { 0 };
	struct iovec from[ARRAY_SIZE(values)];

	for (uint32_t part; count; words += part, count -= part) {
		part = MIN(count, ARRAY_SIZE(values));

		const struct iovec to = { values, part * sizeof(*values) };

		for (uint32_t i = 0; i < part; i++)
			from[i] = (struct iovec){ (void *)words[i].address, sizeof(*values) };
		if (sys_trap(SYS_process_vm_readv, tid, (long)&to, 1, (long)from, part, 0) !=
		    (long)to.iov_len)
			return true;
		for (uint32_t i = 0; i < part; i++)
			if (values[i] != words[i].value)
				return true;
	}
	return false;
}

/* Only a thread with a slot is sure to have a handler. */
static void signal_process(const struct schedule_file *schedule, int32_t pid)
{
	for (uint32_t index = 0; index < schedule_slot_count(schedule); index++) {
		const struct slot *slot = &schedule->slots[index];

		if (slot->pid == pid && slot->state != SLOT_UNUSED && slot->state != SLOT_LEFT &&
		    !sys_trap(SYS_tgkill, pid, slot->tid, SCHEDULE_SIGNAL, 0, 0, 0))
			return;
	}
}

void schedule_end(struct schedule_file *schedule)
{
	if (!atomic_compare_exchange_strong(&schedule->ended_ns, &(uint64_t){ 0 },
					    clock_trap_ns(CLOCK_MONOTONIC)))
		return;
	for (uint32_t index = 0; index < schedule_slot_count(schedule); index++) {
		struct slot *slot = &schedule->slots[index];

		if (slot->state == SLOT_PARKED || slot->deadline_ps != TIME_NEVER)
			schedule_wake(slot);
	}
	schedule_for_each_timer(timer, schedule)
		if (timer->pid > 0 && schedule_timer_signals(timer) &&
		    timer->deadline_ps != TIME_NEVER)
			signal_process(schedule, timer->pid);
}
