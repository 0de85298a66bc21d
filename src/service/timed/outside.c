#include "service/timed/outside.h"

#include "mgmt/stack.h"
#include "net/timeline.h"
#include "service/proc.h"
#include "service/timed/census.h"
#include "uapi/ucma/ucma.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* A survey holds for this much of the fabric's time, so a busy job pays for few. */
#define SURVEY_PS (NS_PER_MS * PS_PER_NS)
/* A jump leaves at least this much of a guarded time-out to pass in real time. */
#define MARGIN_PS (30 * NS_PER_S * PS_PER_NS)
#define ANCESTORS_MAX 64

/* One task that is being looked at. */
struct look {
	struct blocked_call call;
	struct outside *outside;
	bool has_end[FAR_END_OUTSIDE + 1];
};

/* Finds a listener of rdma_cm by its channel's pipe. A channel with a connection on it may only be
 * waiting for that, so it counts as both. */
static void note_channel(struct look *look, ino_t inode)
{
	const struct cma *cma = stack_of(look->outside->fabric)->cma;
	bool listens = false, has_others = false;

	for (struct cma_id *id = cma_next_id(cma, 0); id; id = cma_next_id(cma, id->number + 1)) {
		const struct channel *channel = container_of(id, struct user_id, id)->channel;
		struct stat status;

		if (id->state == CMA_LISTEN && !fstat(channel->readiness.fd, &status) &&
		    status.st_ino == inode) {
			listens = true;
			list_for_each(other, &channel->ids, struct user_id, link)
				has_others |= other->id.state != CMA_LISTEN;
		}
	}
	look->has_end[FAR_END_ANYONE] |= listens;
	look->has_end[FAR_END_INSIDE] |= !listens || has_others;
}

static void note_awaited(struct blocked_call *call, const struct awaited *awaited)
{
	struct look *look = container_of(call, struct look, call);
	const enum far_end end = far_end_of(&look->outside->ends, call->directory, awaited);

	if (end == FAR_END_INSIDE && look->outside->can_be_joined &&
	    has_prefix(awaited->link, "pipe:"))
		note_channel(look, awaited->inode);
	else
		look->has_end[end] = true;
}

static bool is_parked(const struct census_task *task)
{
	return task->slot && task->slot->state == SLOT_PARKED;
}

static void find_ends(struct look *look, const struct census_task *task)
{
	if (is_parked(task)) {
		for (size_t i = 0; i < MIN(task->slot->probe_count, ARRAY_SIZE(task->slot->probed));
		     i++)
			blocked_call_follow(&look->call, (uint32_t)task->slot->probed[i], true);
	} else if (!blocked_call_read(&look->call) || look->call.is_incomplete) {
		look->has_end[FAR_END_ANYONE] = look->has_end[FAR_END_INSIDE] = true;
	} else if (look->call.kind == CALL_OPEN) {
		look->has_end[FAR_END_ANYONE] = true; /* a named pipe */
	}
}

/* Libraries such as PMIx and UCX listen all their lives, in threads of their own that tick. */
static struct task_wait judge(const bool *has_end, bool is_main, bool is_asleep)
{
	const bool is_single_minded = !has_end[FAR_END_INSIDE];

	if (has_end[FAR_END_OUTSIDE])
		return (struct task_wait){ is_single_minded ? REACH_OUTSIDE : REACH_ALSO_OUTSIDE,
					   .guards_own_deadline = true };
	if (!has_end[FAR_END_ANYONE] || (is_asleep && !is_single_minded))
		return (struct task_wait){ .reach = REACH_INSIDE };
	return (struct task_wait){ is_single_minded && is_main ? REACH_OUTSIDE : REACH_ALSO_OUTSIDE,
				   .guards_own_deadline = is_single_minded || is_main };
}

static void examine_task(struct outside *outside, int32_t pid, int memory_fd,
			 struct census_task *task)
{
	struct look look = { { .memory_fd = memory_fd, .visit = note_awaited },
			     .outside = outside };
	const struct task_wait before = task->wait;
	char path[64];

	if (!is_parked(task) || task->slot->probe_count) {
		(void)snprintf(path, sizeof(path), "/proc/%d/task/%d", pid, task->tid);
		look.call.directory = open(path, O_PATH | O_CLOEXEC);
		if (look.call.directory >= 0) {
			find_ends(&look, task);
			close(look.call.directory);
		}
	}
	task->wait = judge(look.has_end, task->tid == pid, is_parked(task));
	task->wait.since_ns = before.reach == REACH_OUTSIDE ? before.since_ns : clock_now_ns();
}

static int32_t read_parent(int32_t pid)
{
	char status[PROC_STATUS_HEAD_BYTES];

	proc_read_status(pid, status, sizeof(status));
	return (int32_t)proc_number_after(status, "\nPPid:", 10);
}

static void examine(struct outside *outside, struct census_process *process)
{
	struct process_waits *waits = &process->waits;
	const uint64_t ran_ns = census_processor_time(process->pid);
	char path[32];

	if (waits->ran_ns == ran_ns && clock_tick_ns() < waits->valid_until_ns)
		return;
	(void)snprintf(path, sizeof(path), "/proc/%d/mem", process->pid);

	const int memory_fd = open(path, O_RDONLY | O_CLOEXEC);

	waits->ran_ns = ran_ns;
	waits->valid_until_ns = clock_tick_ns() + FAR_END_DOUBT_NS;
	waits->parent = waits->parent ?: read_parent(process->pid);
	list_for_each(task, &process->tasks, struct census_task, link)
		examine_task(outside, process->pid, memory_fd, task);
	if (memory_fd >= 0)
		close(memory_fd);
}

static struct census_process *parent_of(struct census *census, const struct census_process *process)
{
	return census_find(census, process->waits.parent);
}

