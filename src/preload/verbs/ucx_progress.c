/* UCX posts and polls inline, past every hook. So each of its workers gets a progress callback, by
 * UCX's public call for that, which rings the doorbells that have changed. A worker's progress
 * also counts as a poll. */
#include "preload/imports.h"
#include "preload/library.h"
#include "preload/timed.h"
#include "preload/verbs/give_way.h"
#include "preload/verbs/poller.h"
#include "preload/verbs/timing.h"
#include "preload/verbs/verbs.h"

#include <string.h>

#define WORKERS_MAX 256 /* further ones rely on the others, and on the polling thread */
#define CALLBACK_NONE (-1)
#define CALLBACK_IS_FAST 1U

/* UCX's status is a signed byte, and 0 is success. Each thread that opens a device stores these. */
static struct {
	int8_t (*_Atomic uct_iface_open)(void *domain, void *worker, const void *parameters,
					 const void *configuration, void **interface);
	void (*_Atomic uct_worker_destroy)(void *worker);
	void (*_Atomic uct_worker_progress_register_safe)(void *worker,
							  unsigned (*callback)(void *),
							  void *argument, unsigned flags, int *id);
	void (*_Atomic uct_worker_progress_unregister_safe)(void *worker, int *id);
	unsigned (*_Atomic ucp_worker_progress)(void *worker);
} real;

static struct worker {
	void *_Atomic address;
	int callback;
} workers[WORKERS_MAX];

static struct worker *find_worker(const void *address)
{
	for (struct worker *worker = workers; worker < workers + WORKERS_MAX; worker++)
		if (worker->address == address)
			return worker;
	return NULL;
}

/* UCT's progress is inline, so what its other callbacks have found is not known here. */
static unsigned progress(void *worker)
{
	const bool rang = poller_help();

	if (unlikely(timed_calls()) && !rang)
		timing_note_idle((uintptr_t)worker);
	give_way_note_poll(rang);
	return rang;
}

/* UCP's says whether anything has happened, in shared memory too, and holds no lock afterwards. */
static unsigned wrap_ucp_worker_progress(void *worker)
{
	timing_enter_progress();

	const unsigned count = real.ucp_worker_progress(worker);

	timing_leave_progress((uintptr_t)worker, count);
	if (count)
		give_way_note_work();
	return count;
}

static void add_worker(void *address)
{
	for (struct worker *worker; (worker = find_worker(NULL));) {
		if (!atomic_compare_exchange_strong(&worker->address, &(void *){ NULL }, address))
			continue;
		worker->callback = CALLBACK_NONE;
		real.uct_worker_progress_register_safe(address, progress, address, CALLBACK_IS_FAST,
						       &worker->callback);
		return;
	}
}

/* A worker may be older than the open device, but its interfaces on that device are not. */
static int8_t wrap_uct_iface_open(void *domain, void *worker, const void *parameters,
				  const void *configuration, void **interface)
{
	const int8_t status =
		real.uct_iface_open(domain, worker, parameters, configuration, interface);

	if (!status && poller_takes_help() && !find_worker(worker))
		add_worker(worker);
	return status;
}

static void wrap_uct_worker_destroy(void *address)
{
	struct worker *worker = address ? find_worker(address) : NULL;

	if (worker) {
		real.uct_worker_progress_unregister_safe(address, &worker->callback);
		worker->address = NULL;
	}
	real.uct_worker_destroy(address);
}

static void wrap(const char *name, struct import import)
{
	if (strcmp(name, "uct_iface_open") == 0)
		import_wrap(&import, (void *)real.uct_iface_open, (void *)wrap_uct_iface_open);
	else if (strcmp(name, "uct_worker_destroy") == 0)
		import_wrap(&import, (void *)real.uct_worker_destroy,
			    (void *)wrap_uct_worker_destroy);
	else if (real.ucp_worker_progress && strcmp(name, "ucp_worker_progress") == 0)
		import_wrap(&import, (void *)real.ucp_worker_progress,
			    (void *)wrap_ucp_worker_progress);
}

/* UCX may have been loaded again elsewhere, so no address is kept from the last time. */
#define FIND(name)                                                                                 \
	({                                                                                         \
		void *found = only_definition(#name);                                              \
		real.name = (__typeof__(&*real.name))found;                                        \
		found;                                                                             \
	})

void ucx_progress_watch(void)
{
	FIND(ucp_worker_progress);
	if ((timed_calls() || !settings_get()->hooks_are_off) &&
	    only_definition("uct_iface_open") && FIND(uct_iface_open) && FIND(uct_worker_destroy) &&
	    FIND(uct_worker_progress_register_safe) && FIND(uct_worker_progress_unregister_safe))
		imports_visit("", wrap);
}
