#include "service/log_control.h"

#include "base/clock.h"
#include "datapath/explain.h"
#include "net/fabric.h"
#include "service/values.h"

#include <errno.h>

int listening_start(struct listening *listening, struct registry *registry, int32_t pid,
		    struct message_fds *fds)
{
	struct explain_log *log = &registry->view.root->log;
	uint32_t index = 0;

	if (listening->listener || !fds->count)
		return -EINVAL;
	while (index < EXPLAIN_LISTENERS && log->listeners[index].pid)
		index++;

	const uint32_t export =
		index < EXPLAIN_LISTENERS ? registry_export(registry, &listening->fds, pid, 0) : 0;

	if (!export)
		return -ENOMEM;
	*listening = (struct listening){ &log->listeners[index], *fds };
	fds->count = 0;
	listening->listener->export = export;
	listening->listener->pid = pid;
	log->listener_end = MAX(log->listener_end, index + 1);
	return 0;
}

void listening_stop(struct listening *listening, struct registry *registry)
{
	if (!listening->listener)
		return;
	listening->listener->pid = 0;
	registry_withdraw(registry, listening->listener->export);
	message_fds_close(&listening->fds);
	listening->listener = NULL;
}

static json_t *describe_entry(const struct registry *registry, const struct explanation *entry)
{
	const struct device *device =
		entry->device < registry->device_count ? registry->devices[entry->device] : NULL;
	const double age_s = (double)(clock_now_ns() - entry->time_ns) / NS_PER_S;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return json_pack("{sf sf ss so? ss? so? so? so}", "time",
			 (double)now.tv_sec + (double)now.tv_nsec / NS_PER_S - age_s, "age_s",
			 age_s, "kind", explain_kind_name(entry->kind), "node",
			 device && device->node ? describe_text(device->node->name) : NULL,
			 "device", device ? device->identity.name : NULL, "pid",
			 entry->pid ? json_integer(entry->pid) : NULL, "qpn",
			 entry->qpn ? json_integer(entry->qpn) : NULL, "text",
			 describe_text(entry->text));
}

json_t *log_control_describe(struct registry *registry)
{
	const uint64_t first = explain_first(&registry->view), end = explain_end(&registry->view);
	json_t *entries = json_array();
	struct explanation entry;

	for (uint64_t number = first; number < end; number++)
		if (explain_read(&registry->view, number, &entry))
			json_array_append_new(entries, describe_entry(registry, &entry));
	return json_pack("{so sI}", "entries", entries, "lost", (json_int_t)first);
}
