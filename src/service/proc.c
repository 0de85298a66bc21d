#include "service/proc.h"

#include "base/util.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool proc_read(int directory, const char *name, char *text, size_t room)
{
	const int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
	const ssize_t got = fd < 0 ? -1 : read(fd, text, room - 1);

	if (fd >= 0)
		close(fd);
	text[MAX(got, 0)] = '\0';
	return got > 0;
}

bool proc_read_line(int directory, const char *name, char *line, size_t room)
{
	const bool has_text = proc_read(directory, name, line, room);

	line[strcspn(line, "\n")] = '\0';
	return has_text;
}

bool proc_read_status(int32_t tid, char *text, size_t room)
{
	char path[32];

	(void)snprintf(path, sizeof(path), "/proc/%d/status", tid);
	return proc_read(AT_FDCWD, path, text, room);
}

uint64_t proc_number_after(const char *text, const char *label, int base)
{
	const char *at = strstr(text, label);

	return at ? strtoull(at + strlen(label), NULL, base) : 0;
}

ino_t proc_link_inode(const char *link)
{
	return has_prefix(link, "pipe:[") || has_prefix(link, "socket:[")
		       ? proc_number_after(link, "[", 10)
		       : 0;
}
