#include "core/qp.h"

#include "check/check.h"
#include "core/gathering.h"
#include "core/region.h"
#include "core/registry.h"
#include "core/ring.h"

#include <errno.h>
#include <stdlib.h>

static int check_request(struct ucontext *context, const struct qp_request *request)
{
	const struct device *device = context->device;
	const struct ibv_qp_cap *cap = &request->cap;

	if (request->type == QPT_DCT)
		return request->srq
			       ? 0
			       : decline(device, EINVAL,
					 "a DC target takes its receives from an SRQ; set srq");
	if (check_limit(device, "max_send_wr", cap->max_send_wr, 0, LIMIT_QP_WR) ||
	    check_limit(device, "max_send_sge", cap->max_send_sge, 0, LIMIT_SGE))
		return -EINVAL;
	if (!request->srq &&
	    (check_limit(device, "max_recv_wr", cap->max_recv_wr, 0, LIMIT_QP_WR) ||
	     check_limit(device, "max_recv_sge", cap->max_recv_sge, 0, LIMIT_SGE)))
		return -EINVAL;
	if (cap->max_inline_data > device_limit(device, LIMIT_INLINE) &&
	    !limit_is_users(&device->identity.limits, LIMIT_INLINE)) {
		context->refused_inline = cap->max_inline_data;
		context->refused_at = stack_of_call(&device->registry->view);
		return decline_probe(device, EINVAL);
	}
	return check_limit(device, "max_inline_data", cap->max_inline_data, 0, LIMIT_INLINE);
}

/* The provider maps the receive ring first; see heap_alloc_ring for why the order matters. */
static bool create_queues(const struct ucontext *context, struct qp *qp,
			  const struct qp_request *request)
{
	struct device *device = context->device;
	struct queue *recv = &qp->own_queue.guarded.queue;

	qp->own_queue = (struct srq){ .guarded.queue.role = QUEUE_RECV, .pd = qp->pd };
	qp->sender.queue = (struct queue){ .role = QUEUE_SEND,
					   .place = request->send_place,
					   .mask = request->cap.max_send_wr,
					   .is_tight = context->chaos.salt,
					   .is_stamped = device->registry->has_timed_programs,
					   .max_sge = (uint8_t)request->cap.max_send_sge,
					   .max_inline = (uint16_t)request->cap.max_inline_data };
	if (!request->srq && qp->service.receives == RECEIVES_ATTACHED) {
		recv->place = request->recv_place;
		recv->mask = request->cap.max_recv_wr;
		recv->is_tight = context->chaos.salt;
		recv->max_sge = (uint8_t)request->cap.max_recv_sge;
		if (!queue_create(device, recv))
			return false;
	}
	if (!qp->service.sends)
		qp->sender.queue = (struct queue){ .role = QUEUE_SEND };
	if (!qp->service.sends || queue_create(device, &qp->sender.queue))
		return true;
	queue_destroy(device, recv);
	return false;
}

static void count_users(struct qp_record *record, int change)
{
	if (!record->send_cq)
		return;
	record->send_cq->resource.users += (uint32_t)change;
	record->recv_cq->resource.users += (uint32_t)change;
	if (record->srq)
		record->srq->resource.users += (uint32_t)change;
}

/* A poster with a stale number may be holding a lock of this entry, so those are left alone. */
static void bring_to_life(struct qp_record *record, struct qp *qp, uint64_t user_handle)
{
	struct ucontext *context = record->resource.context;
	struct registry *registry = context->device->registry;

	record->qp = qp;
	record->ordinal = ++context->qps_made;
	list_init(&record->memberships);
	list_init(&record->counted_flows);
	qp->errors = 0;
	qp->max_message = adapter_max_message(device_adapter(context->device));
	qp->counts_requests = device_adapter(context->device)->card != NULL;
	qp->retransmissions = 0;
	qp->context = context->id;
	qp->sender.was_direct = false;
	qp->receiver.drops_freely = false;
	qp->receiver.request.srq = 0;
	qp->pid = context->pid;
	qp->hca = arena_ref(&registry->view.arena, context->device->hca);
	qp->checked = explain_is_checked(&registry->view, context->pid);
	*check_state_at(&registry->view, context->device->hca, record->resource.number) =
		(struct check_state){ 0 };
	qp_chaos_init(record);
	qp->user_handle = user_handle;
	resource_listen(&record->resource, &qp->service_flags, user_handle,
			registry->hooks.qp_work);
	atomic_store(&qp->number, qp->generation << QPN_INDEX_BITS | record->resource.number);
	occupancy_add_qp(&registry->view, qp);
}

