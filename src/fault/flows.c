#include "fault/flows.h"

#include "core/qp.h"
#include "fault/clearances.h"

#include <search.h>
#include <stdlib.h>

/* Packets may still come from or for a queue pair that has gone, and `nth` must not start again
 * for those. So the counts that were last used stay. */
#define MOST_ORPHANS 64

static bool is_orphan(const struct flow_count *count)
{
	return !list_empty(&count->orphan_link);
}

static void untie(struct flow_count *count)
{
	count->fault->faults->orphan_count -= is_orphan(count);
	list_remove(&count->orphan_link);
	for (size_t i = 0; i < FLOW_ENDS; i++)
		list_remove(&count->ties[i].link);
}

static void release(void *count)
{
	clearances_forget_count(count);
	untie(count);
	free(count);
}

static void forget(struct flow_count *count)
{
	tdelete(count, &count->fault->counts, flow_key_compare);
	release(count);
}

static void make_newest_orphan(struct flow_count *count)
{
	struct faults *faults = count->fault->faults;

	untie(count);
	list_append(&faults->orphans, &count->orphan_link);
	faults->orphan_count++;
}

static void forget_old_orphans(struct faults *faults)
{
	list_for_each(count, &faults->orphans, struct flow_count, orphan_link) {
		if (faults->orphan_count <= MOST_ORPHANS)
			return;
		forget(count);
	}
}

/* False if the end is a queue pair of this fabric that does not exist. Those of management, groups
 * and other machines have no record. */
static bool find_record(const struct device *device, uint32_t qpn, struct qp_record **record)
{
	const bool has_record = device && qpn > GSI_QPN && qpn != QPN_MULTICAST;

	*record = has_record ? qp_record_find(device, qpn) : NULL;
	return *record || !has_record;
}

static struct flow_count *add(struct fault *fault, const struct fault_flow *flow,
			      struct qp_record *const *ends)
{
	struct flow_count *count = flow_tree_add(&fault->counts, &flow->key, sizeof(*count));

	if (!count)
		return NULL;
	count->fault = fault;
	count->salt = hash_add(fault->salt, flow_identity(flow));
	list_init(&count->claims);
	list_init(&count->orphan_link);
	for (size_t i = 0; i < FLOW_ENDS; i++) {
		count->ties[i].count = count;
		list_init(&count->ties[i].link);
		if (ends[i])
			list_append(&ends[i]->counted_flows, &count->ties[i].link);
	}
	return count;
}

struct flow_count *fault_count_of(struct fault *fault, const struct fault_flow *flow)
{
	struct flow_count *count = flow_tree_find(&fault->counts, &flow->key);
	struct qp_record *ends[FLOW_ENDS] = { 0 };

	if (count && !is_orphan(count))
		return count;

	const bool is_whole = find_record(flow->sender, flow->from.qpn, &ends[0]) &&
			      find_record(flow->receiver, flow->to.qpn, &ends[1]);

	if (!count)
		forget_old_orphans(fault->faults);
	else if (is_whole) /* The orphan's numbers have passed to other queue pairs. */
		forget(count);
	if (!count || is_whole)
		count = add(fault, flow, ends);
	if (count && !is_whole)
		make_newest_orphan(count);
	return count;
}

void fault_forget_counts(struct fault *fault)
{
	tdestroy(fault->counts, release);
	fault->counts = NULL;
}

static void qp_has_gone(struct qp_record *record)
{
	struct list *ties = &record->counted_flows;

	while (!list_empty(ties))
		make_newest_orphan(container_of(ties->next, struct flow_tie, link)->count);
	forget_old_orphans(faults_of(resource_registry(&record->resource)->hooks.owner));
}

void flows_start(struct faults *faults)
{
	list_init(&faults->orphans);
	faults->fabric->registry->qp_has_gone = qp_has_gone;
}

void flows_stop(struct faults *faults)
{
	faults->fabric->registry->qp_has_gone = NULL;
}
