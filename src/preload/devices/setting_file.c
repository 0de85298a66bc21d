/* A file of sysfs that is open for writing. Each write waits for the service's verdict, so that a
 * bad value gives EINVAL. */
#include "base/code_patch.h"
#include "preload/devices/devices.h"
#include "preload/library.h"

#include <gnu/lib-names.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE_BYTES ((size_t)4096) /* sysfs takes no more of one write */

static ssize_t write_setting(struct file *file, int fd UNUSED, const void *data, size_t length)
{
	const size_t taken = MIN(length, PAGE_BYTES);
	struct rpc rpc = { .request = { .kind = REQUEST_WRITE_SETTING,
					.target = settings_get()->node_index },
			   .class = COMMAND_CHANGE,
			   .payload = { file->state, strlen(file->state) + 1 },
			   .extra = { (void *)data, taken } };
	const int status = taken ? rpc_call(&rpc) : 0;

	return status ?: (ssize_t)taken;
}

static void release(struct file *file)
{
	free(file->state);
}

/* Its state is the path. */
static const struct file_ops setting_ops = { .write = write_setting, .release = release };

/* This does the work of libc's _IO_file_write, but through the `write` that we interpose. */
static ssize_t write_for_stream(FILE *stream, const char *data, ssize_t length)
{
	ssize_t done = 0;

	for (ssize_t count; done < length; done += count) {
		count = write(stream->_fileno, data + done, (size_t)(length - done));
		if (count < 0) {
			stream->_flags |= _IO_ERR_SEEN;
			break;
		}
	}
	if (stream->_offset >= 0)
		stream->_offset += done;
	return done;
}

/* A shell puts the file under its stdout, which writes inside libc. */
static void catch_streams(void)
{
	uint64_t *entry = definition_in(LIBC_SO, "_IO_file_write");

	if (entry)
		code_redirect(entry, (uintptr_t)write_for_stream);
}

/* Where this fails, writes still reach the service by the pipe. */
static void catch_writes(int fd, const char *path)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const struct file model = { .ops = &setting_ops, .state = strdup(path) };

	if (model.state && !descriptor_install(fd, &model))
		pthread_once(&once, catch_streams);
	else
		free(model.state);
}

int device_open_setting(const char *path, int flags)
{
	struct rpc rpc = { .request = { .kind = REQUEST_OPEN_SETTING,
					.target = settings_get()->node_index },
			   .class = COMMAND_CHANGE,
			   .payload = { (void *)path, strlen(path) } };
	const int status = rpc_call(&rpc);

	if (status || rpc.fds.count != 1) {
		message_fds_close(&rpc.fds);
		errno = status ? -status : EMFILE;
		return -1;
	}
	if (!(flags & O_CLOEXEC))
		sys_fcntl(rpc.fds.fd[0], F_SETFD, 0);
	catch_writes(rpc.fds.fd[0], path);
	return rpc.fds.fd[0];
}