int qp_create(struct resource *pd, const struct qp_request *request, struct qp_record **created)
{
	struct device *device = pd->context->device;
	const struct arena *arena = &device->registry->view.arena;
	const int status = check_request(pd->context, request);

	if (status)
		return status;

	struct qp_record *record = resource_create(pd->context, RESOURCE_QP, sizeof(*record), pd);

	if (!record)
		return -ENOMEM;

	struct qp *qp = resource_entry(&record->resource);

	qp->pd = pd->number;
	qp->type = request->type;
	qp->service = service_types[qp->type];
	if (!create_queues(pd->context, qp, request)) {
		resource_free(&record->resource);
		return -ENOMEM;
	}
	record->send_cq = request->send_cq;
	record->recv_cq = request->recv_cq;
	record->srq = qp->service.receives == RECEIVES_ATTACHED ? request->srq : NULL;
	count_users(record, 1);
	qp->xrc_domain = 0;
	qp->send_cq = arena_ref(arena, request->send_cq->cq);
	qp->recv_cq = arena_ref(arena, request->recv_cq->cq);
	qp->srq = qp->service.receives != RECEIVES_ATTACHED
			  ? 0
			  : arena_ref(arena, request->srq ? request->srq->srq : &qp->own_queue);
	qp->shares_queue = record->srq != NULL;
	qp->dc.access_key = request->access_key;
	qp->signal_all = request->signal_all;
	qp->moves_no_bytes = request->moves_no_bytes;
	record->blocks_own_multicast = request->blocks_own_multicast;
	qp->receiver.tag = request->receive_tag;
	bring_to_life(record, qp, request->user_handle);
	*created = record;
	return 0;
}

int qp_create_target(struct ucontext *context, uint32_t xrc_domain, struct qp_record **created)
{
	struct qp_record *record = resource_create(context, RESOURCE_QP, sizeof(*record), NULL);

	if (!record)
		return -ENOMEM;

	struct qp *qp = resource_entry(&record->resource);

	qp->type = IBV_QPT_XRC_RECV;
	qp->service = service_types[qp->type];
	qp->xrc_domain = xrc_domain;
	qp->pd = qp->send_cq = qp->recv_cq = qp->srq = 0;
	qp->own_queue = (struct srq){ .guarded.queue.role = QUEUE_RECV };
	qp->sender.queue = (struct queue){ .role = QUEUE_SEND };
	qp->shares_queue = true;
	qp->signal_all = false;
	qp->moves_no_bytes = false;
	qp->receiver.tag = 0;
	bring_to_life(record, qp, 0);
	*created = record;
	return 0;
}

struct qp_record *qp_record_find(const struct device *device, uint32_t qpn)
{
	struct qp_record *record = pool_find(&device->pools[RESOURCE_QP], qpn_index(qpn));

	return record && record->qp->number == qpn ? record : NULL;
}

struct qp_record *qp_record_of(struct view *view, const struct qp *qp)
{
	return qp_record_find(registry_of(view)->devices[qp_hca(view, qp)->index], qp->number);
}

struct ibv_qp_cap qp_capabilities(const struct qp *qp)
{
	const struct queue *recv = &qp->own_queue.guarded.queue;

	return (struct ibv_qp_cap){ .max_send_wr = qp->sender.queue.capacity,
				    .max_send_sge = qp->sender.queue.max_sge,
				    .max_inline_data = qp->sender.queue.max_inline,
				    .max_recv_wr = recv->capacity,
				    .max_recv_sge = recv->max_sge };
}

