/* datapath/wire_post.c: a program's thread sends a queue pair's packets from the socket that the
 * service has lent. Packets count as sent only once it has committed that, so the worst that relief
 * brings about is a duplicate. */
#include "datapath/wire.h"

#include "base/sys.h"
#include "datapath/completer.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

/* A burst of so many packets takes long enough to make a lease look deserted. */
#define STREAM_PACKETS 8
/* A thread that keeps posting also reads a lent socket this often. */
#define POLL_INTERVAL_NS (20 * NS_PER_US)

void courier_count(struct courier *courier, struct qp *qp, struct traffic *counter,
		   const struct packet *packets, uint32_t count)
{
	struct executor *executor = &courier->executor;
	uint64_t bytes = counter->bytes;

	for (uint32_t i = 0; i < count; i++)
		bytes += packet_transport_bytes(&packets[i]) - BTH_BYTES - ICRC_BYTES;
	qp_will_count(executor, qp);
	executor_set(executor, counter->packets, counter->packets + count);
	executor_set(executor, counter->bytes, bytes);
}

uint32_t courier_admit(const struct courier *courier, const struct qp *qp,
		       const struct packet *packets, uint32_t count)
{
	uint32_t admitted = 0;

	for (const struct packet *packet = packets; admitted < count; packet++, admitted++)
		if (packet->dest_qpn != qp->number || packet->fecn || packet->becn ||
		    network_has_ecn_mark(&packet->network) ||
		    admission_of(courier->executor.view, qp, courier->port, packet->opcode,
				 packet->pkey, &packet->network) != ADMISSION_GRANTED)
			break;
	return admitted;
}

/* Only the service knows how much all sockets together may leave in the interface's queue. */
static bool is_backed_up(int fd)
{
	int bytes = 0;

	return sys_trap(SYS_ioctl, fd, SIOCOUTQ, (long)&bytes, 0, 0, 0) || bytes;
}

/* The fence covers the first message's pieces, and the call ends with a message that fails. */
static uint32_t send_batch(struct courier *courier, int fd)
{
	struct executor *executor = &courier->executor;
	struct udp_batch *batch = &courier->batch;
	struct msghdr *first = &batch->messages->msg_hdr;
	struct iovec *call = executor->journal->call;

	call->iov_len = batch->pieces->iov_len;
	memcpy(call + 1, batch->pieces + 1, (first->msg_iovlen - 1) * sizeof(*call));
	first->msg_iov = call;

	const long runs = executor_call_messages(executor, batch->pieces->iov_base, SYS_sendmmsg,
						 fd, batch->messages, batch->run_count);

	return runs > 0 ? udp_batch_count_packets(batch, (uint32_t)runs) : 0;
}

/* Requests are counted ahead, since a poster mostly loses its processor as its call returns. If it
 * is relieved then, they may never be sent again. */
static NOINLINE void count_requests(struct courier *courier, struct qp *qp, uint32_t count)
{
	courier->counted = qp->sender.counters.sent;
	courier_count(courier, qp, &qp->sender.counters.sent, courier->burst.packets, count);
}

static NOINLINE void recount_requests(struct courier *courier, struct qp *qp, uint32_t count)
{
	executor_set(&courier->executor, qp->sender.counters.sent.packets,
		     courier->counted.packets);
	executor_set(&courier->executor, qp->sender.counters.sent.bytes, courier->counted.bytes);
	count_requests(courier, qp, count);
}

