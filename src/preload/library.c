#include "preload/library.h"
#include "base/util.h"
#include "proto/service/environment.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The linker marks the ends of the section that NEXT fills. A unit test may have no such section.
 */
extern struct next_function __start_next_functions[] __attribute__((weak, visibility("hidden")));
extern struct next_function __stop_next_functions[] __attribute__((weak, visibility("hidden")));

/* Before glibc 2.36, dlsym finds the oldest of a function's versions, and these differ. */
static void *prefer_current(const char *name, void *found)
{
	const bool walks = has_prefix(name, "nftw");

	if (!walks && strcmp(name, "posix_spawn") != 0 && strcmp(name, "posix_spawnp") != 0)
		return found;
	if (found != dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5")) {
		dlerror();
		return found;
	}
	return dlvsym(RTLD_NEXT, name, walks ? "GLIBC_2.3.3" : "GLIBC_2.15");
}

/* Threads that race here all store the same address. */
void *next_resolve(struct next_function *function)
{
	const int saved_errno = errno;
	void *address = dlsym(RTLD_NEXT, function->name);

	address = prefer_current(function->name, address);
	if (!address)
		dlerror();
	atomic_store_explicit(&function->address, address, memory_order_relaxed);
	errno = saved_errno;
	return address;
}

/* Later would be too late: dlsym is not safe in a signal handler, and it wipes the message that
 * the program is about to fetch with dlerror. */
__attribute__((constructor)) void next_resolve_all(void)
{
	for (struct next_function *function = __start_next_functions;
	     function != __stop_next_functions; function++)
		next_lookup(function);
}

/* The linker marks these too. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

bool library_holds(const void *address)
{
	return (uintptr_t)address >= (uintptr_t)__ehdr_start &&
	       (uintptr_t)address < (uintptr_t)__etext;
}

const char *library_path(void)
{
	static const char *_Atomic path;
	Dl_info info;

	if (!path && dladdr(__ehdr_start, &info))
		path = info.dli_fname;
	return path;
}

static char fabric_dir[PATH_MAX];
static char node_root[PATH_MAX];
static char check[PATH_MAX];
static struct settings settings = { .fabric_dir = fabric_dir, .node_root = node_root };
static const struct settings *_Atomic current;

static bool parse_index(const char *text, uint32_t *index)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	*index = (uint32_t)value;
	return end != text && *end == '\0' && value <= UINT32_MAX;
}

/* Without the variable, the limits that this program inherited are taken for those of `run`. */
static void read_memlock(struct rlimit *inherited)
{
	char *text = getenv(ENV_MEMLOCK);

	if (!text) {
		getrlimit(RLIMIT_MEMLOCK, inherited);
		return;
	}
	inherited->rlim_cur = strtoull(text, &text, 10);
	inherited->rlim_max = strtoull(text + (*text == ':'), NULL, 10);
}

static bool read_environment(void)
{
	const char *dir = getenv(ENV_FABRIC_DIR);
	const char *index = getenv(ENV_NODE_INDEX);
	const char *checking = getenv(ENV_CHECK);

	if (!dir || dir[0] != '/' || (index && !parse_index(index, &settings.node_index)))
		return false;
	if ((size_t)snprintf(node_root, sizeof(node_root), "%s/" NODE_ROOT_FORMAT, dir,
			     settings.node_index) >= sizeof(node_root))
		return false;
	if (checking && *checking && snprintf(check, sizeof(check), "%s", checking) > 0)
		settings.check = check;
	read_memlock(&settings.inherited_memlock);
	memcpy(fabric_dir, dir, strlen(dir) + 1);
	return true;
}

static void capture(void)
{
	int saved_errno = errno;

	if (read_environment())
		atomic_store_explicit(&current, &settings, memory_order_release);
	errno = saved_errno;
}

const struct settings *settings_get(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const struct settings *known = atomic_load_explicit(&current, memory_order_acquire);

	/* Sanitizers call us before libc has set up the environment. */
	if (likely(known) || !environ)
		return known;
	pthread_once(&once, capture);
	return atomic_load_explicit(&current, memory_order_acquire);
}

__attribute__((constructor)) static void settings_load(void)
{
	/* A child of vfork must not take the loader's lock for the path. */
	if (settings_get())
		library_path();
}
