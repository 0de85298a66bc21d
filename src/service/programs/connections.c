/* service/programs/connections.c: keeps the connections of programs, and retries requests that
 * must wait. */
#include "core/registry.h"
#include "service/listener.h"
#include "service/programs/letterboxes.h"
#include "service/programs/programs.h"
#include "service/programs/requests.h"
#include "uapi/sysfs/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define REQUEST_MAX_BYTES (sizeof(struct request) + CALL_MAX_BYTES)
#define REQUESTS_PER_TURN 64
#define LINGER_NS (20 * NS_PER_MS)

struct programs {
	struct request_server server;
	struct loop *loop;
	struct listener listener;
	struct list connections;
	struct letterboxes letterboxes;
	uint64_t request[REQUEST_MAX_BYTES / sizeof(uint64_t) + 1];
	uint64_t reply[CALL_MAX_BYTES / sizeof(uint64_t)];
};

struct connection {
	struct programs *programs;
	struct watch watch;
	struct list link;
	int32_t pid;
	struct process process;
	struct letterbox_loan loan;
	/* A request waits here after it has met a poster at work. */
	struct request *waiting;
	size_t waiting_bytes;
	struct timer retry;
	uint64_t retry_ns;
	uint64_t ended_ns; /* when it hung up */
};

uint32_t programs_count(const struct programs *programs)
{
	/* A forked child may hold a device without having attached yet. */
	return programs->server.process_count ?: programs->server.files.pool.numbers.used != 0;
}

void programs_look(struct programs *programs)
{
	letterboxes_look(&programs->letterboxes);
}

static void report_if_idle(struct programs *programs)
{
	if (!programs_count(programs))
		programs->server.hooks.idle(programs->server.hooks.owner);
}

static void file_closed(struct open_files *files)
{
	report_if_idle(container_of(files, struct programs, server.files));
}

static void stop_watching(struct connection *connection)
{
	if (connection->watch.fd < 0)
		return;
	letterbox_loan_end(&connection->programs->letterboxes, &connection->loan);
	loop_remove(connection->programs->loop, &connection->watch);
	close(connection->watch.fd);
	connection->watch.fd = -1;
	connection->ended_ns = clock_now_ns();
}

static void connection_free(struct connection *connection)
{
	struct programs *programs = connection->programs;

	if (connection->process.id)
		process_detach(&programs->server, &connection->process);
	timer_cancel(&programs->loop->timers, &connection->retry);
	stop_watching(connection);
	list_remove(&connection->link);
	free(connection->waiting);
	free(connection);
}

/* A raw system call can close the connection of a process that lives on. And one that exits may
 * close it just before its devices, whose leftovers must still be explained on its stderr. */
static bool process_must_stay(const struct connection *connection)
{
	const struct request_server *server = &connection->programs->server;
	const struct process *process = &connection->process;
	const struct root *root = server->fabric->registry->view.root;

	return process_is_running(&root->exports[export_index(process->id)]) ||
	       (process->listening.listener && clock_now_ns() < connection->ended_ns + LINGER_NS &&
		open_files_has_any_of(&server->files, process->id));
}

static void connection_end(struct connection *connection)
{
	struct programs *programs = connection->programs;
	const uint32_t id = connection->process.id;

	stop_watching(connection);
	if (id && process_must_stay(connection)) {
		connection->retry_ns = retry_delay_ns(connection->retry_ns);
		timer_arm_after(&programs->loop->timers, &connection->retry, connection->retry_ns);
		return;
	}
	connection_free(connection);
	if (id)
		report_if_idle(programs);
}

static void send_reply(struct connection *connection, struct exchange *exchange)
{
	struct letterbox_loan *loan = &connection->loan;
	const struct iovec parts[] = { { &exchange->reply, sizeof(exchange->reply) },
				       { exchange->reply_payload, exchange->reply_bytes } };

	letterbox_loan_renew(&connection->programs->letterboxes, loan, exchange->request,
			     &exchange->reply);
	if (loan->letterbox && !exchange->to_send.count &&
	    letterbox_put(loan->letterbox, &loan->letterbox->reply_slot, parts, 2))
		return;
	if (message_send(connection->watch.fd, parts, 2, &exchange->to_send) == -ETOOMANYREFS) {
		exchange->reply.status = -ENFILE;
		message_send(connection->watch.fd, parts, 1, NULL);
	}
	if (!exchange->lent)
		message_fds_close(&exchange->to_send);
}

/* `request` is followed by a NUL. False if it has to wait. */
static bool serve(struct connection *connection, const struct request *request, size_t bytes,
		  const struct message_fds *fds)
{
	struct programs *programs = connection->programs;
	struct exchange exchange = { .request = request,
				     .payload_bytes = bytes - sizeof(*request),
				     .received = *fds,
				     .pid = connection->pid,
				     .process = &connection->process,
				     .reply_payload = (uint8_t *)programs->reply };

	errno = 0;

	int status = request_serve(&programs->server, &exchange);

	message_fds_close(&exchange.received);
	if (status == -EINPROGRESS && !connection->waiting) {
		connection->waiting = malloc(bytes + 1);
		connection->waiting_bytes = bytes;
		connection->retry_ns = 0;
		if (connection->waiting)
			memcpy(connection->waiting, request, bytes + 1);
		else
			status = -ENOMEM;
	}
	if (status == -EINPROGRESS) {
		connection->retry_ns = retry_delay_ns(connection->retry_ns);
		timer_arm_after(&programs->loop->timers, &connection->retry, connection->retry_ns);
		return false;
	}
	exchange.reply.status = status;
	exchange.reply.lacks_memory = errno == ENOMEM;
	if (request->kind != REQUEST_SERVICE)
		send_reply(connection, &exchange);
	return true;
}

