#include "cli/capture.h"

#include "base/clock.h"
#include "base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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
