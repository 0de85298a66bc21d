#include "service/programs/requests.h"

#include "core/region.h"
#include "core/registry.h"
#include "datapath/explain.h"
#include "fault/rule.h"
#include "proto/service/control.h"
#include "proto/service/environment.h"
#include "service/waits/waits.h"
#include "uapi/file.h"
#include "uapi/sysfs/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define KERNEL_PIDS (UINT32_C(1) << 22)
#define STAND_IN_PIDS UINT32_C(10000000)

/* Takes `fds` over, unless it fails. Returns 0 or -errno. */
static int listening_start(struct listening *listening, struct registry *registry, int32_t pid,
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
	registry_keep_stacks(registry);
	*listening = (struct listening){ &log->listeners[index], *fds };
	fds->count = 0;
	listening->listener->export = export;
	listening->listener->reports_due = 0;
	listening->listener->pid = pid;
	log->listener_end = MAX(log->listener_end, index + 1);
	return 0;
}

static void listening_stop(struct listening *listening, struct registry *registry)
{
	if (!listening->listener)
		return;
	listening->listener->pid = 0;
	registry_withdraw(registry, listening->listener->export);
	message_fds_close(&listening->fds);
	listening->listener = NULL;
}

static const void *payload(const struct exchange *exchange)
{
	return exchange->request + 1;
}

static struct node *target_node(const struct request_server *server,
				const struct exchange *exchange)
{
	const struct fabric *fabric = server->fabric;

	return exchange->request->target < fabric->node_count
		       ? fabric->nodes[exchange->request->target]
		       : NULL;
}

static const struct process *caller(const struct request_server *server,
				    const struct exchange *exchange)
{
	const struct registry *registry = server->fabric->registry;
	const uint32_t id = exchange->request->process;
	const struct message_fds *fds = registry_find_export(registry, id);

	return fds && export_is_process(registry->view.root, id)
		       ? container_of(fds, struct process, fds)
		       : NULL;
}

static int hello(struct request_server *server, struct exchange *exchange)
{
	if (exchange->request->argument != PROTOCOL_VERSION)
		return -EPROTO;

	const struct node *node = target_node(server, exchange);

	exchange->reply.value =
		(server->fabric->options.share_memory ? SHARES_REGIONS : 0U) |
		(node && fabric_adapter(server->fabric, &node->machine)->has_private_rings
			 ? SHARES_RINGS
			 : 0U);
	exchange->reply.argument = server->identity;
	exchange->to_send = (struct message_fds){ 1, { server->fabric->registry->view.arena.fd } };
	exchange->lent = true;
	return 0;
}

static int lend_door(struct request_server *server, struct exchange *exchange)
{
	exchange->to_send = (struct message_fds){ 1, { server->door } };
	exchange->lent = true;
	return 0;
}

