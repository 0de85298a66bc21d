#include "service/timed/census.h"

#include "service/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Beyond this many new numbers, listing /proc is cheaper than trying each. */
#define NEW_PIDS_MAX 1024
/* A process gets this much processor time to load the library. After that, nobody waits for it. */
#define STRANGER_GRACE_NS (500 * NS_PER_MS)

/* If a sleeper seems to be on a run queue for this long, the kernel is hiding where it sleeps. */
#define DOUBT_NS (200 * NS_PER_MS)

static struct list *bucket_of(struct census *census, int32_t pid)
{
	return &census->buckets[(uint32_t)pid % CENSUS_BUCKETS];
}

struct census_process *census_find(struct census *census, int32_t pid)
{
	list_for_each(process, bucket_of(census, pid), struct census_process, bucket_link)
		if (process->pid == pid)
			return process;
	return NULL;
}

static struct census_task *find_task(struct census_process *process, int32_t tid)
{
	list_for_each(task, &process->tasks, struct census_task, link)
		if (task->tid == tid)
			return task;
	return NULL;
}

uint64_t census_processor_time(int32_t pid)
{
	/* This is the kernel's number for the clock. clock_getcpuclockid would cost another call.
	 */
	const clockid_t clock = (clockid_t)(~(uint32_t)pid << 3 | 2);
	struct timespec time = { 0 };

	clock_gettime(clock, &time);
	return timespec_to_ns(time);
}

static struct census_process *add_process(struct census *census, int32_t pid)
{
	struct census_process *process = calloc(1, sizeof(*process));

	if (!process)
		return NULL;
	process->pid = pid;
	process->timed_at_ns = census_processor_time(pid);
	list_init(&process->tasks);
	list_append(&census->processes, &process->link);
	list_append(bucket_of(census, pid), &process->bucket_link);
	return process;
}

static int open_task_file(int32_t pid, int32_t tid, const char *name)
{
	char path[64];

	(void)snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

static void close_wchan(struct census_task *task)
{
	if (task->wchan_fd >= 0)
		close(task->wchan_fd);
	task->wchan_fd = -1;
}

static void free_task(struct census_task *task)
{
	close_wchan(task);
	close(task->stat_fd);
	list_remove(&task->link);
	free(task);
}

/* Finds the task, or adds it. NULL and errno if it cannot be watched. */
static struct census_task *admit(struct census *census, int32_t pid, int32_t tid)
{
	struct census_process *process = census_find(census, pid) ?: add_process(census, pid);
	struct census_task *task = process ? find_task(process, tid) : NULL;

	if (!process || task)
		return task;

	const int fd = open_task_file(pid, tid, "stat");

	task = fd < 0 ? NULL : malloc(sizeof(*task));
	if (task) {
		*task = (struct census_task){ .tid = tid,
					      .stat_fd = fd,
					      .wchan_fd = open_task_file(pid, tid, "wchan") };
		list_append(&process->tasks, &task->link);
		census->has_changed = true;
	} else if (fd >= 0) {
		close(fd);
	}
	return task;
}

static void free_slot(struct census *census, struct slot *slot)
{
	struct census_task **owner = &census->owners[slot - census->schedule->slots];

	if (*owner && (*owner)->slot == slot)
		(*owner)->slot = NULL;
	*owner = NULL;
	schedule_excuse(census->schedule, slot);
	slot->state = SLOT_UNUSED;
	slot->tid = 0;
}

static void forget_task(struct census *census, struct census_task *task)
{
	for (uint32_t index = 0; index < schedule_slot_count(census->schedule); index++)
		if (census->owners[index] == task)
			free_slot(census, &census->schedule->slots[index]);
	if (census->last_awake == task)
		census->last_awake = NULL;
	census->has_changed = true;
	free_task(task);
}

static void forget_process(struct census *census, struct census_process *process)
{
	census->has_changed = true;
	list_remove(&process->link);
	list_remove(&process->bucket_link);
	free(process);
}

static void read_slots(struct census *census)
{
	for (uint32_t index = 0; index < schedule_slot_count(census->schedule); index++) {
		struct slot *slot = &census->schedule->slots[index];
		const uint32_t state = slot->state;

		if (state == SLOT_UNUSED || (census->owners[index] && state != SLOT_LEFT))
			continue;

		struct census_task *task = admit(census, slot->pid, slot->tid);

		if (state == SLOT_LEFT || (!task && (errno == ENOENT || errno == ESRCH))) {
			free_slot(census, slot);
		} else if (task) {
			census->owners[index] = task;
			task->slot = slot;
		}
	}
}

static bool is_gone(char state)
{
	return state == 'X' || state == 'Z';
}

/* New tasks are found by their numbers, which the kernel gives out in order. */

static int32_t read_last_pid(const struct census *census)
{
	char text[128] = "";

	if (pread(census->last_pid_fd, text, sizeof(text) - 1, 0) <= 0)
		return 0;
	return (int32_t)strtol(strrchr(text, ' ') ?: text, NULL, 10);
}

/* Returns whether the task is a thread or a child of a known process. */
static bool consider(struct census *census, int32_t tid)
{
	char status[PROC_STATUS_HEAD_BYTES];

	if (!proc_read_status(tid, status, sizeof(status)))
		return false;

	const int32_t pid = (int32_t)proc_number_after(status, "\nTgid:", 10);
	const int32_t parent = (int32_t)proc_number_after(status, "\nPPid:", 10);
	const char *state = strstr(status, "\nState:\t");

	/* One that has ended is never admitted, but its end may just have woken its parent. */
	if (state && is_gone(state[strlen("\nState:\t")])) {
		census->has_changed |= tid > census->earlier_pid && census_find(census, parent);
		return false;
	}
	return (census_find(census, pid) || census_find(census, parent)) && admit(census, pid, tid);
}

static void consider_listed(struct census *census, const char *path, bool lists_processes)
{
	DIR *listing = opendir(path);
	char tasks[32];

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		const int32_t id = (int32_t)strtol(entry->d_name, NULL, 10);

		if (!id || !consider(census, id) || !lists_processes)
			continue;
		(void)snprintf(tasks, sizeof(tasks), "/proc/%d/task", id);
		consider_listed(census, tasks, false);
	}
	if (listing)
		closedir(listing);
}

