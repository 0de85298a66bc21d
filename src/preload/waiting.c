#include "preload/waiting.h"

#include "preload/next.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

/* A pipe has no MSG_PEEK, and poll ignores O_NONBLOCK and SA_RESTART. But a read into memory that
 * cannot be written waits as any read does, and then fails and leaves the bytes. */
static int await_bytes(int fd)
{
	static const char unwritable = 1;
	void *volatile place = (void *)&unwritable;
	const ssize_t got = NEXT(read)(fd, place, 1);

	return got >= 0 ? -EIO : errno == EFAULT ? 0 : -errno;
}

static ssize_t wait_and_take(struct file *file, int fd, ssize_t (*take)(struct file *, void *),
			     void *argument)
{
	ssize_t result;

	do {
		const int status = await_bytes(fd);

		if (status)
			return status;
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
