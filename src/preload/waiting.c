#include "preload/waiting.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>

static ssize_t wait_and_take(struct file *file, int fd, ssize_t (*take)(struct file *, void *),
			     void *argument)
{
	ssize_t result;

	do {
		char byte;
		const ssize_t got = recv(fd, &byte, 1, MSG_PEEK);

		if (got <= 0)
			return got < 0 && errno != ECONNRESET ? -errno : -EIO;
		/* Another thread may be quicker. */
		result = take(file, argument);
	} while (result == -EAGAIN && descriptor_find(fd) == file);
	return result == -EAGAIN ? -EBADF : result;
}

ssize_t take_when_ready(struct file *file, int fd, ssize_t (*take)(struct file *, void *),
			void *argument)
{
	ssize_t result;

	atomic_fetch_add(&file->references, 1);
	pthread_cleanup_push(file_put_on_cancel, file);
	result = wait_and_take(file, fd, take, argument);
	pthread_cleanup_pop(true);
	return result;
}
