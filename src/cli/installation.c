#include "cli/installation.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int installation_find(const char *file, char path[PATH_MAX], struct error *err)
{
	char self[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return fail(err, ENOENT, "cannot read /proc/self/exe: %s; mount /proc",
			    strerror(errno));
	if (snprintf(path, PATH_MAX, "%s/lib/verbfab/%s", dirname(dirname(self)), file) >= PATH_MAX)
		return fail(err, ENAMETOOLONG, "verbfab's path is too long; install it elsewhere");
	if (access(path, R_OK))
		return fail(err, ENOENT,
			    "cannot read %s: %s; keep bin/ and lib/ together, or install again",
			    path, strerror(errno));
	return 0;
}
