/* fault/actions/events.c: the action `event`, which waits for something that an asynchronous
 * event or an rdma_cm event can hit, and hits it. */
#include "core/qp_state.h"
#include "datapath/explain.h"
#include "fault/action.h"
#include "net/cable.h"

#include <errno.h>
#include <stdlib.h>

#define POINT_LIST_SIZE 160
#define AT(point) (1U << CM_AT_##point)
#define ANYWHERE (AT(RTU) - 1)
#define WHILE_CONNECTING (AT(CONNECT) | AT(ACCEPT) | AT(RESPONSE))
#define ONCE_ACCEPTED (AT(ACCEPT) | AT(ESTABLISHED) | AT(DISCONNECT))
#define SEARCHED (-1)

/* clang-format off */
#define ASYNC(name, scope) { #name, EVENT_OF_##scope, IBV_EVENT_##name, 0, SEARCHED }
#define CM(name, points, usual) { #name, EVENT_OF_CM, CM_FAULT_##name, points, usual }
/* clang-format on */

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
	{ "SYSTEM_GUID_CHANGE", EVENT_OF_DEVICE, EVENT_SYSTEM_GUID_CHANGE, 0, SEARCHED },
	CM(ADDR_ERROR, AT(RESOLVE_ADDR) | AT(RESPONSE), CM_AT_RESOLVE_ADDR),
	CM(ROUTE_ERROR, AT(RESOLVE_ROUTE), CM_AT_RESOLVE_ROUTE),
	CM(CONNECT_ERROR, WHILE_CONNECTING, CM_AT_CONNECT),
	CM(UNREACHABLE, WHILE_CONNECTING, CM_AT_CONNECT),
	CM(REJECTED, WHILE_CONNECTING | AT(REQUEST) | AT(ESTABLISHED), CM_AT_CONNECT),
	CM(DISCONNECTED, ONCE_ACCEPTED, SEARCHED),
	CM(DEVICE_REMOVAL, ANYWHERE, SEARCHED),
	CM(MULTICAST_ERROR, AT(JOIN), CM_AT_JOIN),
	CM(ADDR_CHANGE, ANYWHERE, SEARCHED),
	/* It follows a disconnection. */
	{ "TIMEWAIT_EXIT", EVENT_OF_CM, CM_FAULT_DISCONNECTED, ONCE_ACCEPTED, SEARCHED },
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

static const struct {
	const char *name, *awaited;
} points[] = {
	[CM_AT_BIND] = { "bind", "identifier that was bound to a device's address" },
	[CM_AT_LISTEN] = { "listen", "listener on a device" },
	[CM_AT_RESOLVE_ADDR] = { "resolve_addr", "rdma_resolve_addr that would have succeeded" },
	[CM_AT_RESOLVE_ROUTE] = { "resolve_route", "rdma_resolve_route that would have succeeded" },
	[CM_AT_CONNECT] = { "connect", "rdma_connect that it can meet" },
	[CM_AT_REQUEST] = { "request", "connection request that it can meet" },
	[CM_AT_ACCEPT] = { "accept", "rdma_accept that it can meet" },
	[CM_AT_RESPONSE] = { "response", "response to an rdma_connect that it can meet" },
	[CM_AT_ESTABLISHED] = { "established", "established rdma_cm connection" },
	[CM_AT_DISCONNECT] = { "disconnect", "rdma_disconnect that began a disconnection" },
	[CM_AT_JOIN] = { "join", "rdma_join_multicast" },
};

static void list_points(uint32_t bits, char valid[POINT_LIST_SIZE])
{
	valid[0] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(points); i++)
		if (bits & 1U << i)
			word_list_add(valid, POINT_LIST_SIZE, points[i].name);
}

int value_parse_point(const char *text, void *value, struct error *err)
{
	char valid[POINT_LIST_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(points); i++) {
		if (strcasecmp(word_without(text, "rdma_"), points[i].name) == 0) {
			*(enum cm_point *)value = (enum cm_point)i;
			return 0;
		}
	}
	list_points(ANYWHERE, valid);
	return fail(err, EINVAL, "the points are %s", valid);
}

