#include "base/scheduling.h"

/* These clash with libc's <sched.h>, which is why this file stands alone. */
#include <linux/sched.h>
#include <linux/sched/types.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHORTEST_SLICE_NS 100000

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
