#include "hca/explain.h"

#include "base/clock.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

const char *explain_kind_name(enum explain_kind kind)
{
	static const char *const names[EXPLAIN_KINDS] = {
		[EXPLAIN_ERROR] = "error",
		[EXPLAIN_WARNING] = "warning",
		[EXPLAIN_FAULT] = "fault",
	};

	return names[kind];
}

static const struct explain_listener *find_listener(const struct view *view, int32_t pid)
{
	const struct explain_log *log = &view->root->log;
	const uint32_t end = atomic_load(&log->listener_end);

	for (uint32_t i = 0; pid && i < end && i < EXPLAIN_LISTENERS; i++)
		if (atomic_load(&log->listeners[i].pid) == pid)
			return &log->listeners[i];
	return NULL;
}

bool explain_is_checked(const struct view *view, int32_t pid)
{
	return find_listener(view, pid) != NULL;
}

static void append(struct explain_log *log, const struct explanation *entry)
{
	const uint64_t number = atomic_fetch_add(&log->written, 1);
	struct explain_slot *slot = &log->slots[number % EXPLAIN_ENTRIES];

	atomic_exchange(&slot->stamp, 0);
	slot->entry = *entry;
	atomic_store(&slot->stamp, number + 1);
}

/* Names that users chose must not steer a terminal or break the line. */
static void replace_controls(char *text)
{
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || *text == '\x7f')
			*text = '?';
}

void explain(struct view *view, enum explain_kind kind, struct explain_subject subject,
	     const char *format, ...)
{
	const int saved_errno = errno;
	struct explanation entry = {
		.time_ns = clock_now_ns(),
		.kind = kind,
		.device = subject.hca ? subject.hca->index : EXPLAIN_NO_DEVICE,
		.pid = subject.pid,
		.qpn = subject.qpn,
	};
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(entry.text, sizeof(entry.text), format, arguments);
	va_end(arguments);
	replace_controls(entry.text);
	append(&view->root->log, &entry);
	errno = saved_errno;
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
