#include "core/registry.h"
#include "core/posts.h"

#include "core/resource.h"
#include "datapath/qp.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPORT_GENERATIONS (UINT32_C(1) << 15)

static int fetch(struct view *view, uint32_t id, struct message_fds *fds)
{
	const struct message_fds *lent = registry_find_export(registry_of(view), id);

	if (!lent)
		return -ESRCH;
	*fds = *lent;
	return 0;
}

/* The service borrows its own descriptors, so traffic goes on when it has no more. */
static void keep_open(int fd UNUSED)
{
}

static void notify(struct view *view, const struct service_request *service_request)
{
	registry_serve_request(registry_of(view), service_request);
}

static void resolve(struct view *view, struct hca *from, struct path *path)
{
	const struct registry *registry = registry_of(view);
	const struct registry_hooks *hooks = &registry->hooks;
	const struct device *device = registry->devices[from->index];

	if (hooks->find_dlid)
		path->dlid = hooks->find_dlid(device, path);

	struct route route = hooks->route(hooks->owner, device, path);

	if (hooks->lay_trail && route_is_sure(route))
		path_set_trail(device, path,
			       hooks->lay_trail(device, path, registry->devices[route.device]));
	else if (route.verdict == VERDICT_LOST)
		path_set_trail(device, path, NULL);
	route.generation = atomic_load(&view->root->generation);
	atomic_store(&path->route, route);
}

static void suspect(struct view *view, uint32_t slot)
{
	watchdog_suspect(&registry_of(view)->watchdog, slot);
}

static void report_route(struct view *view, struct qp *qp, struct route_report *report)
{
	const struct registry *registry = registry_of(view);
	const struct route route = atomic_load(&qp->path.route);

	if (registry->hooks.report_route) {
		registry->hooks.report_route(registry->devices[qp_hca(view, qp)->index], qp,
					     report);
	} else if (route.verdict == VERDICT_DIRECT) {
		report->hca = view_hca(view, route.device);
		report->port = route.port;
	}
}

static uint64_t now_ns(const struct view *view)
{
	return registry_read_clock_ns(container_of(view, const struct registry, view));
}

static const struct view_ops service_ops = { .fetch = fetch,
					     .now_ns = now_ns,
					     .close = keep_open,
					     .notify = notify,
					     .resolve = resolve,
					     .report_route = report_route,
					     .suspect = suspect,
					     .owns_descriptors = true };

struct registry *registry_create(struct loop *loop, const struct registry_hooks *hooks)
{
	struct registry *registry = calloc(1, sizeof(*registry));
	const int fd = registry ? heap_create_file() : -ENOMEM;
	const int status =
		fd < 0 ? fd : view_open(&registry->view, fd, &service_ops, hooks->adapters);

	if (status) {
		if (fd >= 0)
			close(fd);
		free(registry);
		errno = -status;
		return NULL;
	}

	struct root *root = registry->view.root;

	registry->loop = loop;
	registry->hooks = *hooks;
	registry->view.steps = &service_steps;
	list_init(&registry->placing_qps);
	list_init(&registry->gatherings);
	list_init(&registry->due_posts);
	registry->view.self = SERVICE_EXPORT_ID;
	root->exports[SERVICE_EXPORT_ID].id = SERVICE_EXPORT_ID;
	root->generation = 1;
	root->journal_end = 1;
	executor_begin_service(&registry->view);
	watchdog_init(&registry->watchdog, &registry->view, &loop->timers);
	taps_start(registry);
	heap_init(&registry->heap, &registry->view.arena, sizeof(*root));
	pool_init(&registry->exports, SERVICE_EXPORT_ID + 1,
		  ROOT_MAX_EXPORTS - SERVICE_EXPORT_ID - 1);
	return registry;
}

void registry_destroy(struct registry *registry)
{
	posts_forget(registry);
	watchdog_stop(&registry->watchdog);
	taps_stop(registry);
	pool_destroy(&registry->exports);
	heap_destroy(&registry->heap);
	view_close(&registry->view);
	close(registry->view.arena.fd);
	free(registry->devices);
	free(registry);
}

