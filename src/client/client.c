#include "client/client.h"

#include "base/clock.h"
#include "base/message.h"
#include "cli/progress.h"
#include "client/channel.h"
#include "client/directory.h"
#include "client/launch.h"
#include "client/options.h"
#include "proto/service/control.h"
#include "proto/service/environment.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define ENV_TIMEOUT "VERBFAB_TIMEOUT"
#define DEFAULT_TIMEOUT_S 10.0
#define MAX_TIMEOUT_S 86400.0
/* Spent only while another process starts or ends a fabric. */
#define RETRY_PAUSE_US 1000

static int read_timeout(uint64_t *timeout_ns, struct error *err)
{
	const char *text = getenv(ENV_TIMEOUT);
	double seconds = DEFAULT_TIMEOUT_S;
	char *end;

	if (text && *text) {
		seconds = strtod(text, &end);
		if (*end || !(seconds > 0 && seconds <= MAX_TIMEOUT_S))
			return fail(err, EINVAL,
				    ENV_TIMEOUT " is \"%s\"; give seconds, above 0 and up to %g",
				    text, MAX_TIMEOUT_S);
	}
	*timeout_ns = (uint64_t)(seconds * (double)NS_PER_S);
	return 0;
}

static bool is_fabric_name(const char *name)
{
	for (const char *c = name; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("._-", *c))
			return false;
	/* `status` shows a private fabric's name, by which another shell can reach it. */
	return (isalnum((unsigned char)name[0]) || directory_is_private(name)) &&
	       strlen(name) <= FABRIC_NAME_MAX;
}

static int pick_by_name(struct connection *connection, const char *name, struct error *err)
{
	if (!is_fabric_name(name))
		return fail(err, EINVAL,
			    "\"%.100s\" cannot name a fabric; use up to %d letters, digits, dots, "
			    "dashes and underscores, and begin with a letter or a digit",
			    name, FABRIC_NAME_MAX);

	const int status = directory_find_home(connection->home, err);

	if (status)
		return status;
	if (snprintf(connection->path, PATH_MAX, "%s/%s", connection->home, name) >= PATH_MAX)
		return fail(err, ENAMETOOLONG, "the fabric's path is too long");
	connection->may_start = !directory_is_private(name);
	return 0;
}

static int pick_private(struct connection *connection, struct error *err)
{
	char name[FABRIC_NAME_MAX];
	uint64_t token;

	if (getrandom(&token, sizeof(token), 0) < 0)
		token = clock_now_ns() ^ (uint64_t)getpid() << 40;
	(void)snprintf(name, sizeof(name), FABRIC_PRIVATE_PREFIX "%016" PRIx64, token);

	const int status = pick_by_name(connection, name, err);

	connection->may_start = true;
	return status;
}

static void pick_enclosing(struct connection *connection, const char *path)
{
	if (pick_by_name(connection, directory_fabric_name(path), NULL) == 0 &&
	    strcmp(connection->path, path) == 0)
		return;
	/* Nothing is ever made or swept beside a path that merely came from the environment. */
	connection->home[0] = '\0';
	connection->may_start = false;
	(void)snprintf(connection->path, PATH_MAX, "%s", path);
}

int connection_init(struct connection *connection, const struct arguments *arguments,
		    struct error *err)
{
	const char *enclosing = getenv(ENV_FABRIC_DIR);

	*connection = (struct connection){
		.options = arguments->fabric_options,
		.socket = -1,
		.log = -1,
		.capture = -1,
	};

	int status = read_timeout(&connection->timeout_ns, err);

	if (status)
		return status;
	if (arguments->is_private)
		status = pick_private(connection, err);
	else if (arguments->fabric)
		status = pick_by_name(connection, arguments->fabric, err);
	else if (enclosing && *enclosing)
		pick_enclosing(connection, enclosing);
	else
		status = pick_by_name(connection, FABRIC_DEFAULT_NAME, err);
	connection->is_enclosing = enclosing && strcmp(enclosing, connection->path) == 0;
	return status;
}

static int report_absence(const struct connection *connection, struct error *err)
{
	const char *name = directory_fabric_name(connection->path);

	if (connection->home[0])
		directory_sweep(connection->home);
	if (!connection->may_start)
		return fail(err, ESRCH,
			    "the fabric in %s has ended; choose another with --fabric or --private",
			    connection->path);
	if (strcmp(name, FABRIC_DEFAULT_NAME) == 0)
		return fail(err, ESRCH,
			    "the default fabric is not running; start it with `verbfab up`");
	return fail(err, ESRCH,
		    "fabric \"%s\" is not running; start it with `verbfab up --fabric %s`", name,
		    name);
}

