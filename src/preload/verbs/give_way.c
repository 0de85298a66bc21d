#include "preload/verbs/give_way.h"

#include "datapath/wire.h"
#include "preload/attachment.h"
#include "preload/library.h"

#include <sched.h>

_Thread_local struct polling_thread polling_thread __attribute__((tls_model("initial-exec")));

static NOINLINE void poll_wire(void)
{
	QUIET_BEGIN();
	polling_thread.has_socket = wire_poll(&attachment.view);
	QUIET_END();
}

void give_way_note_arming(void)
{
	const int saved_errno = errno;

	if (polling_thread.has_socket && attachment.attached)
		wire_stop_polling(&attachment.view);
	polling_thread.has_socket = false;
	errno = saved_errno;
}

/* A timed fabric has its own way with spinners, and libfabric may poll before any attachment. */
void give_way_if_crowded(void)
{
	struct root *root = attachment.view.root;
	struct spinner *spinner = &polling_thread.spinner;

	polling_thread.empty_polls = 0;
	if (!root || root->is_timed)
		return;

	const int saved_errno = errno;
	struct turns *turns = &root->turns[(uint32_t)sched_getcpu() % TURNS_PROCESSORS];
	const bool is_crowded = spinner_look(spinner, turns);

	if (unlikely(attachment.view.couriers) && attachment.attached)
		poll_wire();
	/* The service's looks at a lease are no work that this thread waits for. */
	spinner->met_service &= !polling_thread.has_socket;
	if (is_crowded && spinner_should_yield(spinner, clock_now_ns())) {
		sys_trap(SYS_sched_yield, 0, 0, 0, 0, 0, 0);
		spinner_return(spinner, clock_now_ns());
	}
	errno = saved_errno;
}
