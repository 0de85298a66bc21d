/* core/steps.c: the rare steps of a work request that posters leave to the service. */
#include "base/delivery.h"
#include "check/check.h"
#include "core/address.h"
#include "core/chaos/completions.h"
#include "core/gathering.h"
#include "core/region.h"
#include "core/takeover.h"

#include <stdio.h>
#include <stdlib.h>

#define LOCK_TRIES 64 /* few, since the service comes back by timer */

static bool take_lock(struct executor *executor, struct lock *lock, bool fairly)
{
	for (uint32_t tries = LOCK_TRIES; tries; tries--) {
		if (lock_try(executor, lock)) {
			lock->is_reserved = false;
			return true;
		}
		cpu_relax();
	}

	const uint32_t holder = lock_holder(lock);

	if (holder != SERVICE_SLOT)
		executor->view->ops->suspect(executor->view, holder);
	if (fairly)
		lock_reserve(lock);
	return false;
}

/* The start comes first, since a range without an end is empty. */
static void set_range(struct address_range *range, uint64_t start, uint64_t end)
{
	atomic_store(&range->start, start);
	atomic_store(&range->end, end);
}

/* Writes learn of the wider range first, and atomics once no write can have missed it. The range
 * at least doubles, so that this is rare. */
static bool admit_atomics(struct view *view, struct export_entry *process, uint64_t address)
{
	struct address_range *guarded = &process->guarded;

	if (!range_contains(guarded, address)) {
		const uint64_t start = guarded->end ? guarded->start : address;
		const uint64_t end = guarded->end ?: address + sizeof(uint64_t);

		if (address < start)
			set_range(guarded, MIN(address, start - MIN(start, end - start)), end);
		else if (address >= end)
			set_range(guarded, start, MAX(address + sizeof(uint64_t), 2 * end - start));
		else
			set_range(guarded, start, end);
		atomic_fetch_add(&view->root->widenings, 1);
	}
	if (executors_lag(view))
		return false;
	set_range(&process->atomic, guarded->start, guarded->end);
	return true;
}

/* It is slow. True if one of the pages is known not to allow the access; a hole does not count. */
static bool page_forbids(int32_t pid, uint64_t address, uint64_t length, bool writing)
{
	char path[32];
	char *line = NULL;
	size_t room = 0;
	bool forbidden = false;

	(void)snprintf(path, sizeof(path), "/proc/%d/maps", pid);

	FILE *maps = fopen(path, "re");

	if (!maps)
		return false;
	/* Each line begins like "1000-3000 rw-p", and they are in order. */
	while (!forbidden && getline(&line, &room, maps) > 0) {
		char *rest;
		const uint64_t start = strtoull(line, &rest, 16);
		const uint64_t end = strtoull(rest + 1, &rest, 16);

		if (start >= address + length)
			break;
		forbidden = end > address && rest[writing ? 2 : 1] == '-';
	}
	free(line);
	(void)fclose(maps);
	return forbidden;
}

static bool report_overrun(struct view *view, struct cq *cq, uint32_t qpn)
{
	struct hca *hca = view_hca(view, cq->service_flags.service_request.device);
	const struct qp *qp = qp_find(view, hca, qpn);

	if (cq->overrun_reported)
		return true;
	cq->overrun_reported = true;
	explain_finding(
		view, FINDING_CQ_OVERRUN, (struct explain_subject){ hca, qp ? qp->pid : 0, qpn },
		"CQ overrun (IBV_EVENT_CQ_ERR): a completion found all %u entries of CQ %u "
		"unpolled, so it is lost and the queue pair fails; poll sooner, or create a larger "
		"CQ",
		cq->guarded.queue.capacity, cq->service_flags.service_request.number);
	service_request_event(view, &cq->service_flags, IBV_EVENT_CQ_ERR);
	return true;
}

static bool report_limit(struct view *view, struct srq *srq)
{
	srq->limit = 0;
	service_request_event(view, &srq->service_flags, IBV_EVENT_SRQ_LIMIT_REACHED);
	return true;
}

static bool establish(struct view *view, struct qp *qp)
{
	qp->receiver.established = true;
	service_request_event(view, &qp->service_flags, IBV_EVENT_COMM_EST);
	return true;
}

static bool report_drop(struct view *view, struct qp *qp, const struct datagram *datagram)
{
	diagnose_no_receive(view, qp, datagram);
	return true;
}

/* A completion with an error gives its buffer back too, so no byte may come after it. */
static uint64_t note_completion(struct view *view, struct cq *cq)
{
	const struct service_request *name = &cq->service_flags.service_request;
	const struct registry *registry = registry_of(view);
	const struct resource *resource =
		pool_find(&registry->devices[name->device]->pools[RESOURCE_CQ], name->number);

	if (resource) {
		gathering_finish(resource->context);
		delivered_in_memory(resource->context->pid, WAKE_COMPLETION);
	}
	return registry_now_ns(registry);
}

static const struct key_entry *find_region(struct view *view, const struct qp *qp,
					   const struct key_user *user, uint64_t address)
{
	struct ucontext *context = qp_record_of(view, qp)->resource.context;

	list_for_each(region, &context->resources[RESOURCE_MR], struct key_record, resource.link)
		if (key_reach_by_page(region->entry, user, address))
			return region->entry;
	return NULL;
}

static uint8_t bounce_buffer[BOUNCE_BYTES];

const struct service_steps service_steps = {
	take_lock,	    admit_atomics,    page_forbids,	    report_overrun,
	report_limit,	    establish,	      report_drop,	    diagnose_stale_key,
	diagnose_overwrite, completion_defer, ah_learn_vector,	    note_completion,
	find_region,	    taps_drain_view,  taps_renew_clearance, bounce_buffer
};
