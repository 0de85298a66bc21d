/* service/control/fault_requests.c: adds, lends and lists fault rules. */
#include "client/options.h"
#include "client/stacks.h"
#include "service/control/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

struct loan {
	struct list link;
	const struct control_client *lender; /* may have been freed, until the next review */
	struct fault *fault;
};

static const char *const state_names[] = {
	[FAULT_WAITING] = "waiting",
	[FAULT_ACTIVE] = "active",
	[FAULT_ENDED] = "ended",
};

void fault_control_init(struct fault_control *control, struct fabric *fabric)
{
	uint32_t seed; /* short enough to type */

	if (getrandom(&seed, sizeof(seed), GRND_NONBLOCK) < 0)
		seed = (uint32_t)clock_now_ns();
	*control = (struct fault_control){ .fabric = fabric, .random_seed = seed };
	list_init(&control->loans);
}

void fault_control_destroy(struct fault_control *control)
{
	list_for_each(loan, &control->loans, struct loan, link)
		free(loan);
	list_init(&control->loans);
}

static uint64_t seed_for(const struct fault_control *control, const struct fabric_options *options)
{
	return options->has_seed ? options->seed : control->random_seed;
}

static bool is_returned(const struct fault *fault)
{
	return fault->is_lent && !fault->lenders;
}

/* A rule whose loans are over stays for `fault list`, until its room is needed. */
static struct fault *add(struct faults *faults, const struct rule *rule, uint64_t seed,
			 struct error *err)
{
	list_for_each(fault, &faults->all, struct fault, link) {
		if (faults->count < FAULTS_MAX)
			break;
		if (is_returned(fault))
			fault_remove(fault);
	}
	return faults_add(faults, rule, seed, err);
}

struct fault *fault_control_add(struct fault_control *control, const char *text, struct error *err)
{
	struct fabric *fabric = control->fabric;
	struct rule rule;

	if (rule_parse(text, &rule, err))
		return NULL;
	return add(faults_of(fabric), &rule, seed_for(control, &fabric->options), err);
}

/* A rule whose loans are over makes way for its like, so that each run starts afresh. */
static struct fault *find_or_add(struct fault_control *control, const struct rule *rule,
				 const struct fabric_options *options, struct error *err)
{
	struct faults *faults = faults_of(control->fabric);

	list_for_each(fault, &faults->all, struct fault, link) {
		if (strcmp(fault->rule.text, rule->text) != 0)
			continue;
		if (is_returned(fault))
			fault_remove(fault);
		else if (!options->has_seed || fault->seed == options->seed)
			return fault;
	}

	struct fault *fault = add(faults, rule, seed_for(control, options), err);

	if (fault)
		fault->is_lent = true;
	return fault;
}

static int lend(struct fault_control *control, struct fault *fault,
		const struct control_client *lender, struct error *err)
{
	struct loan *loan = malloc(sizeof(*loan));

	if (!loan)
		return fail(err, ENOMEM, "the service has run out of memory");
	*loan = (struct loan){ .lender = lender, .fault = fault };
	list_append(&control->loans, &loan->link);
	fault->lenders++;
	return 0;
}

int fault_control_take_options(struct fault_control *control, const json_t *given,
			       const struct control_client *lender, struct error *err)
{
	struct fabric_options options = control->fabric->options;
	int status = fabric_options_apply(&options, given, err);

	for (size_t i = 0; status == 0 && i < json_array_size(given); i++) {
		const char *text = fabric_option_text(given, i, FAULT_OPTION);
		struct rule rule;

		if (!text)
			continue;

		struct fault *fault = rule_parse(text, &rule, err)
					      ? NULL
					      : find_or_add(control, &rule, &options, err);

		if (!fault)
			status = -err->code;
		else if (!lender)
			fault->is_lent = false;
		else if (fault->is_lent)
			status = lend(control, fault, lender, err);
	}
	return status;
}

static bool still_holds(const struct control_client *lender, const struct list *clients)
{
	list_for_each(client, clients, struct control_client, link)
		if (client == lender)
			return client->holds_fabric;
	return false;
}

void fault_control_review_loans(struct fault_control *control, const struct list *clients)
{
	list_for_each(loan, &control->loans, struct loan, link) {
		if (still_holds(loan->lender, clients))
			continue;
		list_remove(&loan->link);
		if (--loan->fault->lenders == 0 && loan->fault->is_lent)
			fault_end(loan->fault);
		free(loan);
	}
}

json_t *fault_control_delete(struct fault_control *control, json_int_t id, struct error *err)
{
	list_for_each(fault, &faults_of(control->fabric)->all, struct fault, link) {
		if (fault->id != id)
			continue;

		json_t *described = fault_describe(fault);

		list_for_each(loan, &control->loans, struct loan, link) {
			if (loan->fault != fault)
				continue;
			list_remove(&loan->link);
			free(loan);
		}
		fault_remove(fault);
		return described;
	}
	fail(err, EINVAL, "the fabric has no fault rule %lld; `verbfab fault list` shows their IDs",
	     id);
	return NULL;
}

void fault_control_clear(struct fault_control *control)
{
	fault_control_destroy(control);
	faults_clear(faults_of(control->fabric));
}

json_t *fault_control_call_sites(struct fault_control *control)
{
	struct faults *faults = faults_of(control->fabric);
	json_t *sites = json_array();

	faults_record_sites(faults);
	for (uint32_t i = 0; i < faults->site_count; i++) {
		const struct call_site *site = &faults->sites[i];
		const struct stacks stacks = { .of[STACK_CALLED] = site->stack };

		json_array_append_new(
			sites,
			json_pack("{ss so sb so}", "verb", verb_table[site->verb].name, "site",
				  json_sprintf("%08x", site->id), "repeats", site->repeats,
				  "stacks",
				  describe_stacks(&control->fabric->registry->view, &stacks)));
	}
	return json_pack("{so}", "sites", sites);
}

json_t *fault_describe(const struct fault *fault)
{
	json_t *described =
		json_pack("{sI ss ss ss sI sI sI}", "id", (json_int_t)fault->id, "rule",
			  fault->rule.text, "action", rule_action_name(&fault->rule), "state",
			  state_names[fault_shown_state(fault)], "seed", (json_int_t)fault->seed,
			  "matched", (json_int_t)fault->matched, "fired", (json_int_t)fault->fired);
	char reason[REASON_SIZE];

	if (fault_falls_short(fault, reason))
		json_object_set_new(described, "shortfall", json_string(reason));
	if (fault->fired)
		return described;
	fault_why_unfired(fault, reason);
	json_object_set_new(described, "why_unfired", json_string(reason));
	return described;
}

json_t *fault_control_describe(const struct fault_control *control)
{
	json_t *rules = json_array();

	list_for_each(fault, &faults_of(control->fabric)->all, struct fault, link)
		json_array_append_new(rules, fault_describe(fault));
	return json_pack("{sI so}", "seed",
			 (json_int_t)seed_for(control, &control->fabric->options), "rules", rules);
}

json_t *fault_control_tell_seed(struct fault_control *control, json_t *reply)
{
	if (control->fabric->options.has_seed || control->has_told_seed)
		return reply;
	list_for_each(fault, &faults_of(control->fabric)->all, struct fault, link)
		control->has_told_seed |=
			rule_uses_chance(&fault->rule) && fault->seed == control->random_seed;
	if (control->has_told_seed)
		json_object_set_new(reply, "random_seed",
				    json_integer((json_int_t)control->random_seed));
	return reply;
}