/* The memory of a process that has ended, or has called exec, reads as empty. */
bool process_is_running(const struct export_entry *entry)
{
	char byte;

	return entry->guard && pread(entry->service_fd, &byte, 1, (off_t)entry->guard) > 0;
}

uint32_t registry_export(struct registry *registry, struct message_fds *fds, int32_t pid,
			 uint64_t guard)
{
	uint32_t index;

	if (!pool_add(&registry->exports, fds, &index))
		return 0;

	struct export_entry *entry = &registry->view.root->exports[index];

	entry->generation = (uint16_t)((entry->generation + 1U) % EXPORT_GENERATIONS);
	entry->pid = pid;
	entry->pinned_pages = 0;
	entry->has_exited = false;
	entry->wire_rails = 0;
	entry->service_fd = fds->fd[0];
	entry->guard = guard;
	entry->atomic.end = entry->guarded.end = 0;
	registry->view.root->export_end = MAX(registry->view.root->export_end, index + 1);
	atomic_store(&entry->id, (uint32_t)entry->generation * ROOT_MAX_EXPORTS + index);
	return entry->id;
}

static void attend_to_everything(struct registry *registry)
{
	for (uint32_t index = 0; index < registry->device_count; index++) {
		struct device *device = registry->devices[index];

		list_for_each(context, &device->contexts, struct ucontext, link)
			ucontext_schedule_all(context);
	}
	watchdog_bury(&registry->watchdog, 0);
	taps_watch(registry);
}

void registry_withdraw(struct registry *registry, uint32_t id)
{
	struct root *root = registry->view.root;

	atomic_store(&root->exports[export_index(id)].id, 0);
	pool_remove(&registry->exports, export_index(id));
	peer_cache_forget(&registry->view, id);
	watchdog_bury(&registry->watchdog, id);
}

const struct message_fds *registry_find_export(const struct registry *registry, uint32_t id)
{
	return export_alive(registry->view.root, id)
		       ? pool_find(&registry->exports, export_index(id))
		       : NULL;
}

void registry_serve_request(struct registry *registry,
			    const struct service_request *service_request)
{
	_Atomic bool *lost = &registry->view.root->requests_lost;

	if (atomic_load(lost) && atomic_exchange(lost, false))
		attend_to_everything(registry);
	if (service_request->kind == REQUEST_OF_FENCE)
		watchdog_reopen(&registry->watchdog, service_request->number);
	if (service_request->kind == REQUEST_OF_TAPS)
		taps_watch(registry);
	if (service_request->kind == REQUEST_OF_WIRE && registry->hooks.take_socket_back)
		registry->hooks.take_socket_back(registry->hooks.owner, service_request->number);
	if (service_request->device >= registry->device_count ||
	    service_request->kind >= RESOURCE_KINDS)
		return;

	struct device *device = registry->devices[service_request->device];
	struct resource *resource =
		pool_find(&device->pools[service_request->kind], service_request->number);

	if (resource)
		resource_schedule(resource);
}

void registry_reroute(struct registry *registry)
{
	_Atomic uint32_t *generation = &registry->view.root->generation;

	atomic_store(generation, MAX(atomic_load(generation) + 1, 1U));
}

int blame_limit(const struct device *device, int which, int status)
{
	const struct limits *limits = &device->identity.limits;
	char *text = device->registry->refusal.text;
	const size_t length = strlen(text);

	if (!limit_is_users(limits, which))
		return status;
	(void)snprintf(text + length, sizeof(device->registry->refusal.text) - length,
		       ", or raise --limit %s=%ju", limit_table[which].name,
		       (uintmax_t)limits->lowered[which]);
	device->registry->refusing_limit = &limit_table[which];
	return status;
}

int check_limit(const struct device *device, const char *name, uint64_t value, uint64_t least,
		int which)
{
	const uint64_t most = limit_value(&device->identity.limits, which);
	const int status = check_range(device, name, value, least, most);

	return value > most ? blame_limit(device, which, status) : status;
}

void registry_keep_stacks(struct registry *registry)
{
	struct explain_log *log = &registry->view.root->log;

	if (!log->depot)
		log->depot = heap_alloc(&registry->heap, sizeof(struct stack_depot));
}
