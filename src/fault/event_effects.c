#include "fault/event_effects.h"

#include "core/migration.h"
#include "fault/port_change.h"
#include "net/cable.h"

#include <stdlib.h>

#define for_each_qp(entry, context)                                                                \
	list_for_each(entry, &(context)->resources[RESOURCE_QP], struct resource, link)

struct pulled_cable {
	struct pulled_cable *next;
	struct port_name name;
	uint8_t number;
};

static struct qp_record *as_qp(struct resource *resource)
{
	return container_of(resource, struct qp_record, resource);
}

void event_kill_device(struct device *device)
{
	list_for_each(context, &device->contexts, struct ucontext, link) {
		if (context->is_lost)
			continue;
		context->is_lost = true;
		ucontext_send_event(context, IBV_EVENT_DEVICE_FATAL, 0);
		for_each_qp(entry, context) qp_fail(&device->registry->view, as_qp(entry)->qp);
	}
}

static void note_pulled(struct fault *fault, const struct port_name *name, uint8_t number)
{
	struct pulled_cable *cable = malloc(sizeof(*cable));

	if (!cable)
		return;
	*cable = (struct pulled_cable){ fault->pulled, *name, number };
	fault->pulled = cable;
}

void event_release_cables(struct fault *fault, bool puts_back)
{
	while (fault->pulled) {
		struct pulled_cable *cable = fault->pulled;

		fault->pulled = cable->next;
		if (puts_back)
			cable_plug(&cable->name, cable->number, true);
		free(cable);
	}
}

/* False if the port is as the event says already, or has no cable. */
static bool move_cable(struct fault *fault, struct device *device, uint8_t port, bool plugged)
{
	struct node *node = device->node;
	const struct port_name name = { .place = node->place, .node = node->place ? NULL : node };
	const uint8_t number = cable_number_of(device, port);

	if (plugged == (hca_port(device->hca, port)->state == IBV_PORT_ACTIVE) ||
	    !cable_exists(&name, number))
		return false;
	cable_plug(&name, number, plugged);
	if (!plugged)
		note_pulled(fault, &name, number);
	return true;
}

/* A change raises its own event. */
static void hit_port(struct fault *fault, struct device *device, uint8_t port,
		     enum ibv_event_type type)
{
	const bool changed =
		type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_PORT_ACTIVE
			? move_cable(fault, device, port, type == IBV_EVENT_PORT_ACTIVE)
			: port_change(device, port, type);

	if (!changed)
		device_raise_event(device, type, port);
}

/* A CQ or SRQ that breaks takes the queue pairs that use it along (C11-38, C11-41). */
static void break_queue(struct resource *queue, enum ibv_event_type type)
{
	struct view *view = resource_view(queue);

	service_request_event(view, queue->service_flags, type);
	resource_report_events(queue);
	for_each_qp(entry, queue->context)
	{
		const struct qp_record *record = as_qp(entry);

		if (qp_state(record->qp) != IBV_QPS_RESET && record->send_cq &&
		    (&record->send_cq->resource == queue || &record->recv_cq->resource == queue ||
		     (record->srq && &record->srq->resource == queue)))
			qp_fail_with_event(view, record->qp, IBV_EVENT_QP_FATAL);
	}
}

/* The queue pair is seized. */
static void hit_qp(struct qp_record *record, enum ibv_event_type type)
{
	struct view *view = resource_view(&record->resource);
	struct qp *qp = record->qp;

	switch (type) {
	case IBV_EVENT_CQ_ERR:
		record->send_cq->cq->overrun = true;
		break_queue(&record->send_cq->resource, type);
		break;
	case IBV_EVENT_SRQ_ERR:
		break_queue(&record->srq->resource, type);
		break;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		record->srq->srq->limit = 0;
		service_request_event(view, &record->srq->srq->service_flags, type);
		break;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		qp_fail(view, qp);
		break;
	case IBV_EVENT_SQ_DRAINED:
		qp->attr.sq_draining = 1;
		qp->attr.en_sqd_async_notify = 1;
		atomic_store(&qp->state, IBV_QPS_SQD);
		resource_schedule(&record->resource);
		break;
	case IBV_EVENT_PATH_MIG:
		migration_switch(record);
		break;
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_PATH_MIG_ERR:
		service_request_event(view, &qp->service_flags, type);
		break;
	default:
		qp_fail_with_event(view, qp, type);
	}
}