/* -ESRCH when nobody listens. */
static int reach_service(struct connection *connection, struct error *err)
{
	const int directory = directory_open(connection->path, err);

	if (directory < 0)
		return directory == -ENOENT ? -ESRCH : directory;

	const int socket = directory_connect(directory, CONTROL_SOCKET, SOCK_STREAM);

	if (socket >= 0) {
		connection->socket = socket;
		connection->log = openat(directory, SERVICE_LOG, O_RDONLY | O_CLOEXEC);
		if (connection->log >= 0)
			lseek(connection->log, 0, SEEK_END);
	}
	close(directory);
	if (socket == -ENOENT || socket == -ECONNREFUSED)
		return -ESRCH;
	if (socket < 0)
		return fail(err, -socket, "cannot reach the service in %s: %s", connection->path,
			    strerror(-socket));
	return 0;
}

static int start_service(struct connection *connection, struct error *err)
{
	const int directory = directory_claim(connection->home, connection->path, err);

	if (directory < 0)
		return directory;

	const int socket = launch_service(directory, connection->path, connection->options,
					  &connection->service_child, err);

	if (socket >= 0) {
		connection->socket = socket;
		connection->log = openat(directory, SERVICE_LOG, O_RDONLY | O_CLOEXEC);
		connection->is_founder = true;
	} else {
		directory_remove(directory, connection->path);
	}
	close(directory);
	return MIN(socket, 0);
}

static void hang_up(struct connection *connection)
{
	if (connection->socket >= 0)
		close(connection->socket);
	if (connection->log >= 0)
		close(connection->log);
	connection->socket = -1;
	connection->log = -1;
}

/* -EAGAIN means that we met a service on its way in or out. */
static int try_first_call(struct connection *connection, const json_t *request, bool starts,
			  uint64_t deadline_ns, json_t **result, struct error *err)
{
	int status = reach_service(connection, err);

	if (status == -ESRCH)
		status = starts ? start_service(connection, err) : report_absence(connection, err);
	if (status)
		return status;
	status = channel_call(connection->socket, request, deadline_ns, result, err);
	if (status != -ECONNRESET || connection->is_founder)
		return status;
	hang_up(connection);
	return -EAGAIN;
}

static int first_call(struct connection *connection, const json_t *request, bool starts,
		      uint64_t deadline_ns, json_t **result, struct error *err)
{
	do {
		const int status =
			try_first_call(connection, request, starts, deadline_ns, result, err);

		if (status != -EAGAIN || connection->is_founder)
			return status;
		usleep(RETRY_PAUSE_US);
	} while (clock_now_ns() < deadline_ns);
	return fail(err, ETIMEDOUT,
		    "another process holds %s and does not answer; see whether a verbfab or "
		    "verbfab-service process is stopped",
		    connection->path);
}

static int call(struct connection *connection, const char *command, json_t *members, bool starts,
		json_t **result, struct error *err)
{
	const uint64_t deadline_ns = clock_now_ns() + connection->timeout_ns;
	json_t *request = json_pack("{ss ss}", "command", command, "version", CONTROL_VERSION);
	const bool shows_progress = !progress_is_running();

	*result = NULL;
	json_object_update_new(request, members);
	if (shows_progress)
		progress_stage("waiting for the fabric's service");

	const int status =
		connection->socket >= 0
			? channel_call(connection->socket, request, deadline_ns, result, err)
			: first_call(connection, request, starts, deadline_ns, result, err);

	if (shows_progress)
		progress_end();
	json_decref(request);
	return status;
}

static void relay_log(int log)
{
	char text[4096];
	struct stat file;
	ssize_t length;

	/* A log that reached its limit has started again. */
	if (fstat(log, &file) == 0 && file.st_size < lseek(log, 0, SEEK_CUR))
		lseek(log, 0, SEEK_SET);
	while ((length = read(log, text, sizeof(text))) > 0) {
		progress_erase();
		if (write(STDERR_FILENO, text, (size_t)length) < 0)
			break;
	}
}

int connection_call(struct connection *connection, const char *command, json_t *request,
		    json_t **result, struct error *err)
{
	return call(connection, command, request, false, result, err);
}

int connection_call_or_start(struct connection *connection, const char *command, json_t *request,
			     json_t **result, struct error *err)
{
	const bool shows_progress = !progress_is_running();

	if (shows_progress)
		progress_stage("waiting for the fabric to come up");

	int status =
		call(connection, command, json_incref(request), connection->may_start, result, err);

	while (status == 0 && json_object_get(*result, CONTROL_ASK_AGAIN)) {
		if (shows_progress)
			progress_stage("waiting for the subnet manager");
		json_decref(*result);
		status = connection_call(connection, command, json_incref(request), result, err);
	}
	if (shows_progress)
		progress_end();
	json_decref(request);
	/* What the service said of its topology comes before anything that a program prints. */
	if (connection->is_founder && connection->log >= 0)
		relay_log(connection->log);
	return status;
}