/* Sends the burst's requests, and the ACK that may follow them. Returns how many have left. */
static uint32_t send_packets(struct courier *courier, struct qp *qp, uint32_t requests,
			     bool has_ack)
{
	const bool follows_others =
		requests && courier->outbound.acked_psn != courier->outbound.fresh_psn;
	struct executor *executor = &courier->executor;
	const struct wire_source source = loan_source(qp);
	const struct udp_origin origin = { inlet_of(executor->view, source.rail)->scope,
					   source.port, source.features };
	/* The packets of a fenced poster may be made of anything. */
	struct peer_fd *socket =
		!executor_is_fenced(executor) && export_alive(executor->view->root, source.export)
			? peer_fd_get(executor, source.export, PEER_FD_IF_CHEAP)
			: NULL;
	uint32_t sent = 0;

	if (!socket)
		return 0;
	if (!follows_others || !is_backed_up(socket->fd)) {
		udp_batch_fill(&courier->batch, origin, courier->burst.packets, requests + has_ack,
			       JOURNAL_CALL_PIECES / 2);
		if (requests)
			count_requests(courier, qp, requests);
		sent = send_batch(courier, socket->fd);
		if (sent < requests)
			recount_requests(courier, qp, sent);
	}
	peer_fd_put(socket);
	return sent;
}

/* Returns true with the receiver locked, and the ACK that it owes in `ack`. */
static NOINLINE bool begin_ack(struct courier *courier, struct qp *qp, struct packet *ack)
{
	struct executor *executor = &courier->executor;

	if (!qp->loan.ack_due_ns || receiver_lock(executor, qp, qp->number) != RECEIVER_LOCKED)
		return false;
	if (!qp->loan.ack_due_ns || !loan_holds(executor->view, qp)) {
		receiver_unlock(executor, qp);
		return false;
	}
	*ack = packet_blank(executor->view, qp, &qp->path, qp->loan.sends_ect);
	ack->opcode = (uint8_t)(qp->service.transport | OPCODE_ACK);
	ack->psn = (qp->receiver.psn - 1) & qp->psn_mask;
	ack->msn = qp->receiver.msn;
	ack->syndrome = receiver_credit_syndrome(executor, qp);
	return true;
}

static void end_ack(struct courier *courier, struct qp *qp, const struct packet *ack, bool has_left)
{
	if (has_left) {
		executor_set(&courier->executor, qp->loan.ack_due_ns, 0);
		courier_count(courier, qp, &qp->receiver.counters.sent, ack, 1);
	}
	receiver_unlock(&courier->executor, qp);
}

void courier_acknowledge(struct courier *courier, struct qp *qp)
{
	struct packet *ack = courier->burst.packets;

	if (begin_ack(courier, qp, ack))
		end_ack(courier, qp, ack, send_packets(courier, qp, 0, true));
	if (qp->loan.ack_due_ns)
		service_request_post(courier->executor.view, &qp->service_flags);
}

static uint8_t *choose_buffer(struct packet_output *output UNUSED, uint32_t bytes UNUSED,
			      uint8_t *spare)
{
	return spare;
}

static void keep_lease(struct courier *courier, const struct qp *qp)
{
	struct inlet *inlet = inlet_of(courier->executor.view, loan_source(qp).rail);

	if (!inlet_is_lent(inlet, courier->requester.now_ns))
		return;
	executor_set(&courier->executor, inlet->polled_ns, courier->requester.now_ns);
	courier->has_streamed = true;
}

/* An ACK is shorter than a request, so it can be the last segment of the same message. */
static uint32_t transmit(struct packet_output *output, const struct packet *packets UNUSED,
			 uint32_t count)
{
	struct courier *courier = container_of(output, struct courier, output);
	struct qp *qp = courier->requester.qp;
	struct packet *ack = courier->burst.packets + count;
	const bool has_ack = count < BURST_PACKETS && begin_ack(courier, qp, ack);
	const uint32_t sent = send_packets(courier, qp, count, has_ack);

	if (has_ack)
		end_ack(courier, qp, ack, sent > count);
	if (!sent)
		return 0;
	loan_note_answer(&courier->executor, qp, courier->requester.now_ns);
	/* The time-out must not count the time for which this thread was stopped before. */
	courier->requester.now_ns = clock_now_ns();
	if (sent >= STREAM_PACKETS)
		keep_lease(courier, qp);
	return MIN(sent, count);
}

struct courier *courier_begin(struct view *view, uint64_t now_ns)
{
	struct courier *all = view->couriers;

