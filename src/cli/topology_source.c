#include "cli/topology_source.h"

#include "topology/topology.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Stops once the copy is past the limit of any kind of file, so that its reader refuses it. */
static bool copy_stream(int from, int to)
{
	char data[1 << 16];

	for (size_t total = 0; total <= TOPOLOGY_MAX_BYTES;) {
		const ssize_t length = read(from, data, sizeof(data));

		if (length <= 0)
			return length == 0;
		if (write(to, data, (size_t)length) != length)
			return false;
		total += (size_t)length;
	}
	return true;
}

/* Only we can read our pipe. The copy stays open until we end, long after the service read it. */
static int lend_copy(const char *given, char source[PATH_MAX], struct error *err)
{
	const int stream = open(given, O_RDONLY | O_CLOEXEC);
	const int copy = stream < 0 ? -1 : memfd_create("topology", MFD_CLOEXEC);
	const int status = copy >= 0 && copy_stream(stream, copy)
				   ? 0
				   : fail(err, EINVAL, "cannot read %s: %m; give a file", given);

	if (stream >= 0)
		close(stream);
	(void)snprintf(source, PATH_MAX, "/proc/%d/fd/%d", getpid(), copy);
	return status;
}

/* The loader tells a bad shape from a missing file, and does so before a service starts. */
static int check_shape(const char *given, char source[PATH_MAX], struct error *err)
{
	struct topology topology;
	const int status = shape_is_named(given) ? 0 : topology_load(&topology, given, NULL, err);

	(void)snprintf(source, PATH_MAX, "%s", given);
	return status;
}

int file_source_resolve(const char *given, char source[PATH_MAX], struct error *err)
{
	struct stat facts;

	if (!stat(given, &facts) && !S_ISFIFO(facts.st_mode) && realpath(given, source))
		return 0;
	return lend_copy(given, source, err);
}

int topology_source_resolve(const char *given, char source[PATH_MAX], struct error *err)
{
	return access(given, F_OK) ? check_shape(given, source, err)
				   : file_source_resolve(given, source, err);
}
