/* cli/doctor/libraries.c: checks the libibverbs that a program would load, and its provider. */
#include "cli/doctor/checks.h"

#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VERBS_LIBRARY "libibverbs.so.1"
#define OLDEST_TESTED_RELEASE 44
#define INSTALL_PROVIDERS "install ibverbs-providers (Debian, Ubuntu) or libibverbs (Fedora, RHEL)"

static bool find_library(char path[PATH_MAX])
{
	void *library = dlopen(VERBS_LIBRARY, RTLD_LAZY);
	struct link_map *map;

	if (!library)
		return false;

	const bool found =
		!dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) && realpath(map->l_name, path);

	dlclose(library);
	return found;
}

/* The file is libibverbs.so.1.ABI.RELEASE.PATCH. Returns 0 for any other name. */
static unsigned long release_of(const char *path)
{
	const char *name = strstr(strrchr(path, '/'), VERBS_LIBRARY ".");
	const char *dot = name ? strchr(name + sizeof(VERBS_LIBRARY), '.') : NULL;

	return dot ? strtoul(dot + 1, NULL, 10) : 0;
}

void check_rdma_core(struct finding *finding)
{
	char path[PATH_MAX];

	if (!find_library(path)) {
		finding_set(finding, INSTALL_PROVIDERS, "cannot load " VERBS_LIBRARY);
		return;
	}

	const unsigned long release = release_of(path);

	if (!release)
		finding_set(finding, NULL, "%s, whose name gives no version", path);
	else if (release < OLDEST_TESTED_RELEASE)
		finding_set(finding, "install a newer rdma-core, such as conda-forge's",
			    "version %lu, in %s, is older than %d, the oldest that is tested",
			    release, path, OLDEST_TESTED_RELEASE);
	else
		finding_set(finding, NULL, "version %lu, in %s", release, path);
}

static bool has_match(const char *folder, const char *pattern)
{
	char path[PATH_MAX];
	glob_t matches;

	if (snprintf(path, sizeof(path), "%s/%s", folder, pattern) >= PATH_MAX ||
	    glob(path, GLOB_BRACE, NULL, &matches))
		return false;
	globfree(&matches);
	return true;
}

static bool is_configured(const char *folder)
{
	const char *drivers = getenv("RDMAV_DRIVERS");

	return (drivers && strstr(drivers, "rxe")) ||
	       has_match("/etc", "libibverbs.d/rxe.driver") ||
	       has_match(folder, "../etc/libibverbs.d/rxe.driver");
}

void check_provider(struct finding *finding)
{
	char path[PATH_MAX];

	if (!find_library(path)) {
		finding_set(finding, INSTALL_PROVIDERS, "there is no libibverbs to load it");
		return;
	}

	const char *folder = dirname(path);

	if (!has_match(folder, "{libibverbs/,}librxe-rdmav*.so"))
		finding_set(finding, INSTALL_PROVIDERS, "%s has no rxe provider", folder);
	else if (!is_configured(folder))
		finding_set(finding, "set RDMAV_DRIVERS=rxe, or install the provider again",
			    "libibverbs.d has no rxe.driver, so libibverbs does not load rxe");
	else
		finding_set(finding, NULL, "rxe is installed under %s", folder);
}