static void find_new_tasks(struct census *census)
{
	const int32_t last_pid = read_last_pid(census);

	census->earlier_pid = census->seen_pid;
	census->seen_pid = last_pid;
	if (list_empty(&census->processes))
		return;
	if (last_pid < census->last_pid || last_pid - census->last_pid > NEW_PIDS_MAX)
		consider_listed(census, "/proc", true);
	else
		for (int32_t tid = census->last_pid + 1; tid <= last_pid; tid++)
			consider(census, tid);
}

/* The letter that ps shows, or X for a task that has gone. */
static char read_state(const struct census_task *task)
{
	char text[96];
	const ssize_t length = pread(task->stat_fd, text, sizeof(text), 0);
	/* It begins like "12 (name) S", and the name may hold anything. */
	const char *name_end = length > 2 ? memrchr(text, ')', (size_t)length - 2) : NULL;

	return name_end ? name_end[2] : 'X';
}

/* A wait for the disk ends by itself, so it counts as running. */
static bool is_awake(char state)
{
	return state == 'R' || state == 'D';
}

static bool has_slot(const struct census_process *process)
{
	list_for_each(task, &process->tasks, struct census_task, link)
		if (task->slot)
			return true;
	return false;
}

static bool is_waited_for(const struct census_process *process)
{
	return process->ran_ns < process->timed_at_ns + STRANGER_GRACE_NS;
}

static void note_times(struct census *census)
{
	census->has_strangers = false;
	list_for_each(process, &census->processes, struct census_process, link) {
		process->ran_ns = census_processor_time(process->pid);
		if (has_slot(process))
			process->timed_at_ns = process->ran_ns;
		else
			census->has_strangers = true;
	}
}

/* The file says "0" for a task that is on a run queue, or has ended. */
static bool has_wait_channel(const struct census_task *task)
{
	char name[2];

	return task->wchan_fd >= 0 && pread(task->wchan_fd, name, sizeof(name), 0) == sizeof(name);
}