/* The first process of the `run` that has started this one. A number that has been given out again
 * could make a circle of the parents, so the search is bounded. */
static struct census_process *job_of(struct census *census, struct census_process *process)
{
	for (int depth = 0; depth < ANCESTORS_MAX && parent_of(census, process); depth++)
		process = parent_of(census, process);
	return process;
}

/* Tells the ancestors of each process what it waits for. Returns the furthest reach of all. */
static enum reach survey(struct outside *outside)
{
	struct census *census = outside->census;
	enum reach furthest = REACH_INSIDE;

	outside->ends.census = census;
	list_for_each(process, &census->processes, struct census_process, link) {
		examine(outside, process);
		process->waits.reach = REACH_INSIDE;
		process->waits.latest_ns = 0;
	}
	far_ends_end_survey(&outside->ends);
	list_for_each(process, &census->processes, struct census_process, link) {
		list_for_each(task, &process->tasks, struct census_task, link) {
			const enum reach reach = task->wait.reach;

			for (struct census_process *line = process;
			     line && line->waits.reach < reach; line = parent_of(census, line))
				line->waits.reach = reach;
			furthest = MAX(furthest, reach);
			if (reach == REACH_OUTSIDE) {
				struct process_waits *job = &job_of(census, process)->waits;

				job->latest_ns = MAX(job->latest_ns, task->wait.since_ns);
			}
		}
	}
	return furthest;
}

enum deadline_kind {
	DEADLINE_OF_LONG_SLEEP,
	DEADLINE_OF_SHORT_SLEEP, /* it may be a step of a loop that gives up in the end */
	DEADLINE_OF_BACKGROUND,	 /* a time-out in any thread but the first, which may be a tick */
	DEADLINE_OF_WATCHDOG,	 /* a timer, or a time-out in the first thread */
};

static enum deadline_kind kind_of(const struct slot *slot, uint64_t now_ps)
{
	if (slot->state == SLOT_BLOCKED)
		return slot->tid == slot->pid ? DEADLINE_OF_WATCHDOG : DEADLINE_OF_BACKGROUND;
	return slot->deadline_ps <= now_ps + OUTSIDE_PATIENCE_NS * PS_PER_NS
		       ? DEADLINE_OF_SHORT_SLEEP
		       : DEADLINE_OF_LONG_SLEEP;
}

/* Whether such a deadline of that process could be a false time-out for a wait of its job's. */
static bool is_guarded(struct census *census, struct census_process *process,
		       enum deadline_kind kind)
{
	const struct process_waits *job = &job_of(census, process)->waits;

	if (job->reach == REACH_OUTSIDE &&
	    (kind == DEADLINE_OF_WATCHDOG || clock_now_ns() < job->latest_ns + OUTSIDE_PATIENCE_NS))
		return true;
	if (process->waits.reach == REACH_OUTSIDE)
		return kind != DEADLINE_OF_LONG_SLEEP;
	return process->waits.reach == REACH_ALSO_OUTSIDE && kind == DEADLINE_OF_WATCHDOG;
}

static bool guards_a_wait(struct census *census, uint64_t now_ps, uint64_t before_ps)
{
	list_for_each(process, &census->processes, struct census_process, link) {
		list_for_each(task, &process->tasks, struct census_task, link) {
			const struct slot *slot = task->slot;

			if (slot && (is_parked(task) || slot->state == SLOT_BLOCKED) &&
			    slot->deadline_ps < before_ps &&
			    (task->wait.guards_own_deadline ||
			     is_guarded(census, process, kind_of(slot, now_ps))))
				return true;
		}
	}
	return false;
}

static bool guards_a_timer(struct census *census, uint64_t before_ps)
{
	schedule_for_each_timer(timer, census->schedule) {
		struct census_process *process =
			timer->deadline_ps < before_ps ? census_find(census, timer->pid) : NULL;

		if (process && is_guarded(census, process, DEADLINE_OF_WATCHDOG))
			return true;
	}
	return false;
}

/* The connection manager gives up on a request that a program is slow to accept. */
static bool guards_a_connection(const struct outside *outside)
{
	const struct cma *cma = stack_of(outside->fabric)->cma;

	for (struct cma_id *id = cma_next_id(cma, 0); id; id = cma_next_id(cma, id->number + 1)) {
		const struct census_process *process = census_find(outside->census, id->pid);
		const enum cm_turn turn = id->cm_id ? cm_id_standing(id->cm_id).turn : CM_TURN_NONE;

		if ((turn == CM_TURN_OWES_REP || turn == CM_TURN_OWES_RTU ||
		     turn == CM_TURN_OWES_DREP) &&
		    process && process->waits.reach == REACH_OUTSIDE)
			return true;
	}
	return false;
}

static bool must_pace(struct outside *outside, uint64_t now_ps, uint64_t deadline_ps)
{
	if (survey(outside) == REACH_INSIDE)
		return false;
	if (guards_a_connection(outside))
		return true;
	return deadline_ps != TIME_NEVER &&
	       (guards_a_wait(outside->census, now_ps, deadline_ps + MARGIN_PS) ||
		guards_a_timer(outside->census, deadline_ps + MARGIN_PS));
}

uint64_t outside_free_until(struct outside *outside, struct timeline *timeline,
			    uint64_t deadline_ps)
{
	const uint64_t now_ps = timeline_now_ps(timeline), next_ps = timeline_next_ps(timeline);

	if (MIN(next_ps, deadline_ps) <= outside->valid_until_ps)
		return outside->is_paced ? 0 : outside->valid_until_ps;
	outside->is_paced = must_pace(outside, now_ps, deadline_ps);
	outside->valid_until_ps = now_ps + SURVEY_PS;
	return outside->is_paced ? 0 : TIME_NEVER;
}
