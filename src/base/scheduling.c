#include "base/scheduling.h"

#include "base/sys.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* These clash with libc's <sched.h>, which is why this file stands alone. */
#include <linux/sched.h>
#include <linux/sched/types.h>

#define SHORTEST_SLICE_NS 100000
#define MAX_PROCESSORS 8192
#define FIELDS_BEFORE_TIMES 11 /* in a stat file, from the state on */

/* From Linux 6.12 on, a task that wakes displaces one with a longer slice. Before, it is ignored.
 */
void scheduling_ask_for_prompt_wakeups(void)
{
	struct sched_attr attributes = { 0 };

	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) ||
	    attributes.sched_policy != SCHED_NORMAL)
		return;
	attributes.sched_runtime = SHORTEST_SLICE_NS;
	(void)syscall(SYS_sched_setattr, 0, &attributes, 0);
}

bool scheduling_visit(uint32_t processor)
{
	uint64_t allowed[MAX_PROCESSORS / 64] = { 0 }, only[MAX_PROCESSORS / 64] = { 0 };

	if (processor >= MAX_PROCESSORS ||
	    syscall(SYS_sched_getaffinity, 0, sizeof(allowed), allowed) < 0)
		return false;
	only[processor / 64] = UINT64_C(1) << processor % 64;
	if (syscall(SYS_sched_setaffinity, 0, sizeof(only), only))
		return false;
	syscall(SYS_sched_setaffinity, 0, sizeof(allowed), allowed);
	return true;
}

bool scheduling_read_status(int32_t pid, int32_t tid, struct thread_status *status)
{
	char path[48], text[384] = { 0 };

	if (tid)
		(void)snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", pid, tid);
	else
		(void)snprintf(path, sizeof(path), "/proc/%d/stat", pid);

	const int fd = sys_open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;

	/* It begins like "12 (name) T", and the name may hold anything. */
	char *field = sys_read(fd, text, sizeof(text) - 3) > 0 ? strrchr(text, ')') : NULL;

	sys_close(fd);
	if (!field)
		return false;
	status->state = field[2];
	for (int i = 0; field && i <= FIELDS_BEFORE_TIMES; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return false;
	status->ticks = strtoull(field, &field, 10);
	status->ticks += strtoull(field, NULL, 10);
	return true;
}