/* One that is still being set up is left alone, so that the program meets the event at work. */
static bool is_at_work(const struct qp *qp)
{
	const enum ibv_qp_state state = qp_state(qp);

	return state == IBV_QPS_RTR ? qp->receiver.established
				    : state >= IBV_QPS_RTS && state != IBV_QPS_ERR;
}

static bool can_hit(const struct qp_record *record, const struct event_kind *kind)
{
	if (!is_at_work(record->qp) || (kind->scope == EVENT_OF_CQ && !record->send_cq))
		return false;
	if (kind->scope == EVENT_OF_SRQ || kind->type == IBV_EVENT_QP_LAST_WQE_REACHED)
		return record->srq;
	if (kind->type == IBV_EVENT_PATH_MIG)
		return migration_is_armed(resource_view(&record->resource), record->qp);
	return kind->type != IBV_EVENT_SQ_DRAINED || qp_state(record->qp) == IBV_QPS_RTS;
}

static struct event_target target_of(const struct qp_record *record, enum event_scope scope)
{
	const struct device *device = record->resource.context->device;
	struct qp *qp = record->qp;
	struct event_target target = { .device = device,
				       .own = { device->node, qp->number },
				       .peer = flow_peer_of(device, qp),
				       .pid = qp->pid,
				       .number = qp->number };

	if (scope == EVENT_OF_CQ)
		target.number = record->send_cq->resource.number;
	else if (scope == EVENT_OF_SRQ)
		target.number = record->srq->resource.number;
	return target;
}

static void search_qps(struct fault *fault, struct ucontext *context)
{
	const struct event_kind *kind = fault->rule.event;

	for_each_qp(entry, context)
	{
		struct qp_record *record = as_qp(entry);

		if (!can_hit(record, kind))
			continue;

		const struct event_target target = target_of(record, kind->scope);

		if (!fault_event_may_hit(fault, &target) || !qp_quiesce(record))
			continue;
		if (fault_event_hits(fault, &target))
			hit_qp(record, (enum ibv_event_type)kind->type);
		qp_resume(record);
	}
}

/* With `qp`, the device must have that queue pair. */
static void search_whole(struct fault *fault, struct device *device)
{
	const struct event_kind *kind = fault->rule.event;
	const uint32_t qpn = (uint32_t)fault->rule.qpn;
	struct event_target target = { .device = device,
				       .own = { device->node,
						qpn && qp_record_find(device, qpn) ? qpn : 0 } };

	list_for_each(context, &device->contexts, struct ucontext, link)
		if (!context->is_lost)
			target.pid = context->pid;
	if (!target.pid)
		return;
	if (kind->scope == EVENT_OF_DEVICE) {
		if (fault_event_hits(fault, &target))
			event_kill_device(device);
		return;
	}
	for (target.number = 1; target.number <= device->hca->port_count; target.number++)
		if (fault_event_hits(fault, &target))
			hit_port(fault, device, (uint8_t)target.number,
				 (enum ibv_event_type)kind->type);
}

void event_search_device(struct fault *fault, struct device *device)
{
	const enum event_scope scope = fault->rule.event->scope;

	if (scope == EVENT_OF_DEVICE || scope == EVENT_OF_PORT)
		search_whole(fault, device);
	else
		list_for_each(context, &device->contexts, struct ucontext, link)
			search_qps(fault, context);
}
