#include "uapi/readiness.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

int readiness_open(struct readiness *readiness)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -errno;
	*readiness = (struct readiness){ .ours = ends[0], .theirs = ends[1] };

	const int fd = fcntl(readiness->theirs, F_DUPFD_CLOEXEC, 0);
	const int status = fd < 0 ? -errno : fd;

	if (fd < 0)
		readiness_close(readiness);
	return status;
}

void readiness_close(struct readiness *readiness)
{
	close(readiness->ours);
	close(readiness->theirs);
}

void readiness_raise(struct readiness *readiness)
{
	if (send(readiness->ours, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) != 1)
		return;
	/* The older byte goes only now, so that the level never drops. */
	readiness_clear(readiness);
	readiness->raised = true;
}

void readiness_clear(struct readiness *readiness)
{
	char byte;

	if (readiness->raised)
		recv(readiness->theirs, &byte, 1, MSG_DONTWAIT);
	readiness->raised = false;
}
