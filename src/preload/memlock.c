#include "preload/memlock.h"

#include "base/sys.h"
#include "preload/settings.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define FIRST_USER_NAMESPACE_INODE 0xeffffffdU

/* The capability counts only in the first user namespace. */
static bool may_lock_any_amount(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct stat space;

	if (syscall(SYS_capget, &header, sets) || !(sets[0].effective & 1U << CAP_IPC_LOCK))
		return false;
	return syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/user", &space, 0) ||
	       space.st_ino == FIRST_USER_NAMESPACE_INODE;
}

/* A node counts as set up for RDMA, so the limits that `run` inherited stand for none. The hard
 * one is among them, since many programs raise the soft one to it. */
uint64_t memlock_limit(void)
{
	const struct rlimit *inherited = &settings_get()->inherited_memlock;
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY ||
	    limit.rlim_cur == inherited->rlim_max ||
	    (limit.rlim_cur == inherited->rlim_cur && limit.rlim_max >= inherited->rlim_max))
		return UINT64_MAX;
	return may_lock_any_amount() ? UINT64_MAX : limit.rlim_cur;
}