static int check(const struct rule *rule, struct error *err)
{
	char valid[POINT_LIST_SIZE];

	if (!rule_has(rule, KEY_AT) || rule->event->points & 1U << rule->point)
		return 0;
	if (rule->event->scope != EVENT_OF_CM)
		return fail(err, EINVAL, "only an event of rdma_cm takes \"at\"; use \"after\"");
	list_points(rule->event->points, valid);
	return fail(err, EINVAL, "Linux raises no %s at %s; its points are %s", rule->event->name,
		    points[rule->point].name, valid);
}

static int point_of(const struct rule *rule)
{
	return rule_has(rule, KEY_AT) ? (int)rule->point : rule->event->usual_point;
}

const char *event_awaited(const struct rule *rule)
{
	const struct event_kind *kind = rule->event;

	if (point_of(rule) != SEARCHED)
		return points[point_of(rule)].awaited;
	if (kind->scope == EVENT_OF_CM)
		return kind->type == CM_FAULT_DISCONNECTED ? points[CM_AT_ESTABLISHED].awaited
							   : "rdma_cm identifier on a device";
	if (kind->scope == EVENT_OF_DEVICE || kind->scope == EVENT_OF_PORT)
		return "open device";
	if (kind->scope == EVENT_OF_SRQ || kind->type == IBV_EVENT_QP_LAST_WQE_REACHED)
		return "queue pair at work on an SRQ";
	return kind->type == IBV_EVENT_PATH_MIG ? "queue pair armed for migration"
						: "queue pair at work";
}

const char *event_hint(const struct rule *rule)
{
	const struct event_kind *kind = rule->event;

	if (!rule_has(rule, KEY_AT) && kind->usual_point == CM_AT_CONNECT)
		return "at=accept picks the passive side";
	if (kind->points == ANYWHERE && point_of(rule) <= CM_AT_LISTEN)
		return "as in Linux, a listener on a wildcard has no device";
	return NULL;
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

	return flow_tree_add(&fault->targets, &key, sizeof(key));
}

static bool selects(const struct fault *fault, const struct event_target *target)
{
	return rule_selects_owner(&fault->rule, target->own, target->own, target->peer);
}

static bool chooses(struct fault *fault, const struct event_target *target)
{
	if (fault_is_spent(fault) || !rule_chooses(&fault->rule, fault->salt, ++fault->matched))
		return false;
	fault->fired++;
	explain(&fault->faults->fabric->registry->view, EXPLAIN_FAULT,
		(struct explain_subject){ target->device ? target->device->hca : NULL, target->pid,
					  target->own.qpn },
		"the event %s comes from fault rule %u (%s)", fault->rule.event->name, fault->id,
		fault->rule.text);
	return true;
}

/* Whether the rule selects the target, and has not been offered it. */
static bool may_hit(const struct fault *fault, const struct event_target *target)
{
	const struct flow_key key = key_of(target);

	return selects(fault, target) && !flow_tree_find(&fault->targets, &key);
}

bool fault_event_hits(struct fault *fault, const struct event_target *target)
{
	return may_hit(fault, target) && remember(fault, target) && chooses(fault, target);
}

bool fault_event_replaces(struct faults *faults, enum cm_fault type, enum cm_point point,
			  const struct event_target *target)
{
	list_for_each(fault, &faults->all, struct fault, link) {
		if (fault->state == FAULT_ACTIVE && fault->rule.action == &event_action &&
		    !fault_is_over(fault) && fault->rule.event->scope == EVENT_OF_CM &&
		    fault->rule.event->type == (int)type && point_of(&fault->rule) == (int)point &&
		    selects(fault, target) && chooses(fault, target)) {
			if (fault_is_over(fault))
				fault_end_soon(fault);
			return true;
		}
	}
	return false;
}

#define for_each_qp(entry, context)                                                                \
	list_for_each(entry, &(context)->resources[RESOURCE_QP], struct resource, link)

struct pulled_cable {
	struct pulled_cable *next;
	struct port_name name;
	uint8_t number;
};

/* The action's state is the list of the cables that the rule has pulled. */
static struct pulled_cable **pulled_by(struct fault *fault)
{
	return (struct pulled_cable **)fault->action_state;
}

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
	*cable = (struct pulled_cable){ *pulled_by(fault), *name, number };
	*pulled_by(fault) = cable;
}

