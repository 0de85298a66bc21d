/* fault/sites.c: tells the places apart from which programs make their calls, for the selector
 * `site` and for `verbfab sweep`. */
#include "core/registry.h"
#include "datapath/stack.h"
#include "fault/action.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

#define SITE_DIGITS 8

int value_parse_site(const char *text, void *value, struct error *err)
{
	if (strlen(text) != SITE_DIGITS || strspn(text, "0123456789abcdefABCDEF") != SITE_DIGITS)
		return fail(err, EINVAL,
			    "give the 8 hexadecimal digits that `verbfab sweep` has printed");
	*(uint32_t *)value = (uint32_t)strtoul(text, NULL, 16);
	return 0;
}

/* The whole stack counts, so that the callers of a wrapper differ. Folders and times do not, so
 * that a site from one machine holds on another. */
uint32_t site_of_stack(struct view *view, stack_id stack)
{
	struct stack_frames frames;
	struct stack_file file;
	uint64_t hash = 0;

	if (!stack_load(view, stack, &frames))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(frames.at) && frames.at[i].file; i++) {
		if ((!i || frames.at[i].file != frames.at[i - 1].file) &&
		    stack_file_load(view, frames.at[i].file, &file))
			hash = hash_add_text(hash, basename(file.path));
		hash = hash_add(hash, frames.at[i].address);
	}
	return (uint32_t)hash;
}

void faults_record_sites(struct faults *faults)
{
	if (!faults->sites)
		faults->sites = calloc(FAULTS_MAX_SITES, sizeof(*faults->sites));
	faults_announce_calls(faults);
}

void faults_note_site(struct faults *faults, const struct verb_call *call, uint32_t id)
{
	struct call_site *site = faults->sites, *end = site + faults->site_count;

	while (site < end && (site->id != id || site->verb != call->verb))
		site++;
	if (site < end)
		site->repeats |= site->process == call->process;
	else if (faults->site_count < FAULTS_MAX_SITES)
		faults->sites[faults->site_count++] =
			(struct call_site){ call->verb, id, call->stack, .process = call->process };
}

/* The requests of one queue that have one wr_id, and were posted at a rule's site. */
struct posted_there {
	struct flow_key key;
	uint64_t count;
};

static struct flow_key key_of(const struct device *device, uint32_t qpn, bool is_receive,
			      uint64_t wr_id)
{
	return (struct flow_key){ .sgid = gid_from_guid(0, device->hca->index),
				  .dgid = gid_from_guid(0, wr_id),
				  .source_qpn = qpn,
				  .is_response = is_receive };
}

void fault_note_post(struct fault *fault, const struct verb_call *call)
{
	const bool is_first = !fault->targets;

	for (uint32_t i = 0; i < call->request_count; i++) {
		const struct flow_key key =
			key_of(call->device, call->qpn, call->verb != VERB_post_send,
			       call->requests[i].wr_id);
		struct posted_there *posted =
			flow_tree_find(&fault->targets, &key)
				?: flow_tree_add(&fault->targets, &key, sizeof(*posted));

		if (posted)
			posted->count++;
	}
	if (is_first)
		fault->rule.action->rules_changed(fault->faults);
}

bool fault_takes_post(struct fault *fault, const struct device *device, const struct qp *qp,
		      bool is_receive, uint64_t wr_id)
{
	if (!rule_has(&fault->rule, KEY_SITE))
		return true;

	const bool is_shared = is_receive && (qp->shares_queue || qp->xrc_domain);
	const struct flow_key key = key_of(device, is_shared ? 0 : qp->number, is_receive, wr_id);
	struct posted_there *posted = flow_tree_find(&fault->targets, &key);

	return posted && posted->count && posted->count--;
}
