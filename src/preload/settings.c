/* Reads from the environment which fabric and node this process belongs to. */
#include "preload/library.h"
#include "proto/service/environment.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

bool settings_read(struct settings_store *store)
{
	struct settings *settings = &store->settings;
	const char *dir = getenv(ENV_FABRIC_DIR);
	const char *index = getenv(ENV_NODE_INDEX);
	const char *checking = getenv(ENV_CHECK);
	const char *seed = getenv(ENV_CHAOS);
	const char *hooks = getenv(ENV_HOOKS);

	*settings = (struct settings){ .fabric_dir = store->fabric_dir,
				       .node_root = store->node_root,
				       .hooks_are_off = hooks && strcmp(hooks, "off") == 0 };
	if (!dir || dir[0] != '/' || (index && !parse_index(index, &settings->node_index)))
		return false;
	if (snprintf(store->node_root, PATH_MAX, "%s/" NODE_ROOT_FORMAT, dir,
		     settings->node_index) >= PATH_MAX)
		return false;
	if (checking && snprintf(store->check, sizeof(store->check), "%s", checking) > 0)
		settings->check = store->check;
	if (seed && snprintf(store->chaos, sizeof(store->chaos), "%s", seed) > 0) {
		settings->chaos = store->chaos;
		settings->chaos_seed = strtoull(store->chaos, NULL, 10);
	}
	read_memlock(&settings->inherited_memlock);
	memcpy(store->fabric_dir, dir, strlen(dir) + 1);
	return true;
}

static const struct settings *_Atomic current;

static void capture(void)
{
	static struct settings_store store;
	const int saved_errno = errno;

	if (settings_read(&store))
		atomic_store_explicit(&current, &store.settings, memory_order_release);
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
