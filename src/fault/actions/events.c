#include "core/qp_state.h"
#include "datapath/explain.h"
#include "fault/action.h"
#include "fault/faults.h"
#include "net/cable.h"
#include "net/eth/eth.h"
#include "net/subnet/tables.h"

#include <errno.h>
#include <stdlib.h>

/* One event adds an entry and the next takes it away, so no table fills up. */
#define EXTRA_PREFIX UINT64_C(0xfd00fab0e0000000)
#define EXTRA_GUID_MARK (UINT64_C(0xe0) << 56)
#define EXTRA_PKEY 0xfab0

static bool toggle_address(struct device *device, struct port *port)
{
	const struct gid_entry extra = { gid_from_guid(EXTRA_PREFIX, port->guid),
					 IBV_GID_TYPE_ROCE_V2, 0 };
	const int index = port_gid_find(port, &extra.gid);

	if (index < 0)
		return gid_table_add(device, port, &extra) >= 0;
	gid_table_delete(device, port, (uint32_t)index);
	return true;
}

static bool toggle_alias(struct subnet_port *port)
{
	uint64_t guids[GUID_BLOCK];

	port_read_guids(port, 0, guids);
	guids[GUID_BLOCK - 1] = guids[GUID_BLOCK - 1] ? 0 : guids[0] ^ EXTRA_GUID_MARK;
	return port_write_guids(port, 0, guids) == 0;
}

static bool toggle_partition(struct subnet_port *port)
{
	uint16_t pkeys[PKEY_BLOCK];

	port_read_pkeys(port, 0, pkeys);
	pkeys[PKEY_BLOCK - 1] = pkeys[PKEY_BLOCK - 1] ? 0 : EXTRA_PKEY;
	return port_write_pkeys(port, 0, pkeys) == 0;
}

/* The change raises the event. False if the port has nothing of that kind to change. */
static bool port_change(struct device *device, uint8_t number, enum ibv_event_type type)
{
	const struct fault_events *events = &device->node->fabric->faults->events;
	struct subnet_port *port = subnet_port_of(device, number);

	if (!port)
		return type == IBV_EVENT_GID_CHANGE && !node_has_wire(device->node) &&
		       toggle_address(device, hca_port(device->hca, number));
	switch (type) {
	case IBV_EVENT_GID_CHANGE:
		return toggle_alias(port);
	case IBV_EVENT_PKEY_CHANGE:
		return toggle_partition(port);
	case IBV_EVENT_LID_CHANGE:
		return events->move_lid && events->move_lid(port);
	case IBV_EVENT_SM_CHANGE:
		port->sm_sl = !port->sm_sl;
		subnet_port_changed(port);
		return true;
	default:
		return false;
	}
}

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

/* Offers an `event` rule what the device has of its scope, and hits what it chooses. */
static void event_search_device(struct fault *fault, struct device *device)
{
	const enum event_scope scope = fault->rule.event->scope;

	if (scope == EVENT_OF_DEVICE || scope == EVENT_OF_PORT)
		search_whole(fault, device);
	else
		list_for_each(context, &device->contexts, struct ucontext, link)
			search_qps(fault, context);
}

/* For the changes that nothing announces, such as the first packet to a queue pair in RTR. */
#define SEARCH_PERIOD_NS (20 * NS_PER_MS)
#define ASYNC(name, scope)                                                                         \
	{                                                                                          \
#name, EVENT_OF_##scope, IBV_EVENT_##name                                          \
	}
#define CM(name)                                                                                   \
	{                                                                                          \
#name, EVENT_OF_CM, CM_FAULT_##name                                                \
	}

static const struct event_kind kinds[] = {
	ASYNC(DEVICE_FATAL, DEVICE),
	ASYNC(QP_FATAL, QP),
	ASYNC(QP_REQ_ERR, QP),
	ASYNC(QP_ACCESS_ERR, QP),
	ASYNC(QP_LAST_WQE_REACHED, QP),
	ASYNC(COMM_EST, QP),
	ASYNC(SQ_DRAINED, QP),
	ASYNC(PATH_MIG, QP),
	ASYNC(PATH_MIG_ERR, QP),
	ASYNC(CQ_ERR, CQ),
	ASYNC(SRQ_ERR, SRQ),
	ASYNC(SRQ_LIMIT_REACHED, SRQ),
	ASYNC(PORT_ERR, PORT),
	ASYNC(PORT_ACTIVE, PORT),
	ASYNC(LID_CHANGE, PORT),
	ASYNC(PKEY_CHANGE, PORT),
	ASYNC(GID_CHANGE, PORT),
	ASYNC(SM_CHANGE, PORT),
	ASYNC(CLIENT_REREGISTER, PORT),
	CM(ADDR_ERROR),
	CM(ROUTE_ERROR),
	CM(CONNECT_ERROR),
	CM(UNREACHABLE),
	CM(REJECTED),
	CM(DISCONNECTED),
	CM(DEVICE_REMOVAL),
	CM(MULTICAST_ERROR),
	CM(ADDR_CHANGE),
	/* It follows a disconnection. */
	{ "TIMEWAIT_EXIT", EVENT_OF_CM, CM_FAULT_DISCONNECTED },
};