int connection_wait_for_end(struct connection *connection, struct error *err)
{
	const uint64_t deadline_ns = clock_now_ns() + connection->timeout_ns;

	return channel_wait_for_end(connection->socket, deadline_ns, err);
}

static void end_private_fabric(struct connection *connection)
{
	const pid_t service = connection->service_child;

	if (waitpid(service, NULL, WNOHANG) == 0) {
		kill(service, SIGTERM);
		kill(service, SIGCONT);
		if (connection_wait_for_end(connection, NULL))
			kill(service, SIGKILL);
		waitpid(service, NULL, 0);
	}

	/* It is still there if the service was killed. */
	const int directory = directory_open(connection->path, NULL);

	if (directory >= 0) {
		directory_remove(directory, connection->path);
		close(directory);
	}
}

void connection_close(struct connection *connection)
{
	if (connection->service_child)
		end_private_fabric(connection);
	if (connection->log >= 0)
		relay_log(connection->log);
	if (connection->capture >= 0)
		close(connection->capture);
	hang_up(connection);
}

int connection_query(const struct arguments *arguments, const char *command, json_t *request,
		     json_t **result, struct error *err)
{
	struct connection connection;
	int status = connection_init(&connection, arguments, err);

	if (status == 0)
		status = connection_call(&connection, command, json_incref(request), result, err);
	json_decref(request);
	connection_close(&connection);
	return status;
}

static json_t *parent_node(const struct connection *connection)
{
	const char *index = getenv(ENV_NODE_INDEX);

	return connection->is_enclosing && index ? json_integer(strtol(index, NULL, 10)) : NULL;
}

/* Removes it from the fabric's options, and returns its last value or NULL. */
static json_t *take_option(json_t *options, const char *name)
{
	json_t *value = NULL;

	for (size_t i = json_array_size(options); i-- > 0;) {
		const char *text = fabric_option_text(options, i, name);

		if (!text)
			continue;
		value = value ?: json_string(text);
		json_array_remove(options, i);
	}
	return value;
}

int join_fabric(struct connection *connection, const struct arguments *arguments, json_t **reply,
		struct error *err)
{
	json_t *options = arguments->fabric_options;
	json_t *adapter = arguments->node ? take_option(options, ADAPTER_OPTION) : NULL;
	json_t *functions = adapter ? take_option(options, FUNCTIONS_OPTION) : NULL;
	json_t *request = json_pack("{sO ss* so* so* so*}", "options", options, "node",
				    arguments->node, "adapter", adapter, "functions", functions,
				    "parent_node", parent_node(connection));

	return connection_call_or_start(connection, "join", request, reply, err);
}

#define READER_PAUSE_US 5000

static bool is_fifo(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

/* A FIFO's reader may have been started only a moment ago. */
static int open_for_writing(const char *path, uint64_t deadline_ns, struct error *err)
{
	for (;;) {
		const int fd = open(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
				    DEFFILEMODE);
		const int code = errno;

		if (fd >= 0)
			return fd;
		if (code != ENXIO || !is_fifo(path))
			return fail(err, EINVAL,
				    "cannot capture to %s: %s; give --capture a file that you can "
				    "write",
				    path, strerror(code));
		if (clock_now_ns() >= deadline_ns)
			return fail(err, EINVAL,
				    "cannot capture to %s: nothing reads this FIFO; start its "
				    "reader first",
				    path);
		usleep(READER_PAUSE_US);
	}
}

int capture_option_open(struct connection *connection, const struct arguments *arguments,
			struct error *err)
{
	if (!arguments->capture)
		return 0;
	if (strcmp(arguments->capture, "-") == 0)
		return fail(err, EINVAL,
			    "--capture cannot share standard output with the command; give a file "
			    "or a FIFO");

	const int fd =
		open_for_writing(arguments->capture, clock_now_ns() + connection->timeout_ns, err);

	if (fd < 0)
		return fd;
	connection->capture = fd;
	if (isatty(fd))
		return fail(err, EINVAL,
			    "cannot capture to %s, a terminal; give a file, and read it with "
			    "`verbfab decode`",
			    arguments->capture);
	return 0;
}

int capture_option_start(struct connection *connection, const struct arguments *arguments,
			 struct error *err)
{
	if (!arguments->capture)
		return 0;

	struct message_fds file = { 1, { connection->capture } };
	int status =
		message_send(connection->socket, &(struct iovec){ (char[]){ ' ' }, 1 }, 1, &file);
	json_t *reply;

	message_fds_close(&file);
	connection->capture = -1;
	if (status)
		return fail(err, -status, "cannot hand %s to the service: %s", arguments->capture,
			    strerror(-status));
	status = connection_call(connection, "capture",
				 json_pack("{ss}", "name", arguments->capture), &reply, err);
	json_decref(reply);
	return status;
}