/* A task calls itself asleep before it has looked whether it must sleep, as wait4 does while it
 * reaps. Only one that has left the run queue has a wait channel. */
static bool is_still_queued(struct census *census, struct census_task *task)
{
	if (task->wchan_fd < 0 || (task->slot && task->slot->state == SLOT_PARKED))
		return false;
	if (has_wait_channel(task)) {
		if (census->doubted == task)
			census->doubted = NULL;
		return false;
	}
	if (census->doubted != task) {
		census->doubted = task;
		census->doubted_ns = clock_now_ns();
	} else if (clock_now_ns() > census->doubted_ns + DOUBT_NS) {
		close_wchan(task);
	}
	return true;
}

static bool is_any_awake(struct census *census, struct census_process *process)
{
	list_for_each(task, &process->tasks, struct census_task, link) {
		/* Without running, a task cannot have begun to wait for the disk. */
		if (process->ran_ns == process->settled_ns && has_wait_channel(task))
			continue;

		const char state = read_state(task);

		if (is_awake(state) && is_waited_for(process)) {
			census->last_awake = task;
			return true;
		}
		if (is_gone(state))
			forget_task(census, task);
		else if (state == 'S' && is_waited_for(process) && is_still_queued(census, task))
			return true;
	}
	return false;
}

/* A task that was asked early may since have been woken by one that was asked later. That one has
 * then used processor time. */
static bool has_any_run(const struct census *census)
{
	list_for_each(process, &census->processes, struct census_process, link)
		if (is_waited_for(process) &&
		    process->ran_ns != census_processor_time(process->pid))
			return true;
	return false;
}

/* These are the likeliest to be awake, and finding one spares the rest of the census. */
static bool is_a_runner_awake(struct census *census)
{
	if (census->last_awake && census->last_awake->slot &&
	    is_awake(read_state(census->last_awake)))
		return true;
	for (uint32_t index = 0; index < schedule_slot_count(census->schedule); index++) {
		census->last_awake = census->owners[index];
		if (census->last_awake && census->schedule->slots[index].state == SLOT_RUNNING &&
		    is_awake(read_state(census->last_awake)))
			return true;
	}
	census->last_awake = NULL;
	return false;
}

enum census_result census_take(struct census *census)
{
	read_slots(census);
	if (is_a_runner_awake(census))
		return CENSUS_AWAKE;
	note_times(census);
	census->has_changed = false;
	list_for_each(process, &census->processes, struct census_process, link)
		if (is_any_awake(census, process))
			return CENSUS_AWAKE;
	find_new_tasks(census);
	/* Those that have ended have served until now to tell their children. */
	list_for_each(process, &census->processes, struct census_process, link)
		if (list_empty(&process->tasks))
			forget_process(census, process);
	if (census->has_changed || has_any_run(census))
		return CENSUS_CHANGED;
	list_for_each(process, &census->processes, struct census_process, link)
		process->settled_ns = process->ran_ns;
	census->doubted = NULL;
	/* Until now a number may have been given out whose task did not show yet. */
	census->last_pid = census->seen_pid;
	return CENSUS_ASLEEP;
}

int census_init(struct census *census, struct schedule_file *schedule)
{
	census->schedule = schedule;
	list_init(&census->processes);
	for (size_t i = 0; i < CENSUS_BUCKETS; i++)
		list_init(&census->buckets[i]);
	/* A container may fake loadavg, but only some kernels have the other file. */
	census->last_pid_fd = open("/proc/sys/kernel/ns_last_pid", O_RDONLY | O_CLOEXEC);
	if (census->last_pid_fd < 0)
		census->last_pid_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
	if (census->last_pid_fd < 0)
		return -errno;
	census->last_pid = read_last_pid(census);
	return 0;
}

void census_destroy(struct census *census)
{
	list_for_each(process, &census->processes, struct census_process, link) {
		list_for_each(task, &process->tasks, struct census_task, link)
			free_task(task);
		free(process);
	}
	close(census->last_pid_fd);
}
