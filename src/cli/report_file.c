#include "cli/report_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int report_file_open(struct report_file *file, const char *path, struct error *err)
{
	const int flags = O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC;

	*file = (struct report_file){ .path = path, .fd = -1 };
	if (!path)
		return 0;
	file->fd = open(path, flags | O_EXCL, DEFFILEMODE);
	file->is_new = file->fd >= 0;
	if (file->fd < 0 && errno == EEXIST)
		file->fd = open(path, flags, DEFFILEMODE);
	if (file->fd < 0)
		return fail(err, EINVAL,
			    "cannot write the report to %s: %m; give a file that you can write",
			    path);
	return 0;
}

void report_file_close(struct report_file *file)
{
	if (file->is_new)
		unlink(file->path);
	if (file->fd >= 0)
		close(file->fd);
}

static bool write_all(int fd, const char *data, size_t length)
{
	for (ssize_t count; length; data += count, length -= (size_t)count) {
		count = write(fd, data, length);
		if (count < 0)
			return false;
	}
	return true;
}

/* The part that needs new room goes first, so a full disk or a limit leaves the old page whole. */
static bool replace_content(int fd, const char *data, size_t length)
{
	struct stat old;

	if (fstat(fd, &old) || !S_ISREG(old.st_mode) || !length)
		return write_all(fd, data, length);

	const size_t head = MIN((size_t)old.st_size, length - 1);

	if (lseek(fd, (off_t)head, SEEK_SET) >= 0 && write_all(fd, data + head, length - head))
		return !lseek(fd, 0, SEEK_SET) && write_all(fd, data, head) &&
		       !ftruncate(fd, (off_t)length);

	const int code = errno;

	if (ftruncate(fd, old.st_size) == 0)
		errno = code;
	return false;
}

int report_file_save(struct report_file *file, report_printer *print, void *facts,
		     struct error *err)
{
	char *page = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&page, &length);
	int status = out ? print(facts, out, err) : 0;
	const bool has_failed = !out || ferror(out);

	if ((out && fclose(out)) || has_failed)
		status = fail(err, ENOMEM, "out of memory for the report");
	if (status == 0 && !replace_content(file->fd, page, length))
		status = fail(err, EIO, "cannot write the report to %s: %m", file->path);
	file->is_new &= status != 0;
	free(page);
	return status;
}
