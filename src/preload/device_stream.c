#include "preload/device_stream.h"

#include "base/util.h"

#include <errno.h>
#include <unistd.h>

static ssize_t read_stream(void *fd, char *data, size_t length)
{
	return read((int)(intptr_t)fd, data, length);
}

static ssize_t write_stream(void *fd, const char *data, size_t length)
{
	const ssize_t written = write((int)(intptr_t)fd, data, length);

	return MAX(written, 0);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libc sets the type. */
static int seek_stream(void *fd UNUSED, off64_t *offset UNUSED, int whence UNUSED)
{
	errno = ESPIPE;
	return -1;
}

static int close_stream(void *fd)
{
	return close((int)(intptr_t)fd);
}

FILE *device_stream(int fd, const char *mode)
{
	const cookie_io_functions_t functions = { read_stream, write_stream, seek_stream,
						  close_stream };
	FILE *stream = fopencookie((void *)(intptr_t)fd, mode, functions);

	/* For fileno. */
	if (stream)
		stream->_fileno = fd;
	return stream;
}
