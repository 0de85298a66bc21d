/* fault/actions/calls.c: the action `fail`, which makes a verb or an rdma_cm call fail. */

#include "datapath/explain.h"
#include "fault/action.h"

#include <errno.h>

#define VERB_ROW(name, code) [VERB_##name] = { #name, #code },

const struct verb_info verb_table[VERB_COUNT] = { VERBS_CALLS(VERB_ROW) CM_CALLS(VERB_ROW) };

static const struct {
	const char *name;
	enum verb verb;
} aliases[] = {
	{ "get_context", VERB_open_device }, { "reg_mr_iova", VERB_reg_mr },
	{ "reg_mr_iova2", VERB_reg_mr },     { "create_ah_from_wc", VERB_create_ah },
	{ "wr_complete", VERB_post_send },   { "bind", VERB_bind_addr },
	{ "get_event", VERB_get_cm_event },
};

/* With or without its library's prefix, and the suffix of its extended form. */
static bool is_called(const char *name, const char *text)
{
	const size_t length = strlen(name);

	if (strncasecmp(text, "ibv_", 4) == 0)
		text += 4;
	else if (strncasecmp(text, "rdma_", 5) == 0)
		text += 5;
	return strncasecmp(text, name, length) == 0 &&
	       (!text[length] || strcasecmp(text + length, "_ex") == 0);
}

int value_parse_verb(const char *text, void *value, struct error *err)
{
	enum verb *verb = value;

	for (*verb = VERB_NONE + 1; *verb < VERB_COUNT; ++*verb)
		if (is_called(verb_table[*verb].name, text))
			return 0;
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++) {
		*verb = aliases[i].verb;
		if (is_called(aliases[i].name, text))
			return 0;
	}
	if (is_called("post_recv", text) || is_called("post_srq_recv", text) ||
	    is_called("poll_cq", text))
		return fail(err, EINVAL,
			    "that call sends no command, so it cannot fail; make the work request "
			    "fail with a `complete` rule");
	return fail(err, EINVAL,
		    "name a verb or rdma_cm call that sends a command, such as reg_mr, create_qp, "
		    "modify_qp, post_send, resolve_addr or connect; docs/guide/faults.md lists "
		    "them all");
}

int value_parse_errno(const char *text, void *value, struct error *err)
{
	int *code = value;
	uint64_t number = 0;

	if (strcasecmp(text, "ENOTSUP") == 0)
		number = ENOTSUP;
	else if (strcasecmp(text, "EWOULDBLOCK") == 0)
		number = EWOULDBLOCK;
	else if (value_parse_count(text, &number, NULL))
		number = 0;
	for (*code = 1; *code <= EHWPOISON; ++*code) {
		const char *name = strerrorname_np(*code);

		/* The service keeps EINPROGRESS for calls that it has yet to finish. */
		if (name && *code != EINPROGRESS &&
		    (number == (uint64_t)*code || strcasecmp(text, name) == 0))
			return 0;
	}
	return fail(err, EINVAL, "give an error that a verb can return, such as ENOMEM or EINVAL");
}

static int check(const struct rule *rule, struct error *err)
{
	const int code = rule->error_code;

	if ((rule->verb == VERB_query_gid || rule->verb == VERB_query_gid_table) &&
	    (code == EOPNOTSUPP || code == EPROTONOSUPPORT || code == ENOTTY))
		return fail(err, EINVAL,
			    "after %s libibverbs reads GIDs from sysfs, and the program sees no "
			    "error; choose another errno",
			    strerrorname_np(code));
	return 0;
}

static bool is_for_calls(const struct fault *fault)
{
	return fault->state != FAULT_ENDED && rule_has(&fault->rule, KEY_VERB);
}

int faults_intercept_call(struct faults *faults, const struct verb_call *call)
{
	const struct flow_end end = { call->node, call->qpn, call->device, 0 };
	const struct fault_flow flow = { .key.source_qpn = call->process, .from = end, .to = end };
	const struct rule *first = NULL;

	list_for_each(fault, &faults->all, struct fault, link) {
		if (fault->state != FAULT_ACTIVE || fault->rule.verb != call->verb ||
		    !rule_selects(&fault->rule, &flow, 0))
			continue;
		if (fault_fires(fault, &flow) && !first)
			first = &fault->rule;
	}
	if (!first)
		return 0;
	explain(&faults->fabric->registry->view, EXPLAIN_FAULT,
		(struct explain_subject){ (call->device ?: call->node->devices[0])->hca, call->pid,
					  call->qpn },
		"%s failed with %s because of the fault rule \"%s\"; remove the rule to let it "
		"succeed",
		verb_table[call->verb].name, strerrorname_np(first->error_code), first->text);
	return -first->error_code;
}

/* Tells programs whether to ask about the calls that they execute themselves. */
static void announce_calls(struct faults *faults)
{
	uint8_t calls = 0;

	list_for_each(fault, &faults->all, struct fault, link) {
		if (is_for_calls(fault) && fault->rule.verb == VERB_post_send)
			calls |= INTERCEPT_POST_SEND;
		if (is_for_calls(fault) && fault->rule.verb == VERB_req_notify_cq)
			calls |= INTERCEPT_ARMING;
		if (is_for_calls(fault) && fault->rule.verb == VERB_advise_mr)
			calls |= INTERCEPT_ADVICE;
	}
	atomic_store(&faults->fabric->registry->view.root->intercepted_calls, calls);
}

#define CALL_KEYS (KEY_BIT(KEY_VERB) | KEY_BIT(KEY_ERRNO))

const struct fault_action fail_action = {
	.name = "fail",
	.takes = (SELECTOR_KEYS & ~(KEY_BIT(KEY_FROM) | KEY_BIT(KEY_TO) | KEY_BIT(KEY_OPCODE))) |
		 CALL_KEYS,
	.needs = CALL_KEYS,
	.check = check,
	.rules_changed = announce_calls,
};
