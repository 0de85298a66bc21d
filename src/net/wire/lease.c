#include "net/wire/lease.h"

#include <poll.h>

#define STREAK_TO_LEND 4
/* A thread that has not polled for this long has gone to do something else. */
#define ABSENCE_NS (60 * NS_PER_US)
/* Looks grow rarer with the lease's age, so what a deserted one delays is a small share of that. */
#define SOONEST_LOOK_NS (100 * NS_PER_US)
#define LATEST_LOOK_NS NS_PER_MS
#define SENDERS_LOOK_NS (700 * NS_PER_US)
#define LOOKS_PER_AGE 4
#define IDLE_NS (10 * NS_PER_MS)
#define LOCK_RETRY_NS (20 * NS_PER_US)

#define WORTHWHILE_MESSAGES 32
#define SHORTEST_BAN_NS (100 * NS_PER_US)
#define LONGEST_BAN_NS (8 * NS_PER_MS)
#define BAN_PER_DELAY 4

static struct timers *timers_of(const struct wire_lease *lease)
{
	return &lease->registry->loop->timers;
}

/* The hint may be newer than `now_ns`, but a thread with another clock does not count. */
static bool is_polled(const struct wire_lease *lease, uint64_t now_ns)
{
	const uint64_t polled_ns = lease->inlet->polled_ns;

	return polled_ns + ABSENCE_NS > now_ns && polled_ns < now_ns + LEASE_LIMIT_NS;
}

static void renew(struct wire_lease *lease, uint64_t now_ns)
{
	const uint64_t share_ns = (now_ns - lease->began_ns) / LOOKS_PER_AGE;

	atomic_store(&lease->inlet->lent_ns, now_ns);
	timer_arm(timers_of(lease), &lease->look,
		  now_ns + MIN(MAX(share_ns, SOONEST_LOOK_NS), LATEST_LOOK_NS));
}

/* A request that comes while nobody polls would have to wait under a lease. A response mostly
 * matters to nobody until someone polls. */
void wire_lease_consider(struct wire_lease *lease, bool had_requests)
{
	const uint64_t now_ns = timers_of(lease)->now_ns, polled_ns = lease->inlet->polled_ns;

	if (polled_ns != lease->polled_ns && is_polled(lease, now_ns))
		lease->streak++;
	else if (had_requests)
		lease->streak = 0;
	lease->polled_ns = polled_ns;
	if (lease->streak < STREAK_TO_LEND)
		return;
	lease->streak = 0;
	if (now_ns < lease->banned_until_ns || loop_change(lease->registry->loop, lease->socket, 0))
		return;
	lease->busy_ns = now_ns;
	/* We may first fill a cwnd on the poller's processor, and only responses would wait. */
	lease->began_ns = had_requests ? now_ns : now_ns - LOOKS_PER_AGE * SENDERS_LOOK_NS;
	lease->first_messages = lease->messages = lease->inlet->messages;
	lease->is_deserted = false;
	renew(lease, now_ns);
}

static struct qp *find_debtor(const struct wire_lease *lease)
{
	const shm_ref debtor = lease->inlet->debtor;
	struct qp *qp = debtor ? arena_at(&lease->registry->view.arena, debtor) : NULL;

	return qp && qp->loan.ack_due_ns ? qp : NULL;
}

static void ban(struct wire_lease *lease, uint64_t delay_ns)
{
	const bool was_worthwhile =
		lease->inlet->messages - lease->first_messages >= WORTHWHILE_MESSAGES;

	lease->ban_ns =
		backoff_double(was_worthwhile ? 0 : lease->ban_ns, SHORTEST_BAN_NS, LONGEST_BAN_NS);
	lease->ban_ns = MIN(MAX(lease->ban_ns, BAN_PER_DELAY * delay_ns), LONGEST_BAN_NS);
	lease->banned_until_ns = timers_of(lease)->now_ns + lease->ban_ns;
}

/* What pollers have read comes before what is still in the socket. */
static void take_back(struct wire_lease *lease)
{
	struct view *view = &lease->registry->view;
	struct inlet *inlet = lease->inlet;
	const uint64_t now_ns = timers_of(lease)->now_ns;

	atomic_store(&inlet->lent_ns, 0);
	if (!lock_take(&view->executor, &inlet->lock)) {
		timer_arm_after(timers_of(lease), &lease->look, LOCK_RETRY_NS);
		return;
	}

	const bool has_delayed = lease->is_deserted &&
				 (inlet->is_full ||
				  poll(&(struct pollfd){ lease->socket->fd, POLLIN, 0 }, 1, 0) > 0);
	struct qp *debtor = find_debtor(lease);

	ban(lease, has_delayed ? now_ns - MIN(now_ns, lease->polled_ns) : 0);
	timer_cancel(timers_of(lease), &lease->look);
	if (debtor)
		service_request_post(view, &debtor->service_flags);
	if (inlet->is_full)
		lease->take_rest(lease->socket, inlet);
	inlet->is_full = false;
	lock_release(&view->executor, &inlet->lock);
	loop_change(lease->registry->loop, lease->socket, EPOLLIN);
}

static void look(struct timer *timer)
{
	struct wire_lease *lease = container_of(timer, struct wire_lease, look);
	const struct inlet *inlet = lease->inlet;
	const uint64_t now_ns = timers_of(lease)->now_ns;
	struct qp *debtor = find_debtor(lease);

	if (inlet->messages != lease->messages)
		lease->busy_ns = now_ns;
	lease->messages = inlet->messages;
	if (inlet->lent_ns) {
		lease->is_deserted = !is_polled(lease, now_ns);
		lease->polled_ns = inlet->polled_ns;
	}
	/* This need not wait for a stopped poller that has the inlet. */
	if (debtor && debtor->loan.ack_due_ns <= now_ns)
		service_request_post(&lease->registry->view, &debtor->service_flags);
	if (!inlet->lent_ns || lease->is_deserted || now_ns - lease->busy_ns > IDLE_NS)
		take_back(lease);
	else
		renew(lease, now_ns);
}

void wire_lease_end(struct wire_lease *lease)
{
	if (wire_lease_is_running(lease))
		take_back(lease);
}

void wire_lease_init(struct wire_lease *lease)
{
	timer_init(&lease->look, look);
}

void wire_lease_destroy(struct wire_lease *lease)
{
	timer_cancel(timers_of(lease), &lease->look);
	atomic_store(&lease->inlet->lent_ns, 0);
}