static void retry(struct timer *timer)
{
	struct connection *connection = container_of(timer, struct connection, retry);

	if (connection->watch.fd < 0) {
		connection_end(connection);
	} else if (serve(connection, connection->waiting, connection->waiting_bytes,
			 &(struct message_fds){ 0 })) {
		free(connection->waiting);
		connection->waiting = NULL;
	}
}

/* Serves what has been read into `programs->request`. True if more may follow at once. */
static bool accept_request(struct connection *connection, ssize_t bytes, struct message_fds *fds,
			   bool has_hung_up)
{
	struct programs *programs = connection->programs;
	const struct request *request = (const struct request *)programs->request;

	if (bytes < (ssize_t)sizeof(*request) || connection->waiting) {
		message_fds_close(fds);
		connection_end(connection);
		return false;
	}
	/* Its caller has timed out, and believes that nothing was done. */
	if (has_hung_up && request->kind == REQUEST_WRITE) {
		message_fds_close(fds);
		return true;
	}
	((char *)programs->request)[bytes] = '\0';
	serve(connection, request, (size_t)bytes, fds);
	/* Only service requests come in bursts. */
	return request->kind == REQUEST_SERVICE;
}

static void connection_ready(struct watch *watch, uint32_t events)
{
	struct connection *connection = container_of(watch, struct connection, watch);
	const struct iovec buffer = { connection->programs->request, REQUEST_MAX_BYTES };

	for (int turn = 0; turn < REQUESTS_PER_TURN; turn++) {
		struct message_fds fds;
		const ssize_t bytes = message_receive(watch->fd, &buffer, 1, &fds);

		if (bytes == -EAGAIN || !accept_request(connection, bytes, &fds, events & EPOLLHUP))
			return;
	}
}

static void pick_up(struct timer *timer)
{
	struct connection *connection = container_of(timer, struct connection, loan.pickup);
	const struct iovec buffer = { connection->programs->request, REQUEST_MAX_BYTES };

	accept_request(connection, letterbox_take(connection->loan.letterbox, &buffer, 1),
		       &(struct message_fds){ 0 }, false);
}

static int connection_add(struct listener *listener, int fd, pid_t pid)
{
	struct programs *programs = container_of(listener, struct programs, listener);
	struct connection *connection = malloc(sizeof(*connection));

	if (!connection)
		return -ENOMEM;
	*connection = (struct connection){ .programs = programs,
					   .watch = { fd, connection_ready },
					   .pid = pid };
	timer_init(&connection->retry, retry);
	letterbox_loan_init(&connection->loan, pick_up);
	if (loop_add(programs->loop, &connection->watch, EPOLLIN)) {
		free(connection);
		return -ENOMEM;
	}
	list_append(&programs->connections, &connection->link);
	return 0;
}

static void refuse(int fd, int code)
{
	struct reply reply = { .status = code == EMFILE ? -ENFILE : -code,
			       .hangs_up = true,
			       .lacks_memory = code == ENOMEM };

	message_send(fd, &(struct iovec){ &reply, sizeof(reply) }, 1, NULL);
}

struct programs *programs_create(struct loop *loop, struct fabric *fabric, int listener,
				 const struct programs_hooks *hooks, struct error *err)
{
	struct programs *programs = calloc(1, sizeof(*programs));

	if (programs)
		programs->listener = (struct listener){ .adopt = connection_add, .refuse = refuse };
	if (!programs || listener_start(&programs->listener, loop, listener) ||
	    (programs->server.door = listener_open_door(&programs->listener)) < 0) {
		fail(err, errno, "cannot listen for programs: %m");
		if (programs)
			listener_stop(&programs->listener);
		else
			close(listener);
		free(programs);
		return NULL;
	}
	programs->loop = loop;
	programs->server.fabric = fabric;
	programs->server.hooks = *hooks;
	programs->server.identity = (uint32_t)clock_now_ns() | 1;
	open_files_init(&programs->server.files, loop, file_closed);
	list_init(&programs->server.open_settings);
	list_init(&programs->connections);
	letterboxes_init(&programs->letterboxes, loop, fabric->registry->view.root->letterboxes);
	return programs;
}

void programs_destroy(struct programs *programs)
{
	open_files_destroy(&programs->server.files);
	sysfs_settings_close(&programs->server.open_settings);
	list_for_each(connection, &programs->connections, struct connection, link)
		connection_free(connection);
	listener_stop(&programs->listener);
	free(programs);
}