static int give_directory(struct exchange *exchange, int at, const char *path)
{
	const int fd = openat(at, path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	exchange->to_send = (struct message_fds){ 1, { fd } };
	return 0;
}

static int open_proc(struct request_server *server UNUSED, struct exchange *exchange)
{
	return give_directory(exchange, AT_FDCWD, "/proc");
}

static int open_tree(struct request_server *server UNUSED, struct exchange *exchange)
{
	char path[32];

	(void)snprintf(path, sizeof(path), NODE_ROOT_FORMAT, exchange->request->target);
	return give_directory(exchange, SERVICE_FD_DIRECTORY, path);
}

/* A process in a pid namespace that we cannot see has the pid 0 here. It gets a number that no
 * other process has, and that lies beyond the kernel's. */
static int32_t pid_of(const struct exchange *exchange, uint32_t process)
{
	return exchange->pid ?: (int32_t)(STAND_IN_PIDS + process % KERNEL_PIDS);
}

static uint64_t chaos_salt_of(const struct exchange *exchange, const struct node *node)
{
	uint64_t seed;

	if (exchange->payload_bytes != sizeof(seed))
		return 0;
	memcpy(&seed, payload(exchange), sizeof(seed));
	return chaos_salt(seed, node->name);
}

static void add_chaotic(struct node *node, uint32_t id)
{
	size_t place = 0;

	while (place < NODE_KNOWN_CHAOTIC - 1 && node->chaotic_ids[place] &&
	       export_alive(node->fabric->registry->view.root, node->chaotic_ids[place]))
		place++;
	node->chaotic_ids[place] = id;
	node->chaotic_count++;
}

static int attach(struct request_server *server, struct exchange *exchange)
{
	struct process *process = exchange->process;
	struct node *node = target_node(server, exchange);

	if (process->id || !exchange->request->argument)
		return -EINVAL;
	if (!node)
		return -ENODEV;
	/* The kernel drops descriptors that we have no room for. */
	if (exchange->received.count < 1U + server->fabric->options.share_memory)
		return -ENFILE;
	process->fds = exchange->received;
	process->id = registry_export(server->fabric->registry, &process->fds, exchange->pid,
				      exchange->request->argument);
	if (!process->id)
		return -ENOMEM;

	struct export_entry *entry =
		&server->fabric->registry->view.root->exports[export_index(process->id)];

	entry->pid = pid_of(exchange, process->id);
	entry->chaos_salt = chaos_salt_of(exchange, node);
	if (entry->chaos_salt)
		add_chaotic(node, process->id);
	process->node = node;
	exchange->received.count = 0;
	node->program_count++;
	server->process_count++;
	exchange->reply.value = process->id;
	return 0;
}

void process_detach(struct request_server *server, struct process *process)
{
	if (server->hooks.waits)
		waits_forget_process(server->hooks.waits, process->id);
	process->node->chaotic_count -=
		process_chaos_salt(server->fabric->registry, process->id) != 0;
	listening_stop(&process->listening, server->fabric->registry);
	registry_withdraw(server->fabric->registry, process->id);
	message_fds_close(&process->fds);
	process->node->program_count--;
	server->process_count--;
}

static int listen_to_log(struct request_server *server, struct exchange *exchange)
{
	if (!exchange->process->id)
		return -EINVAL;
	if (exchange->received.count < exchange->request->argument)
		return -ENFILE;
	if (server->hooks.waits)
		waits_begin_patrol(server->hooks.waits);
	return listening_start(&exchange->process->listening, server->fabric->registry,
			       pid_of(exchange, exchange->process->id), &exchange->received);
}

static int service_request(struct request_server *server, struct exchange *exchange)
{
	if (exchange->payload_bytes == sizeof(struct service_request))
		registry_serve_request(server->fabric->registry, payload(exchange));
	return 0;
}

static int fetch(struct request_server *server, struct exchange *exchange)
{
	const struct message_fds *fds =
		registry_find_export(server->fabric->registry, exchange->request->target);

	if (!fds)
		return -ESRCH;
	exchange->to_send = *fds;
	exchange->reply.value = fds->count;
	exchange->lent = true;
	return 0;
}

static int refresh(struct request_server *server, struct exchange *exchange)
{
	const struct node *node = target_node(server, exchange);

	if (!node)
		return -ENODEV;
	sysfs_settings_catch_up(&server->open_settings);
	server->hooks.refresh(server->hooks.owner, node, payload(exchange));
	return 0;
}

static int open_setting(struct request_server *server, struct exchange *exchange)
{
	const struct node *node = target_node(server, exchange);
	const int fd = node ? sysfs_setting_open(&server->open_settings, node, payload(exchange))
			    : -ENODEV;

	if (fd < 0)
		return fd;
	exchange->to_send = (struct message_fds){ 1, { fd } };
	return 0;
}

static int write_setting(struct request_server *server, struct exchange *exchange)
{
	const struct node *node = target_node(server, exchange);
	const char *path = payload(exchange);
	const size_t path_bytes = strlen(path) + 1;

	if (!node)
		return -ENODEV;
	if (path_bytes > exchange->payload_bytes)
		return -EINVAL;
	sysfs_settings_catch_up(&server->open_settings);
	return sysfs_setting_write(node, path, path + path_bytes);
}

static int open_file(struct request_server *server, struct exchange *exchange)
{
	const struct process *process = caller(server, exchange);
	struct ufile *file;
	const int fd = process ? open_files_open(&server->files, process->node, process->id,
						 payload(exchange), &file)
			       : -ESRCH;

	if (fd < 0)
		return fd;
	exchange->to_send = (struct message_fds){ 1, { fd } };
	exchange->reply.value = file->id;
	exchange->reply.argument = file->device ? file->device->hca->index : 0;
	return 0;
}

/* What follows the `written` bytes of the payload is extra. */
static struct call call_of(const struct exchange *exchange, size_t written)
{
	const struct request *request = exchange->request;

	return (struct call){ .process = request->process,
			      .pid = pid_of(exchange, request->process),
			      .memlock_bytes = request->memlock_bytes,
			      .in = payload(exchange),
			      .in_bytes = written,
			      .extra = (const uint8_t *)payload(exchange) + written,
			      .extra_bytes = exchange->payload_bytes - written,
			      .lent = exchange->received,
			      .stack = (stack_id)request->stack,
			      .was_delayed = request->was_delayed,
			      .out = exchange->reply_payload };
}

static int write_file(struct request_server *server, struct exchange *exchange)
{
	const struct request *request = exchange->request;
	struct ufile *file = open_files_find(&server->files, request->target);

	if (!file || !caller(server, exchange))
		return -EIO;
	if (request->argument > exchange->payload_bytes)
		return -EINVAL;

	struct call call = call_of(exchange, exchange->payload_bytes - request->argument);
	struct view *view = &server->fabric->registry->view;

	view->calling = call.stack;
	view->calling_pid = call.pid;

	const int status = failing_write(file, &call);
	const uint64_t ticket = !status && call.debt.debtor && server->hooks.waits
					? waits_note_debt(server->hooks.waits, &call)
					: 0;

	view->calling = 0;
	exchange->reply_bytes = call.out_bytes;
	exchange->reply = (struct reply){ .value = call.has_complaint ? 1 : call.fd_id,
					  .fd_role = (uint8_t)call.fd_role,
					  .argument = call.fd_address,
					  .delay_ns = call.delay_ns,
					  .ticket = ticket };
	if (call.fd_role != FD_NONE)
		exchange->to_send = (struct message_fds){ 1, { call.fd } };
	return status;
}

static int judge_call(struct request_server *server, struct exchange *exchange)
{
	struct ufile *file = open_files_find(&server->files, exchange->request->target);

	if (!file || !caller(server, exchange))
		return -EIO;
	if (file->ops != &uverbs_ops || exchange->payload_bytes < sizeof(struct call_question))
		return -EINVAL;

	struct call call = call_of(exchange, sizeof(struct call_question));
	const struct call_verdict verdict = failing_judge(file, &call);

	exchange->reply = (struct reply){ .value = verdict.accepted,
					  .argument = verdict.is_moot,
					  .delay_ns = verdict.delay_ns };
	return verdict.status;
}

static int acknowledged(struct request_server *server, struct exchange *exchange)
{
	return server->hooks.waits &&
			       waits_has_debt(server->hooks.waits, exchange->request->argument)
		       ? -EAGAIN
		       : 0;
}

static int forget_fd(struct request_server *server, struct exchange *exchange)
{
	struct ufile *file = open_files_find(&server->files, exchange->request->target);

	if (file && file->ops->forget_fd)
		file->ops->forget_fd(file, (uint32_t)exchange->request->argument);
	return 0;
}

static int closed(struct request_server *server, struct exchange *exchange)
{
	return open_files_check(&server->files, exchange->request->target);
}

static int hold_pages(struct request_server *server, struct exchange *exchange)
{
	return regions_hold(server->fabric->registry, exchange->request->process, payload(exchange),
			    exchange->payload_bytes / sizeof(struct page_move));
}

static int move_pages(struct request_server *server, struct exchange *exchange)
{
	regions_move(server->fabric->registry, exchange->request->process, payload(exchange),
		     exchange->payload_bytes / sizeof(struct page_move));
	return 0;
}

static int (*const handlers[REQUEST_KINDS])(struct request_server *, struct exchange *) = {
	[REQUEST_HELLO] = hello,
	[REQUEST_ATTACH] = attach,
	[REQUEST_SERVICE] = service_request,
	[REQUEST_FETCH] = fetch,
	[REQUEST_REFRESH] = refresh,
	[REQUEST_OPEN] = open_file,
	[REQUEST_WRITE] = write_file,
	[REQUEST_FORGET_FD] = forget_fd,
	[REQUEST_CLOSED] = closed,
	[REQUEST_LISTEN] = listen_to_log,
	[REQUEST_HOLD_PAGES] = hold_pages,
	[REQUEST_MOVE_PAGES] = move_pages,
	[REQUEST_DOOR] = lend_door,
	[REQUEST_PROC] = open_proc,
	[REQUEST_TREE] = open_tree,
	[REQUEST_ACKNOWLEDGED] = acknowledged,
	[REQUEST_JUDGE_CALL] = judge_call,
	[REQUEST_OPEN_SETTING] = open_setting,
	[REQUEST_WRITE_SETTING] = write_setting,
};

int request_serve(struct request_server *server, struct exchange *exchange)
{
	const uint32_t kind = exchange->request->kind;

	/* Its numbers are those of an earlier fabric of this name. */
	if (exchange->request->fabric && exchange->request->fabric != server->identity)
		return -EIO;

	const int status = kind < REQUEST_KINDS ? handlers[kind](server, exchange) : -EPROTO;

	/* To the program, a full table of ours is the system's. */
	return status == -EMFILE ? -ENFILE : status;
}