	for (struct courier *courier = all; all && courier < all + COURIERS; courier++) {
		if (atomic_exchange_explicit(&courier->is_taken, true, memory_order_acquire))
			continue;
		if (!executor_begin(&courier->executor, view)) {
			atomic_store(&courier->is_taken, false);
			return NULL;
		}
		/* A poller is in its slot nearly all the time. */
		executor_drop_bias(&courier->executor);
		courier->requester =
			(struct requester){ view,   &courier->executor, NULL, &courier->outbound,
					    now_ns, &courier->output };
		courier->output.choose_buffer = choose_buffer;
		courier->output.transmit = transmit;
		courier->has_streamed = false;
		return courier;
	}
	return NULL;
}

void courier_end(struct courier *courier)
{
	struct view *view = courier->executor.view;
	const struct peer_wish wish = courier->executor.wish;

	executor_end(&courier->executor);
	atomic_store_explicit(&courier->is_taken, false, memory_order_release);
	if (unlikely(wish.id))
		peer_cache_fetch(view, wish);
}

/* The service's promise also shows that this thread's clock agrees with the service's. */
static bool may_run_sender(const struct courier *courier, const struct qp *qp)
{
	const struct wire_loan *loan = &qp->loan;
	const uint64_t now_ns = courier->requester.now_ns;

	return loan_holds(courier->executor.view, qp) && qp_state(qp) == IBV_QPS_RTS &&
	       qp->sender.owner != OWNER_POSTERS && now_ns >= loan->watched_from_ns &&
	       now_ns < loan->watched_until_ns;
}

/* Returns false if something is left for the service. */
static bool run_sender(struct courier *courier, struct qp *qp, const struct packet *responses,
		       uint32_t *count)
{
	struct executor *executor = &courier->executor;
	const struct requester *requester = &courier->requester;
	const uint32_t offered = *count;
	void *ring = queue_ring(executor, &qp->sender.queue);

	*count = 0;
	if (!ring || !may_run_sender(courier, qp) || !sender_settle(executor, qp) ||
	    courier_admit(courier, qp, responses, offered) < offered)
		return false;
	courier->requester.qp = qp;
	courier->outbound = qp->sender.outbound;
	courier->output.sends_ect = qp->loan.sends_ect;
	if (offered) {
		*count = completer_receive(requester, responses, offered);
		wire_commit_sender(requester, NULL);
		courier_count(courier, qp, &qp->sender.counters.received, responses, *count);
	}
	return *count == offered && requester_send_fresh(requester, ring, &courier->burst);
}

uint32_t courier_run_sender(struct courier *courier, struct qp *qp, const struct packet *responses,
			    uint32_t count)
{
	struct executor *executor = &courier->executor;
	struct view *view = executor->view;
	bool is_done = false;

	executor_set(executor, executor->journal->qp, arena_ref(&view->arena, qp));
	if (lock_take(executor, &qp->sender.lock)) {
		is_done = run_sender(courier, qp, responses, &count);
		lock_release(executor, &qp->sender.lock);
	} else {
		count = 0;
	}
	if (!is_done)
		service_request_post(view, &qp->service_flags);
	return count;
}

static void poll_after_post(void *view)
{
	wire_poll(view);
}

bool wire_post(struct view *view, struct qp *qp)
{
	if (!view->couriers || !loan_holds(view, qp))
		return false;
	/* This pairs with the fence between ceasing to watch and the last look at the ring. */
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load(&qp->sender.owner) != OWNER_SERVICE)
		return false;

	const struct inlet *inlet = inlet_of(view, loan_source(qp).rail);
	const uint64_t now_ns = clock_now_ns();
	struct courier *courier = courier_begin(view, now_ns);

	if (!courier)
		return false;
	courier_run_sender(courier, qp, NULL, 0);
	courier_acknowledge(courier, qp);

	const bool is_poll_due =
		courier->has_streamed ||
		(inlet_is_lent(inlet, now_ns) && now_ns > inlet->polled_ns + POLL_INTERVAL_NS);

	courier_end(courier);
	if (is_poll_due)
		view->ops->call_deeply(poll_after_post, view);
	return true;
}
