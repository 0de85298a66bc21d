#include "datapath/explain.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/printable.h"
#include "base/spelling.h"
#include "datapath/announce.h"
#include "datapath/qp.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static const struct {
	const char *id;
	enum explain_kind kind;
} findings[FINDING_COUNT] = {
#define X(name, id, kind) [FINDING_##name] = { id, EXPLAIN_##kind },
	FINDINGS(X)
#undef X
};

const char *finding_id(enum finding finding)
{
	return finding < FINDING_COUNT ? findings[finding].id : NULL;
}

/* People often give only a word of an ID. */
static bool is_nearer(const char *text, const char *id, const char *other)
{
	const bool holds = strcasestr(id, text), other_holds = strcasestr(other, text);

	return holds != other_holds ? holds : edit_distance(text, id) < edit_distance(text, other);
}

const char *finding_nearest(const char *text)
{
	const char *nearest = findings[FINDING_NONE + 1].id;

	for (enum finding finding = FINDING_NONE + 1; finding < FINDING_COUNT; finding++)
		if (is_nearer(text, findings[finding].id, nearest))
			nearest = findings[finding].id;
	return nearest;
}

int finding_parse(const char *text, enum finding *finding, struct error *err)
{
	for (*finding = FINDING_NONE + 1; *finding < FINDING_COUNT; (*finding)++)
		if (strcasecmp(text, findings[*finding].id) == 0)
			return 0;
	return fail(err, EINVAL,
		    "no finding has the ID \"%.100s\"; the nearest is %s, and the manual's page "
		    "Findings lists all",
		    text, finding_nearest(text));
}

enum explain_kind finding_kind(enum finding finding)
{
	return findings[finding].kind;
}

const char *explain_kind_name(enum explain_kind kind)
{
	static const char *const names[EXPLAIN_KINDS] = {
		[EXPLAIN_ERROR] = "error", [EXPLAIN_WARNING] = "warning", [EXPLAIN_FAULT] = "fault",
		[EXPLAIN_NOTE] = "note",   [EXPLAIN_WAIT] = "wait",
	};

	return names[kind];
}

bool explain_is_checked(const struct view *view, int32_t pid)
{
	return announce_listener(view, pid) != NULL;
}

/* The service may find something in one program while it serves another. */
static stack_id stack_of_subject(struct view *view, struct explain_subject subject)
{
	return view->ops->capture_stack || view->calling_pid == subject.pid ? stack_of_call(view)
									    : 0;
}

static struct stacks complete_stacks(struct view *view, struct explain_subject subject,
				     const struct stacks *given)
{
	struct stacks stacks = given ? *given : (struct stacks){ 0 };

	if (!stacks.of[STACK_CALLED] && !stacks.of[STACK_POSTED])
		stacks.of[STACK_CALLED] = stack_of_subject(view, subject);
	if (given || stacks.of[STACK_CALLED] || !subject.hca || !subject.qpn)
		return stacks;

	const struct qp *qp = qp_find(view, view_hca(view, subject.hca->index), subject.qpn);

	stacks.of[STACK_POSTED] = qp ? stack_of_latest_send(view, qp) : 0;
	return stacks;
}

uint64_t explain_as(struct view *view, enum explain_kind kind, enum finding finding,
		    const struct stacks *stacks, struct explain_subject subject, const char *format,
		    ...)
{
	const int saved_errno = errno;
	struct report_request request = { .entry = {
						  .time_ns = view_now_ns(view),
						  .kind = kind,
						  .device = subject.hca ? subject.hca->index
									: EXPLAIN_NO_DEVICE,
						  .pid = subject.pid,
						  .qpn = subject.qpn,
					  } };
	struct explanation *entry = &request.entry;
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(entry->text, sizeof(entry->text), format, arguments);
	va_end(arguments);
	make_printable(entry->text);
	if (finding && (kind == EXPLAIN_ERROR || kind == EXPLAIN_WARNING || kind == EXPLAIN_WAIT)) {
		entry->finding = (uint16_t)finding;
		entry->stacks = complete_stacks(view, subject, stacks);
	}
	announce(view, &request);
	errno = saved_errno;
	return request.number;
}

uint64_t explain_end(const struct view *view)
{
	return atomic_load(&view->root->log.written);
}

uint64_t explain_first(const struct view *view)
{
	const uint64_t end = explain_end(view);

	return end > EXPLAIN_ENTRIES ? end - EXPLAIN_ENTRIES : 0;
}

bool explain_read(const struct view *view, uint64_t number, struct explanation *entry)
{
	struct explain_slot *slot = &view->root->log.slots[number % EXPLAIN_ENTRIES];

	if (atomic_load(&slot->stamp) != number + 1)
		return false;
	*entry = slot->entry;
	entry->text[EXPLAIN_TEXT_BYTES - 1] = '\0';
	return atomic_fetch_add(&slot->stamp, 0) == number + 1 && entry->kind < EXPLAIN_KINDS;
}
