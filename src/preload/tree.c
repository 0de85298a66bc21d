#include "preload/tree.h"

#include "base/netdev.h"
#include "preload/attachment.h"
#include "preload/hidden.h"
#include "preload/next.h"
#include "preload/rpc.h"
#include "preload/settings.h"
#include "uapi/sysfs/names.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* An entry of one of the host's directories that belongs to the tree, with all below it.
 * Each name has a case in starts_with_our_name. */
static const struct graft {
	const char *directory;
	const char *name;
	bool is_prefix;
	/* Tools that survey the PCI bus should find the machine as it is. */
	bool listed;
} grafts[] = {
	{ "/sys/class", "infiniband", .is_prefix = true, .listed = true },
	{ "/sys/class/misc", "rdma_cm", .listed = true },
	{ "/sys/class/net", NETDEV_STEM, .is_prefix = true, .listed = true },
	{ "/dev", "infiniband", .listed = true },
	{ "/sys/dev/char", INFINIBAND_MAJOR ":", .is_prefix = true, .listed = true },
	{ "/dev/char", INFINIBAND_MAJOR ":", .is_prefix = true, .listed = true },
	{ "/sys/devices", "pci" PCI_BUS, .listed = false },
	{ "/sys/class/pci_bus", PCI_BUS, .listed = false },
	{ "/sys/bus/pci/devices", PCI_BUS, .is_prefix = true, .listed = false },
};

enum cwd_state {
	CWD_UNKNOWN,
	CWD_OUTSIDE,
	CWD_MAYBE_INSIDE
};

static _Atomic enum cwd_state cwd_state;
static atomic_bool opened;
static char resolved_root[PATH_MAX];

/* A path through a descriptor passes by the fabric's directory, which only its owner may enter. */
const char *tree_root(char buffer[TREE_ROOT_MAX])
{
	static int directory = -1;
	const struct settings *settings = settings_get();
	const int saved_errno = errno;
	struct stat status;

	if (!attachment.pid || !syscall(SYS_newfstatat, AT_FDCWD, settings->node_root, &status, 0))
		return settings->node_root;
	hidden_enter();
	if (hidden_fd(&directory) < 0)
		rpc_call(&(struct rpc){
			.request = { .kind = REQUEST_TREE, .target = settings->node_index },
			.class = COMMAND_QUERY,
			.hides = true,
			.home = &directory });

	const int fd = hidden_fd(&directory);

	hidden_leave();
	(void)snprintf(buffer, TREE_ROOT_MAX, "/proc/self/fd/%d", fd);
	errno = saved_errno;
	return fd < 0 ? settings->node_root : buffer;
}

static bool starts_with_our_name(const char *component)
{
	switch (component[0]) {
	case 'i':
		return has_prefix(component, "infiniband");
	case 'r':
		return has_prefix(component, "rdma_cm");
	case 'p':
		return has_prefix(component, "pci" PCI_BUS);
	case 'f':
		return has_prefix(component, PCI_BUS);
	case 'v':
		return has_prefix(component, NETDEV_STEM);
	case '2':
		return has_prefix(component, INFINIBAND_MAJOR ":");
	default:
		return false;
	}
}

bool tree_mentioned(const char *path)
{
	while (!starts_with_our_name(path)) {
		path = strchr(path, '/');
		if (!path)
			return false;
		path++;
	}
	return true;
}

static bool graft_holds(const struct graft *graft, const char *view)
{
	if (!has_prefix(view, graft->directory))
		return false;
	view += strlen(graft->directory);
	if (*view++ != '/' || !has_prefix(view, graft->name))
		return false;
	view += strlen(graft->name);
	return graft->is_prefix || *view == '/' || *view == '\0';
}

bool tree_owns(const char *view)
{
	for (size_t i = 0; i < ARRAY_SIZE(grafts); i++)
		if (graft_holds(&grafts[i], view))
			return true;
	return false;
}

bool tree_shows_in(const char *view)
{
	for (size_t i = 0; i < ARRAY_SIZE(grafts); i++)
		if (grafts[i].listed && strcmp(grafts[i].directory, view) == 0)
			return true;
	return false;
}

/* The kernel reports paths with their links resolved, and the root's may have some. */
static void resolve_root(void)
{
	int saved_errno = errno;

	if (!NEXT(realpath)(settings_get()->node_root, resolved_root))
		snprintf(resolved_root, sizeof(resolved_root), "%s", settings_get()->node_root);
	errno = saved_errno;
}

const char *tree_view(const char *real)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!tree_mentioned(real))
		return NULL;
	pthread_once(&once, resolve_root);
	if (!has_prefix(real, resolved_root))
		return NULL;
	const char *view = real + strlen(resolved_root);

	return tree_owns(view) ? view : NULL;
}

char *tree_hide_root(char *real)
{
	const char *view = real ? tree_view(real) : NULL;

	if (view)
		memmove(real, view, strlen(view) + 1);
	return real;
}

static bool read_descriptor_link(int fd, char real[TREE_PATH_MAX])
{
	char link[sizeof("/proc/self/fd/-2147483648")];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	long length = syscall(SYS_readlinkat, AT_FDCWD, link, real, TREE_PATH_MAX);

	if (length <= 0 || length == TREE_PATH_MAX)
		return false;
	real[length] = '\0';
	return true;
}

bool tree_real_directory(int dirfd, char real[TREE_PATH_MAX])
{
	int saved_errno = errno;
	bool found = dirfd == AT_FDCWD ? syscall(SYS_getcwd, real, TREE_PATH_MAX) > 0
				       : read_descriptor_link(dirfd, real);

	errno = saved_errno;
	return found && real[0] == '/';
}

/* A process may have been started inside the tree. */
static __attribute__((noinline)) void find_first_cwd(void)
{
	char real[TREE_PATH_MAX];
	enum cwd_state unknown = CWD_UNKNOWN;
	bool inside = tree_real_directory(AT_FDCWD, real) && tree_view(real);

	atomic_compare_exchange_strong(&cwd_state, &unknown,
				       inside ? CWD_MAYBE_INSIDE : CWD_OUTSIDE);
}

bool tree_may_hold(int dirfd)
{
	if (dirfd != AT_FDCWD)
		return opened;
	if (unlikely(cwd_state == CWD_UNKNOWN))
		find_first_cwd();
	return cwd_state == CWD_MAYBE_INSIDE;
}

void tree_note_open(void)
{
	opened = true;
}

void tree_note_chdir(void)
{
	cwd_state = CWD_MAYBE_INSIDE;
}