static void release_cables(struct fault *fault, bool puts_back)
{
	while (*pulled_by(fault)) {
		struct pulled_cable *cable = *pulled_by(fault);

		*pulled_by(fault) = cable->next;
		if (puts_back)
			cable_plug(&cable->name, cable->number, true);
		free(cable);
	}
}

static void put_cables_back(struct fault *fault)
{
	release_cables(fault, true);
}

static void forget_cables(struct fault *fault)
{
	release_cables(fault, false);
}

/* False if the port is as the event says already, or has no cable. */
static bool move_cable(struct fault *fault, struct device *device, uint8_t port, bool plugged)
{
	const struct port_name name = port_name_of(device);

	if (plugged == (hca_port(device->hca, port)->state == IBV_PORT_ACTIVE) ||
	    !cable_exists(&name, port))
		return false;
	cable_plug(&name, port, plugged);
	if (!plugged)
		note_pulled(fault, &name, port);
	return true;
}

/* False if the port has nothing to change that the event would report. */
static bool change_port(struct fault *fault, struct endpoint at, enum ibv_event_type type)
{
	const struct faults *faults = fault->faults;

	if (type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_PORT_ACTIVE)
		return move_cable(fault, at.device, at.port, type == IBV_EVENT_PORT_ACTIVE);
	if (type == IBV_EVENT_LID_CHANGE)
		return faults->move_lid && faults->move_lid(faults->sm_owner, at);
	return faults->fabric->link_layer->addressing->disturb(at, type);
}

/* A change raises its own event. */
static void hit_port(struct fault *fault, struct device *device, uint8_t port,
		     enum ibv_event_type type)
{
	if (!change_port(fault, (struct endpoint){ device, port }, type))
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

/* The queue pair is quiesced. */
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
				    : !state_precedes_rts(state) && state != IBV_QPS_ERR;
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
				       .own = flow_end_at(device, qp->attr.port_num, qp->number),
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

		if (!may_hit(fault, &target) || !qp_quiesce(record))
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
	struct event_target target = {
		.device = device,
		.own = flow_end_at(device, 0, qpn && qp_record_find(device, qpn) ? qpn : 0)
	};

	list_for_each(context, &device->contexts, struct ucontext, link)
		if (!context->is_lost)
			target.pid = context->pid;
	if (!target.pid)
		return;
	if (kind->scope == EVENT_OF_DEVICE) {
		if (!fault_event_hits(fault, &target))
			return;
		if (kind->type == IBV_EVENT_DEVICE_FATAL)
			event_kill_device(device);
		else
			change_port(fault, (struct endpoint){ device, 1 },
				    (enum ibv_event_type)kind->type);
		return;
	}
	for (target.number = 1; target.number <= device->hca->port_count; target.number++) {
		target.own.port = (uint8_t)target.number;
		if (fault_event_hits(fault, &target))
			hit_port(fault, device, target.own.port, (enum ibv_event_type)kind->type);
	}
}

/* Offers an `event` rule what the device has of its scope, and hits what it chooses. */
static void search_device(struct fault *fault, struct device *device)
{
	const enum event_scope scope = fault->rule.event->scope;

	if (scope == EVENT_OF_DEVICE || scope == EVENT_OF_PORT)
		search_whole(fault, device);
	else
		list_for_each(context, &device->contexts, struct ucontext, link)
			search_qps(fault, context);
}

static void search(struct fault *fault)
{
	const struct faults *faults = fault->faults;
	const struct registry *registry = faults->fabric->registry;

	if (fault_is_over(fault))
		return;
	if (fault->rule.event->scope != EVENT_OF_CM)
		for (uint32_t index = 0; index < registry->device_count; index++)
			search_device(fault, registry->devices[index]);
	else if (faults->search_cm && !rule_has(&fault->rule, KEY_AT))
		faults->search_cm(faults->cm_owner, fault);
	if (fault_is_over(fault))
		fault_end(fault);
}

const struct fault_action event_action = {
	.name = "event",
	.takes = (SELECTOR_KEYS & ~KEY_BIT(KEY_OPCODE)) | KEY_BIT(KEY_TYPE) | KEY_BIT(KEY_AT),
	.check = check,
	.needs = KEY_BIT(KEY_TYPE),
	.state_bytes = sizeof(struct pulled_cable *),
	.search = search,
	.undo = put_cables_back,
	.release = forget_cables,
};
