#include "client/channel.h"

#include "base/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct channel {
	int socket;
	uint64_t deadline_ns;
	bool is_late;
	bool has_line; /* the reply's newline has come */
};

static bool wait_until_ready(struct channel *channel, short events)
{
	struct pollfd wanted = { .fd = channel->socket, .events = events };
	int count;

	do {
		const uint64_t now_ns = MIN(clock_now_ns(), channel->deadline_ns);
		const struct timespec left = timespec_from_ns(channel->deadline_ns - now_ns);

		count = ppoll(&wanted, 1, &left, NULL);
	} while (count < 0 && errno == EINTR);
	channel->is_late = count <= 0;
	return count > 0;
}

static void send_all(struct channel *channel, const char *data, size_t length)
{
	while (length && wait_until_ready(channel, POLLOUT)) {
		const ssize_t count = send(channel->socket, data, length, MSG_NOSIGNAL);

		if (count < 0)
			return;
		data += count;
		length -= (size_t)count;
	}
}

/* Has the form of a Jansson load callback, for which 0 is the end of the input. */
static size_t receive_part(void *buffer, size_t capacity, void *source)
{
	struct channel *channel = source;

	if (channel->has_line || !wait_until_ready(channel, POLLIN))
		return 0;

	const ssize_t count = recv(channel->socket, buffer, capacity, 0);

	if (count <= 0)
		return 0;
	channel->has_line = ((char *)buffer)[count - 1] == '\n';
	return (size_t)count;
}

static int report_silence(int socket, struct error *err)
{
	struct ucred peer = { 0 };
	socklen_t length = sizeof(peer);

	getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length);
	/* The founder's connection names the founder at both ends. */
	if (peer.pid == 0 || peer.pid == getpid())
		return fail(err, ETIMEDOUT,
			    "the fabric's service did not answer in time; see whether "
			    "verbfab-service is stopped, or raise VERBFAB_TIMEOUT");
	return fail(err, ETIMEDOUT,
		    "the fabric's service (pid %d) did not answer in time; if it is stopped, "
		    "`kill -CONT %d` continues it and `kill -KILL %d` ends it",
		    peer.pid, peer.pid, peer.pid);
}

static int unpack_reply(json_t *reply, json_t **result, struct error *err)
{
	const char *text;
	int code;

	if (json_unpack(reply, "{sO}", "result", result) == 0)
		return 0;
	if (json_unpack(reply, "{ss si}", "error", &text, "code", &code) == 0 && code > 0)
		return fail(err, code, "%s", text);
	return fail(err, EPROTO, "the service's reply makes no sense; start the fabric again");
}

int channel_call(int socket, const json_t *request, uint64_t deadline_ns, json_t **result,
		 struct error *err)
{
	struct channel channel = { .socket = socket, .deadline_ns = deadline_ns };
	char *line = json_dumps(request, JSON_COMPACT);

	if (!line)
		return fail(err, ENOMEM, "out of memory");

	const size_t length = strlen(line);

	line[length] = '\n';
	/* If this fails, the service may still have left the reason for us to read. */
	send_all(&channel, line, length + 1);
	free(line);

	json_t *reply = json_load_callback(receive_part, &channel, 0, NULL);

	if (!reply && channel.is_late)
		return report_silence(socket, err);
	if (!reply)
		return fail(err, ECONNRESET, "the fabric's service ended without an answer");

	const int status = unpack_reply(reply, result, err);

	json_decref(reply);
	return status;
}

int channel_wait_for_end(int socket, uint64_t deadline_ns, struct error *err)
{
	struct channel channel = { .socket = socket, .deadline_ns = deadline_ns };

	return wait_until_ready(&channel, POLLRDHUP) ? 0 : report_silence(socket, err);
}
