/* preload/settings.h: which fabric and node this process belongs to. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>

struct settings {
	const char *fabric_dir;
	uint32_t node_index;
	const char *node_root; /* holds the node's sys/ and dev/; no slash at the end */
	const char *check;     /* the value of ENV_CHECK, or NULL */
	struct rlimit inherited_memlock;
};

/* NULL outside a fabric. The environment is read once, when the library loads or at an earlier
 * call, so the program may clear it. Keeps errno. */
const struct settings *settings_get(void);
