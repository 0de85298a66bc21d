/* raw/worker.c: serves the calls of one process, until that ends. */
#include "base/util.h"
#include "raw/raw.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>

#define CHECK_INTERVAL_MS 1000

static long serve(struct caller *caller)
{
	const struct raw_call *call = raw_call_find(caller->call.data.nr);
	struct raw_request request = { .caller = caller,
				       .call = call,
				       .arguments = caller->call.data.args };

	switch (call->when) {
	case CATCH_PATH_AT:
	case CATCH_PATH:
		/* A container that the program starts has a /sys of its own. */
		if (!caller_shares(caller, "root") || !path_fetch(&request))
			return CALL_CONTINUE;
		break;
	case CATCH_SERVED:
		request.file = served_file_find(caller, (int)*request.arguments++);
		if (!request.file)
			return CALL_CONTINUE;
		break;
	case CATCH_NETLINK:
	case CATCH_INTERFACE:
		/* The kernel must answer a caller whose buffers are out of our reach. */
		if (!caller_is_reachable(caller))
			return CALL_CONTINUE;
		break;
	}
	return call->serve(&request);
}

/* Returns false once the process has ended. Some containers refuse pidfds, hence the checks. */
static bool await_call(pid_t served)
{
	struct pollfd watched[] = { { WORKER_QUEUE, POLLIN, 0 }, { WORKER_PROCESS, POLLIN, 0 } };

	while (poll(watched, ARRAY_SIZE(watched), CHECK_INTERVAL_MS) <= 0)
		if (kill(served, 0) && errno == ESRCH)
			return false;
	return !watched[1].revents;
}

int worker_run(void)
{
	struct caller caller = { .listener = WORKER_LISTENER, .memory = -1 };
	pid_t served = 0;

	while (await_call(served) &&
	       recv(WORKER_QUEUE, &caller.call, sizeof(caller.call), MSG_PEEK) > 0) {
		served = served ?: caller_process(&caller);
		caller_respond(&caller, serve(&caller));
		recv(WORKER_QUEUE, &caller.call, sizeof(caller.call), 0);
	}
	return EXIT_SUCCESS;
}
