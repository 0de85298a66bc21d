#include "datapath/write_list.h"

#include "datapath/permit.h"
#include "datapath/responder.h"

/* A listed write takes a local key, a window with its region, and what an indirect key names. */
#define LISTED_WRITE_KEYS (3 + JOURNAL_PIECE_KEYS)

struct list {
	struct placer placer;
	struct executor *executor;
	struct qp *qp, *peer;
	struct request_run run;
	uint32_t bytes, inline_bytes;
	stripe_set stripes;
};

/* The target stays in the journal's scratch, where `add` finds it. */
static enum copy_result place_later(struct placer *placer UNUSED,
				    const struct arrived_data *arrival UNUSED)
{
	return COPY_DONE;
}

/* A later write of the list may replace the permits, so their keys are held as well. */
static bool use_permits(struct list *list, const struct send_request *request)
{
	const struct write_permits *permits = &list->qp->sender.permits;
	struct mapped_ends ends;

	if (!permits_use(list->executor, list->qp, request, &ends))
		return false;
	if (!request->is_inline)
		executor_hold_key(list->executor, permits->source.entry);
	executor_hold_key(list->executor, permits->target.entry);
	return true;
}

static bool check_keys(struct list *list, const struct send_request *request)
{
	struct scratch *scratch = journal_scratch(list->executor->journal);
	const uint32_t length = (uint32_t)request->length;
	const struct inbound inbound = { .remote = &request->remote,
					 .total = length,
					 .length = length,
					 .last = true,
					 .data = scratch->data.at,
					 .placer = &list->placer };

	executor_drop_kept_keys(list->executor);
	scratch->data.count = 0;
	if (requester_gather(list->executor, list->qp, request, 0, length, &scratch->data) !=
		    IBV_WC_SUCCESS ||
	    placement_execute(list->executor, list->peer, &inbound) != PLACEMENT_DONE)
		return false;
	permits_grant(list->executor, list->qp, request);
	return true;
}

/* The next request is read over this one, so its inline bytes need a place of their own. */
static bool keep_inline_data(struct list *list, const struct send_request *request)
{
	struct scratch *scratch = journal_scratch(list->executor->journal);
	uint8_t *kept = scratch->list.inline_data + list->inline_bytes;
	const uint32_t length = (uint32_t)request->length;

	if (length > LIST_INLINE_BYTES - list->inline_bytes)
		return false;
	scratch->data.at[0] = span_of_own(memcpy(kept, request->inline_data, length), length);
	list->inline_bytes += length;
	return true;
}

/* A request that would fail ends the list, and fails when it is at the head. This large
 * frame is gone before the next request is read, which may take much stack. */
static __attribute__((noinline, flatten)) bool admit(struct list *list,
						     struct send_request *request)
{
	return request_is_short_write(request) &&
	       requester_check(list->qp, request) == IBV_WC_SUCCESS &&
	       list->executor->key_count <= JOURNAL_MAX_KEYS - LISTED_WRITE_KEYS &&
	       (use_permits(list, request) || check_keys(list, request)) &&
	       (!request->is_inline || keep_inline_data(list, request));
}

/* Its frame is large too, so it follows `admit` and is not called from it. */
static __attribute__((noinline, flatten)) bool add(struct list *list,
						   const struct send_request *request)
{
	struct scratch *scratch = journal_scratch(list->executor->journal);
	const struct queue *queue = &list->qp->sender.queue;
	const uint32_t length = (uint32_t)request->length;

	if (!memory_list_add(list->executor, scratch->target.at, scratch->data.at, length))
		return false;
	list->stripes |= stripes_of(list->executor->view, scratch->target.at);
	list->bytes += length;
	list->run.slots += request->slots;
	list->run.packets += packet_count(length, list->qp->attr.path_mtu);
	list->run.payload += align_up(length, 4);
	scratch->list.ends[list->run.requests++] =
		(struct list_end){ list->bytes,
				   queue_after(queue, queue_cursor(queue), list->run.slots) };
	return true;
}

static void gather(struct list *list, void *ring, struct request_run *unsignalled)
{
	struct scratch *scratch = journal_scratch(list->executor->journal);
	const struct queue *queue = &list->qp->sender.queue;
	const uint32_t posted = queue_distance(queue, queue->seen);
	struct send_request *request = &scratch->request;
	bool is_signalled = list->qp->signal_all;

	while (request->slots <= posted - list->run.slots && admit(list, request) &&
	       add(list, request)) {
		is_signalled |= request->signaled;
		if (!is_signalled)
			*unsignalled = list->run;
		if (list->run.requests == LIST_WRITES || list->run.slots == posted)
			return;
		request = &scratch->list.request;
		sender_read(list->executor->view, list->qp, ring,
			    queue_cursor(queue) + list->run.slots, request);
	}
}

/* Returns how many writes have landed. A fault ends the call, and leaves the rest to go alone. */
static uint32_t land(const struct list *list)
{
	struct executor *executor = list->executor;
	struct landing_record *landing = &executor->journal->landing;
	const struct list_end *ends = journal_scratch(executor->journal)->list.ends;
	uint32_t count = list->run.requests;

	if (!executor_set(executor, landing->has_landed, false) ||
	    (list->stripes && !stripes_take(executor, list->stripes)))
		return 0;
	executor_publish(executor, landing->kind, LANDING_LIST);

	const uint64_t copied = memory_list_copy(executor);

	while (count && ends[count - 1].bytes > copied)
		count--;
	if (count) {
		landing->list_end = ends[count - 1].index;
		atomic_store_explicit(&landing->has_landed, true, memory_order_release);
		write_list_mark(executor, list->qp, landing->list_end);
	}
	executor_publish(executor, landing->kind, LANDING_NONE);
	if (list->stripes)
		stripes_release(executor, list->stripes);
	return count;
}

NOINLINE bool write_list_land(struct executor *executor, struct qp *qp, struct qp *peer, void *ring,
			      struct request_run *unsignalled)
{
	struct list list = { .placer = { place_later }, executor, qp, peer };
	struct scratch *scratch = journal_scratch(executor->journal);
	const uint32_t ring_owner = qp->sender.queue.place.process;

	*unsignalled = (struct request_run){ 0 };
	scratch->batch.count = 0;
	/* Reading another process's ring would take the batch. */
	if ((!ring_owner || ring_owner == executor->view->self) && !peer->moves_no_bytes)
		gather(&list, ring, unsignalled);

	const uint32_t landed = list.run.requests > 1 ? land(&list) : 0;

	if (landed < unsignalled->requests)
		unsignalled->requests = 0;
	/* What kept this write out will mostly keep the next out too. */
	executor->makes_no_lists = !landed && list.run.requests != 1;
	executor_drop_keys(executor, 0);
	return landed;
}