/* Without --check, a request that is held for inspection would have left by now. */
static bool end_hold(struct qp_record *record)
{
	struct qp *qp = record->qp;

	if (qp->sender.held_until_ns)
		qp->sender.held_until_ns = 1;
	return qp->sender.held_until_ns;
}

void qp_catch_up(struct qp_record *record)
{
	struct timers *timers = &resource_registry(&record->resource)->loop->timers;
	struct timer *work = &record->resource.work;
	const bool due = end_hold(record) || (timer_armed(work) && work->due_ns <= timers->now_ns);

	if (qp_state(record->qp) == IBV_QPS_RTS &&
	    (due || service_is_requested(&record->qp->service_flags))) {
		timer_cancel(timers, work);
		work->expire(work);
	}
}

bool qp_complete_late_work(struct qp_record *record)
{
	struct timer *work = &record->resource.work;

	qp_catch_up(record);
	if (!record->qp->is_chaotic)
		return gathering_finish(record->resource.context);
	/* The program may have seen the message whose acknowledgement still waits. */
	if (record->chaos.replies_ns) {
		record->chaos.replies_ns = 1;
		timer_cancel(&resource_registry(&record->resource)->loop->timers, work);
		work->expire(work);
	}
	return placement_finish(record) && completions_deliver(record->resource.context);
}

bool qp_quiesce(struct qp_record *record)
{
	struct executor *executor = &resource_view(&record->resource)->executor;
	struct qp *qp = record->qp;

	if (lock_take(executor, &qp->sender.lock)) {
		if (lock_take(executor, &qp->receiver.lock)) {
			if (unlikely(qp->loan.ack_due_ns))
				record->extension->send_held_ack(record->extension);
			qp->revision++;
			qp->sender.shortcut.generation = 0;
			return true;
		}
		lock_release(executor, &qp->sender.lock);
	}
	lock_reserve(&qp->sender.lock);
	lock_reserve(&qp->receiver.lock);
	return false;
}

void qp_resume(struct qp_record *record)
{
	struct executor *executor = &resource_view(&record->resource)->executor;

	intercept_review(record);
	device_note_use(record->resource.context->device);
	lock_release(executor, &record->qp->receiver.lock);
	lock_release(executor, &record->qp->sender.lock);
}

static uint8_t responder_order(uint8_t depth)
{
	return log2_ceil((depth + HCA_RESPONDER_UNIT - 1U) / HCA_RESPONDER_UNIT);
}

bool qp_set_responder_depth(struct qp_record *record, uint8_t depth)
{
	struct device *device = record->resource.context->device;
	uint32_t unit = 0;

	if (depth && record->responder_depth &&
	    responder_order(depth) == responder_order(record->responder_depth))
		return true;
	if (depth && !buddy_alloc(&device->responder, responder_order(depth), &unit))
		return false;
	/* An extent is aligned to its size, so it lies in one leaf. */
	if (depth && !heap_fill_table(&device->registry->heap, &device->hca->responder,
				      unit * HCA_RESPONDER_UNIT)) {
		buddy_free(&device->responder, responder_order(depth), unit);
		return false;
	}
	if (record->responder_depth)
		buddy_free(&device->responder, responder_order(record->responder_depth),
			   record->qp->responder_start / HCA_RESPONDER_UNIT);
	record->responder_depth = depth;
	record->qp->responder_start = unit * HCA_RESPONDER_UNIT;
	return true;
}

void qp_record_set_polled(struct qp_record *record, bool polled)
{
	resource_registry(&record->resource)->polled_qps += (uint32_t)(polled - record->polled);
	record->polled = polled;
}