int value_parse_event(const char *text, void *value, struct error *err)
{
	const char *name = word_without(word_without(text, "IBV_EVENT_"), "RDMA_CM_EVENT_");
	char valid[512] = "";

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (strcasecmp(name, kinds[i].name) == 0) {
			*(const struct event_kind **)value = &kinds[i];
			return 0;
		}
		word_list_add(valid, sizeof(valid), kinds[i].name);
	}
	return fail(err, EINVAL, "the types are %s", valid);
}

static bool is_searching(const struct fault *fault)
{
	return fault->state == FAULT_ACTIVE && fault->rule.action->target == TARGET_EVENT;
}

/* Without `rate`, an event happens once. */
static void end_if_spent(struct fault *fault)
{
	if (fault->fired && !rule_has(&fault->rule, KEY_RATE))
		fault_end(fault);
}

static struct flow_key key_of(const struct event_target *target)
{
	return (struct flow_key){
		.sgid = gid_from_guid(0, target->device ? target->device->hca->index : 0),
		.source_qpn = target->number,
	};
}

static bool remember(struct fault *fault, const struct event_target *target)
{
	const struct flow_key key = key_of(target);

	return flow_tree_add(&fault->flows, &key, sizeof(key));
}

static bool selects(const struct fault *fault, const struct event_target *target)
{
	return rule_selects_owner(&fault->rule, target->own, target->own, target->peer);
}

static bool chooses(struct fault *fault, const struct event_target *target)
{
	if (!rule_chooses(&fault->rule, fault->salt, ++fault->matched))
		return false;
	fault->fired++;
	explain(&fault->faults->fabric->registry->view, EXPLAIN_FAULT,
		(struct explain_subject){ target->device ? target->device->hca : NULL, target->pid,
					  target->own.qpn },
		"the event %s comes from fault rule %u (%s)", fault->rule.event->name, fault->id,
		fault->rule.text);
	return true;
}

bool fault_event_may_hit(const struct fault *fault, const struct event_target *target)
{
	const struct flow_key key = key_of(target);

	return selects(fault, target) && !flow_tree_find(&fault->flows, &key);
}

bool fault_event_hits(struct fault *fault, const struct event_target *target)
{
	return fault_event_may_hit(fault, target) && remember(fault, target) &&
	       chooses(fault, target);
}

bool fault_event_replaces(struct faults *faults, enum cm_fault type,
			  const struct event_target *target)
{
	list_for_each(fault, &faults->all, struct fault, link) {
		if (is_searching(fault) && fault->rule.event->scope == EVENT_OF_CM &&
		    fault->rule.event->type == (int)type && selects(fault, target) &&
		    chooses(fault, target)) {
			end_if_spent(fault);
			return true;
		}
	}
	return false;
}

static void search(struct timer *timer)
{
	struct faults *faults = container_of(timer, struct faults, events.search);
	const struct registry *registry = faults->fabric->registry;

	list_for_each(fault, &faults->all, struct fault, link) {
		if (!is_searching(fault))
			continue;
		if (fault->rule.event->scope != EVENT_OF_CM)
			for (uint32_t index = 0; index < registry->device_count; index++)
				event_search_device(fault, registry->devices[index]);
		else if (faults->events.search_cm)
			faults->events.search_cm(fault);
		end_if_spent(fault);
		if (is_searching(fault) && !timer_armed(timer))
			timer_arm_after(faults->holding.timers, timer, SEARCH_PERIOD_NS);
	}
}

void fault_events_search_soon(struct faults *faults)
{
	if (faults->active_count)
		timer_arm_after(faults->holding.timers, &faults->events.search, 0);
}

static void device_is_used(struct device *device)
{
	if (device->node)
		fault_events_search_soon(device->node->fabric->faults);
}

void fault_events_init(struct faults *faults)
{
	timer_init(&faults->events.search, search);
	faults->fabric->registry->device_is_used = device_is_used;
}
