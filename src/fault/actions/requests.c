/* fault/actions/requests.c: the actions on work requests, `complete` and `late`, which intercept
 * the queue pairs that they select. */
#include "fault/action.h"

#include "core/qp.h"
#include "datapath/explain.h"
#include "datapath/request.h"

#include <errno.h>

#define DEFAULT_HOLD_NS NS_PER_MS
#define STATUS(name) [IBV_WC_##name] = #name

static const char *const status_names[] = {
	STATUS(LOC_LEN_ERR),	    STATUS(LOC_QP_OP_ERR),
	STATUS(LOC_EEC_OP_ERR),	    STATUS(LOC_PROT_ERR),
	STATUS(WR_FLUSH_ERR),	    STATUS(MW_BIND_ERR),
	STATUS(BAD_RESP_ERR),	    STATUS(LOC_ACCESS_ERR),
	STATUS(REM_INV_REQ_ERR),    STATUS(REM_ACCESS_ERR),
	STATUS(REM_OP_ERR),	    STATUS(RETRY_EXC_ERR),
	STATUS(RNR_RETRY_EXC_ERR),  STATUS(LOC_RDD_VIOL_ERR),
	STATUS(REM_INV_RD_REQ_ERR), STATUS(REM_ABORT_ERR),
	STATUS(INV_EECN_ERR),	    STATUS(INV_EEC_STATE_ERR),
	STATUS(FATAL_ERR),	    STATUS(RESP_TIMEOUT_ERR),
	STATUS(GENERAL_ERR),	    STATUS(TM_ERR),
	STATUS(TM_RNDV_INCOMPLETE),
};

int value_parse_status(const char *text, void *value, struct error *err)
{
	char valid[512] = "";

	for (size_t status = IBV_WC_SUCCESS + 1; status < ARRAY_SIZE(status_names); status++) {
		if (strcasecmp(word_without(text, "IBV_WC_"), status_names[status]) == 0) {
			*(enum ibv_wc_status *)value = (enum ibv_wc_status)status;
			return 0;
		}
		word_list_add(valid, sizeof(valid), status_names[status]);
	}
	return fail(err, EINVAL, "the statuses are %s", valid);
}

static struct faults *faults_at(const struct qp_record *record)
{
	return faults_of(record->resource.context->device->node->fabric);
}

/* `request` may be NULL. */
static bool selects_queue(const struct rule *rule, const struct qp_record *record,
			  const struct send_request *request, bool receives)
{
	const struct device *device = record->resource.context->device;
	const struct flow_end own =
		flow_end_at(device, record->qp->attr.port_num, record->qp->number);
	const struct flow_end peer = request && record->qp->service.is_dynamic
					     ? flow_target_of(device, record->qp, request)
					     : flow_peer_of(device, record->qp);

	if (receives)
		return rule->opcodes.receive && rule_selects_owner(rule, own, peer, own);
	return rule_selects_owner(rule, own, own, peer);
}

static bool selects_opcode(struct fault *fault, const struct qp *qp, enum operation operation)
{
	const struct rule *rule = &fault->rule;

	if (!rule_has(rule, KEY_OPCODE))
		return true;
	if (operation == OP_BIND || operation == OP_LOCAL_INV)
		return operation == OP_BIND ? rule->opcodes.bind : rule->opcodes.invalidate;
	return operation != OP_INVALID &&
	       fault_selects_opcode(fault,
				    operation_opcode(qp->service.transport, operation, true, true));
}

static bool fires(struct fault *fault, const struct fault_action *action,
		  const struct qp_record *record, const struct send_request *request,
		  uint64_t length)
{
	const uint64_t wr_id = request ? request->wr_id : record->qp->receiver.request.wr_id;
	const struct device *device = record->resource.context->device;
	const struct rule *rule = &fault->rule;
	/* A queue pair's sends are one flow, and its receives another. */
	const struct fault_flow flow = { .key = { .sgid = gid_from_guid(0, device->hca->index),
						  .source_qpn = record->qp->number,
						  .is_response = !request },
					 .from.qpn = record->qp->number,
					 .sender = device };

	return fault->state == FAULT_ACTIVE && rule->action == action &&
	       selects_queue(rule, record, request, !request) &&
	       (!request || selects_opcode(fault, record->qp, request->remote.operation)) &&
	       fault_takes_post(fault, device, record->qp, !request, wr_id) &&
	       fault_selects_work(fault, work_of_request(length, wr_id)) &&
	       fault_fires(fault, &flow);
}

static uint64_t hold_ns(const struct qp_record *record, const struct send_request *request)
{
	uint64_t total_ns = 0;

	list_for_each(fault, &faults_at(record)->all, struct fault, link)
		if (fires(fault, &late_action, record, request, request->length))
			total_ns += rule_has(&fault->rule, KEY_TIME) ? fault->rule.time_ns
								     : DEFAULT_HOLD_NS;
	return total_ns;
}

static enum ibv_wc_status outcome(const struct qp_record *record,
				  const struct send_request *request, uint64_t length)
{
	const struct qp *qp = record->qp;
	struct view *view = resource_view(&record->resource);

	list_for_each(fault, &faults_at(record)->all, struct fault, link) {
		if (!fires(fault, &complete_action, record, request, length))
			continue;
		explain(view, EXPLAIN_FAULT, qp_subject(view, qp),
			"the %s request with wr_id %llu ends with %s, because of fault rule %u "
			"(%s)",
			request ? "send" : "receive",
			(unsigned long long)(request ? request->wr_id : qp->receiver.request.wr_id),
			status_names[fault->rule.status], fault->id, fault->rule.text);
		return fault->rule.status;
	}
	return IBV_WC_SUCCESS;
}

/* An end of DC may meet any peer. */
static bool could_meet(const struct rule *rule, const struct qp *qp)
{
	return qp->service.is_dynamic && (rule_has(rule, KEY_FROM) || rule_has(rule, KEY_TO));
}

static bool wants(const struct qp_record *record)
{
	list_for_each(fault, &faults_at(record)->all, struct fault, link) {
		const struct rule *rule = &fault->rule;

		if (fault->state == FAULT_ACTIVE &&
		    (rule->action == &late_action || rule->action == &complete_action) &&
		    (!rule_has(rule, KEY_SITE) || fault->targets) &&
		    (selects_queue(rule, record, NULL, false) ||
		     selects_queue(rule, record, NULL, true) || could_meet(rule, record->qp)))
			return true;
	}
	return false;
}

/* Chooses the queue pairs to intercept, which takes a look at each with every rule. */
static void review(struct faults *faults)
{
	static const struct intercept_hooks hooks = { wants, hold_ns, outcome };
	struct registry *registry = faults->fabric->registry;

	faults_announce_calls(faults);
	registry->intercept_hooks = &hooks;
	for (uint32_t index = 0; index < registry->device_count; index++)
		list_for_each(context, &registry->devices[index]->contexts, struct ucontext, link)
			list_for_each(qp, &context->resources[RESOURCE_QP], struct resource, link)
				intercept_review(container_of(qp, struct qp_record, resource));
}

const struct fault_action complete_action = { .name = "complete",
					      .takes = SELECTOR_KEYS | WORK_KEYS |
						       KEY_BIT(KEY_STATUS) | KEY_BIT(KEY_SITE),
					      .needs = KEY_BIT(KEY_STATUS),
					      .picks_receives = true,
					      .rules_changed = review };
const struct fault_action late_action = { .name = "late",
					  .loses_nothing = true,
					  .takes = SELECTOR_KEYS | WORK_KEYS | KEY_BIT(KEY_TIME),
					  .rules_changed = review };
