#include "uapi/readiness.h"

#include "base/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

int readiness_open(struct readiness *readiness, int *our_end)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	*readiness = (struct readiness){ ends[1], fcntl(ends[1], F_DUPFD_CLOEXEC, 0) };
	if (readiness->spare < 0) {
		close(ends[0]);
		close(ends[1]);
		return -EMFILE;
	}
	fcntl(readiness->fd, F_SETFL, O_NONBLOCK);
	/* The pages of all pipes count against one limit for the user. */
	fcntl(readiness->fd, F_SETPIPE_SZ, PIPE_BUF);
	*our_end = readiness->fd;
	return ends[0];
}

void readiness_close(struct readiness *readiness)
{
	close(readiness->fd);
	if (readiness->spare >= 0)
		close(readiness->spare);
}

/* We read through a descriptor that lasts a moment, since a lasting one would hide the program's
 * close from us. */
static bool take_bytes(const struct readiness *readiness)
{
	char path[32], bytes[PIPE_BUF];

	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", readiness->fd);

	const int reader = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (reader < 0)
		return false;
	while (read(reader, bytes, sizeof(bytes)) == sizeof(bytes))
		continue;
	close(reader);
	return true;
}

void readiness_clear(struct readiness *readiness)
{
	if (take_bytes(readiness) || readiness->spare < 0)
		return;
	close(readiness->spare);
	take_bytes(readiness);
	readiness->spare = fcntl(readiness->fd, F_DUPFD_CLOEXEC, 0);
}

void readiness_raise(struct readiness *readiness)
{
	if (sys_write(readiness->fd, "", 1) == 1 || errno != EAGAIN)
		return;
	readiness_clear(readiness);
	sys_write(readiness->fd, "", 1);
}
