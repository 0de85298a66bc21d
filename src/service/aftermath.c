#include "service/aftermath.h"

#include "base/clock.h"
#include "core/abandon.h"
#include "core/event_pipe.h"
#include "core/takeover.h"
#include "providers/adapter.h"
#include "providers/usnic/abandon.h"
#include "service/requests.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

/* The service's place in its next generation. */
#define GUARDIAN_EXPORT_ID (ROOT_MAX_EXPORTS + SERVICE_EXPORT_ID)
#define PAUSE_US 20000
#define PATIENCE_NS NS_PER_S

static int fetch(struct view *view, uint32_t id, struct message_fds *fds)
{
	*fds = (struct message_fds){ 1, { view->root->exports[export_index(id)].service_fd } };
	return 0;
}

static void keep_open(int fd UNUSED)
{
}

static void ignore(struct view *view UNUSED, const struct service_request *service_request UNUSED)
{
}

static void wait_for(struct view *view UNUSED, uint32_t slot UNUSED)
{
}

static const struct view_ops guardian_ops = {
	.fetch = fetch, .close = keep_open, .notify = ignore, .suspect = wait_for
};

/* Withdraws every export but those of running programs, and returns how many those are. */
static uint32_t review_programs(struct root *root)
{
	uint32_t count = 0;

	for (uint32_t index = SERVICE_EXPORT_ID + 1; index < root->export_end; index++) {
		struct export_entry *entry = &root->exports[index];

		if (entry->id && process_is_running(entry))
			count++;
		else if (entry->id)
			atomic_store(&entry->id, 0);
	}
	return count;
}

static void end_event_pipes(void)
{
	/* The table may be full. */
	close(STDIN_FILENO);

	DIR *listing = opendir("/proc/self/fd");

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (entry->d_name[0] != '.')
			event_pipe_end((int)strtol(entry->d_name, NULL, 10));
	closedir(listing);
}

bool aftermath_begin(struct aftermath *aftermath, int memory_fd)
{
	struct view *view = &aftermath->view;

	*aftermath =
		(struct aftermath){ .view = { .self = GUARDIAN_EXPORT_ID, .is_service = true } };
	if (memory_fd < 0 || view_open(view, memory_fd, &guardian_ops, adapter_formats))
		return false;
	atomic_store(&view->root->is_abandoned, true);
	atomic_store(&view->root->intercepted_calls, 0);
	atomic_store(&view->root->log.listener_end, 0);
	atomic_store(&view->root->exports[SERVICE_EXPORT_ID].id, GUARDIAN_EXPORT_ID);
	takeover_service(view);
	aftermath->is_flushed = abandon_queues(view, usnic_abandon);
	end_event_pipes();
	return true;
}

/* Keeps the fabric's memory and that of its programs. */
static void close_the_rest(const struct view *view)
{
	const struct root *root = view->root;
	int last = view->arena.fd;

	for (uint32_t index = SERVICE_EXPORT_ID + 1; index < root->export_end; index++)
		if (root->exports[index].id)
			last = MAX(last, root->exports[index].service_fd);

	bool *is_kept = calloc((size_t)last + 1, sizeof(*is_kept));

	if (!is_kept)
		_exit(EXIT_FAILURE);
	is_kept[view->arena.fd] = true;
	for (uint32_t index = SERVICE_EXPORT_ID + 1; index < root->export_end; index++)
		if (root->exports[index].id)
			is_kept[root->exports[index].service_fd] = true;
	for (int fd = STDERR_FILENO + 1; fd < last; fd++)
		if (!is_kept[fd])
			close(fd);
	closefrom(last + 1);
	free(is_kept);
}

void aftermath_finish(struct aftermath *aftermath, bool stays)
{
	const uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
	struct view *view = &aftermath->view;

	if (!review_programs(view->root) || (!stays && aftermath->is_flushed))
		return;
	close_the_rest(view);
	do {
		usleep(PAUSE_US);
		aftermath->is_flushed = abandon_queues(view, usnic_abandon);
	} while (review_programs(view->root) &&
		 (stays || (!aftermath->is_flushed && clock_now_ns() < deadline_ns)));
}
