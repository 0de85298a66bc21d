#include "datapath/announce.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/printable.h"
#include "base/sys.h"
#include "datapath/explain.h"

#include <poll.h>
#include <stdio.h>
#include <sys/un.h>

#define SUBJECT_BYTES 256
#define REPORTER_PATIENCE_NS (2 * NS_PER_S)

struct explain_listener *announce_listener(const struct view *view, int32_t pid)
{
	struct explain_log *log = &view->root->log;
	const uint32_t end = atomic_load(&log->listener_end);

	for (uint32_t i = 0; pid && i < end && i < EXPLAIN_LISTENERS; i++)
		if (atomic_load(&log->listeners[i].pid) == pid)
			return &log->listeners[i];
	return NULL;
}

static uint64_t append(struct explain_log *log, const struct explanation *entry)
{
	const uint64_t number = atomic_fetch_add(&log->written, 1);
	struct explain_slot *slot = &log->slots[number % EXPLAIN_ENTRIES];

	atomic_exchange(&slot->stamp, 0);
	slot->entry = *entry;
	atomic_store(&slot->stamp, number + 1);
	return number;
}

/* The service never waits for a full pipe, and nobody writes to a broken one. */
bool announce_write(const struct view *view, int fd, const char *text, size_t length)
{
	struct pollfd waiting = { .fd = fd, .events = POLLOUT };
	struct timespec patience = timespec_from_ns(view->ops->stderr_patience_ms * NS_PER_MS);

	return sys_wait(SYS_ppoll, &waiting, 1, &patience, NULL, 0) == 1 &&
	       waiting.revents == POLLOUT && sys_write(fd, text, length) > 0;
}

NOINLINE void announce_print(struct view *view, int fd, int tally, const struct explanation *entry)
{
	const struct hca *hca =
		entry->device == EXPLAIN_NO_DEVICE ? NULL : view_hca(view, entry->device);
	char line[SUBJECT_BYTES + EXPLAIN_TEXT_BYTES], qp[SUBJECT_BYTES / 4] = "";

	if (tally >= 0 && entry->kind != EXPLAIN_FAULT && entry->kind != EXPLAIN_WAIT)
		sys_write(tally, "!", 1);
	if (entry->qpn)
		(void)snprintf(qp, sizeof(qp), ", QP %u (0x%x)", entry->qpn, entry->qpn);
	(void)snprintf(line, sizeof(line), "verbfab: %s: %s%spid %d%s: %s",
		       explain_kind_name(entry->kind), hca ? hca->label : "", hca ? ", " : "",
		       entry->pid, qp, entry->text);
	if (entry->finding)
		(void)snprintf(strchr(line, 0), sizeof(line) - strlen(line), " [%s]",
			       finding_id(entry->finding));

	const size_t length = strlen(make_printable(line));

	line[length] = '\n';
	announce_write(view, fd, line, length + 1);
}

/* It never waits: the message lies in the connection until the reporter accepts that. */
static NOINLINE bool send_to_reporter(struct view *view, const struct message_fds *fds,
				      const struct report_request *request)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const int fd =
		(int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return false;
	(void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/thread-self/fd/%d",
		       fds->fd[LISTENER_REPORTER]);
	view->arena.hold_fd();

	const struct message_fds lent = {
		REPORT_FDS,
		{ [REPORT_STDERR] = fds->fd[LISTENER_STDERR], [REPORT_MEMORY] = view->arena.fd }
	};
	const bool is_sent =
		!syscall(SYS_connect, fd, &address, sizeof(address)) &&
		!message_send(fd, &(struct iovec){ (void *)request, sizeof(*request) }, 1, &lent);

	view->arena.release_fd();
	sys_close(fd);
	return is_sent;
}

static void count_down(struct explain_listener *listener)
{
	uint32_t count = atomic_load(&listener->reports_due);

	while (count && !atomic_compare_exchange_weak(&listener->reports_due, &count, count - 1))
		continue;
}

static bool hand_over(struct view *view, struct explain_listener *listener,
		      const struct message_fds *fds, const struct report_request *request)
{
	static const struct stacks none;

	if (fds->count <= LISTENER_REPORTER ||
	    (request->is_printed && memcmp(&request->entry.stacks, &none, sizeof(none)) == 0))
		return false;
	atomic_fetch_add(&listener->reports_due, 1);
	if (send_to_reporter(view, fds, request))
		return true;
	count_down(listener);
	return false;
}

/* The descriptors are borrowed each time, so that no peer keeps a dead program's pipe open. */
void announce(struct view *view, struct report_request *request)
{
	struct explanation *entry = &request->entry;
	struct explain_listener *listener = announce_listener(view, entry->pid);
	struct message_fds fds;

	if (!listener || entry->kind == EXPLAIN_NOTE ||
	    view->ops->fetch(view, listener->export, &fds)) {
		request->number = append(&view->root->log, entry);
		return;
	}

	const int tally = fds.count > LISTENER_TALLY ? fds.fd[LISTENER_TALLY] : -1;
	uint8_t policy = POLICY_REPORT;

	sys_pread(tally, &policy, sizeof(policy), entry->finding);
	entry->is_suppressed = policy == POLICY_SUPPRESS;
	request->number = append(&view->root->log, entry);
	if (policy == POLICY_REPORT ||
	    (policy == POLICY_ASK && !hand_over(view, listener, &fds, request))) {
		announce_print(view, fds.fd[LISTENER_STDERR], tally, entry);
		request->is_printed = true;
		hand_over(view, listener, &fds, request);
	}
	while (fds.count)
		view->ops->close(fds.fd[--fds.count]);
}

void announce_finish(struct view *view, const struct report_request *request, bool is_suppressed)
{
	struct explain_slot *slot = &view->root->log.slots[request->number % EXPLAIN_ENTRIES];
	struct explain_listener *listener = announce_listener(view, request->entry.pid);

	if (is_suppressed && atomic_load(&slot->stamp) == request->number + 1)
		slot->entry.is_suppressed = true;
	if (listener)
		count_down(listener);
}

void announce_await(struct explain_listener *listener)
{
	const uint64_t end_ns = clock_now_ns() + REPORTER_PATIENCE_NS;

	while (atomic_load(&listener->reports_due) && clock_now_ns() < end_ns)
		sys_trap(SYS_nanosleep, (long)&(struct timespec){ .tv_nsec = NS_PER_MS }, 0, 0, 0,
			 0, 0);
	if (clock_now_ns() >= end_ns)
		atomic_store(&listener->reports_due, 0);
}