void qp_reset(struct qp_record *record)
{
	struct executor *executor = &resource_view(&record->resource)->executor;
	struct qp *qp = record->qp;

	qp_update_counters(record);
	qp_summarize(record);
	intercept_forget(record);
	taps_forget_qp(record);
	qp_chaos_reset(record);
	free(record->trail);
	record->trail = NULL;
	qp_set_active(executor, qp, false);
	qp_set_responder_depth(record, 0);
	qp_record_set_polled(record, false);
	atomic_store(&qp->state, IBV_QPS_RESET);
	qp->attr = (struct ibv_qp_attr){ 0 };
	memset(&qp->path, 0, sizeof(qp->path));
	qp->dc.ah = 0;
	qp->dc.is_open = false;
	qp->dc.claimant = 0;
	memset(&qp->loan, 0, sizeof(qp->loan));
	if (record->extension)
		record->extension->destroy(record->extension);
	record->extension = NULL;
	atomic_store(&qp->sender.owner, OWNER_POSTERS);
	qp->psn_mask = PSN_MASK;
	qp->has_failed = false;
	qp->sender.pending.wc.status = qp->receiver.pending.wc.status = IBV_WC_SUCCESS;
	qp->sender.psn = 0;
	qp->sender.held_until_ns = 0;
	qp->sender.placed = 0;
	qp->sender.engaged = false;
	qp->sender.awaited_slot = 0;
	qp->sender.has_landed_list = false;
	qp->receiver.psn = 0;
	qp->receiver.msn = 0;
	qp->receiver.established = false;
	qp->receiver.last_wqe_reported = false;
	stage_set(executor, &qp->sender.pending.stage, PHASE_IDLE);
	stage_set(executor, &qp->receiver.pending.stage, PHASE_IDLE);
}

bool qp_forget_completions(struct qp_record *record)
{
	struct view *view = resource_view(&record->resource);
	struct executor *executor = &view->executor;

	if (!record->send_cq || !queue_format(view, &record->qp->sender.queue)->count_completions)
		return true;

	struct cq *send_cq = record->send_cq->cq, *recv_cq = record->recv_cq->cq;

	if (!lock_take_fairly(executor, &send_cq->guarded.lock))
		return false;

	const bool has_both =
		recv_cq == send_cq || lock_take_fairly(executor, &recv_cq->guarded.lock);

	if (has_both)
		cq_forget_qp(view, send_cq, record->qp->number);
	if (has_both && recv_cq != send_cq) {
		cq_forget_qp(view, recv_cq, record->qp->number);
		lock_release(executor, &recv_cq->guarded.lock);
	}
	lock_release(executor, &send_cq->guarded.lock);
	return has_both;
}

/* A window of type 2B stays bound when its queue pair goes, but must not pass to the next one that
 * gets the number. */
static void disown_mws(const struct qp_record *record)
{
	list_for_each(mw, &record->resource.context->resources[RESOURCE_MW], struct key_record,
		      resource.link)
		if (atomic_load(&mw->entry->valid_key) && mw->entry->qpn == record->qp->number)
			mw->entry->qpn = 0;
}

int qp_release(struct qp_record *record)
{
	struct device *device = record->resource.context->device;
	struct qp *qp = record->qp;

	if (!qp_complete_late_work(record))
		return -EINPROGRESS;
	observer_end(&record->resource.observer);
	if (!qp_quiesce(record))
		return -EINPROGRESS;
	if (!qp_forget_completions(record)) {
		qp_resume(record);
		return -EINPROGRESS;
	}
	if (record->endpoint)
		record->endpoint->destroy(record->endpoint);
	qp_note_end(record);
	disown_mws(record);
	inspect_last_completions(&device->registry->view, qp, true);
	occupancy_remove_qp(&device->registry->view, qp);
	/* The taps name it by its number. */
	taps_drain(device->registry);
	atomic_store(&qp->number, 0);
	qp->generation = (qp->generation + 1) % QPN_GENERATIONS;
	qp_reset(record);
	if (device->registry->qp_has_gone)
		device->registry->qp_has_gone(record);
	qp->sender.counters = (struct traffic_counters){ 0 };
	qp->receiver.counters = (struct traffic_counters){ 0 };
	memset(qp->receiver.tallies, 0, sizeof(qp->receiver.tallies));
	queue_destroy(device, &qp->sender.queue);
	queue_destroy(device, &qp->own_queue.guarded.queue);
	count_users(record, -1);
	qp_resume(record);
	return 0;
}
