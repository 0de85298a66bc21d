#include "preload/hidden.h"

#include "base/sys.h"
#include "base/util.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/resource.h>

#define FD_LIMIT (1 << 20) /* the kernel's default fs.nr_open */
/* Clear of select's numbers, yet low enough to keep small the table that each fork copies. */
#define PREFERRED_FLOOR 3072

static _Atomic uint64_t hidden[FD_LIMIT / 64];
static _Atomic int end_of_hidden; /* never falls */

static uint64_t bit_of(int fd)
{
	return UINT64_C(1) << (fd % 64);
}

static int first_floor(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return PREFERRED_FLOOR;
	return (int)MIN(limit.rlim_cur / 4 * 3, PREFERRED_FLOOR);
}

static int move_up(int fd)
{
	for (int floor = first_floor(); floor > fd; floor = floor * 3 / 4) {
		const int moved = sys_fcntl(fd, F_DUPFD_CLOEXEC, floor);

		if (moved >= 0) {
			sys_close(fd);
			return moved;
		}
	}
	sys_fcntl(fd, F_SETFD, FD_CLOEXEC);
	return fd;
}

int fd_hide(int fd)
{
	if (fd < 0)
		return fd;

	const int saved_errno = errno;

	fd = move_up(fd);
	errno = saved_errno;
	if (fd >= FD_LIMIT)
		return fd;
	for (int end = end_of_hidden; end <= fd;)
		if (atomic_compare_exchange_weak(&end_of_hidden, &end, fd + 1))
			break;
	atomic_fetch_or(&hidden[fd / 64], bit_of(fd));
	return fd;
}

void fd_close_hidden(int fd)
{
	if (fd >= FD_LIMIT ||
	    (fd >= 0 && (atomic_fetch_and(&hidden[fd / 64], ~bit_of(fd)) & bit_of(fd))))
		sys_close(fd);
}

bool fd_is_hidden(int fd)
{
	return fd >= 0 && fd < end_of_hidden && (hidden[fd / 64] & bit_of(fd));
}

int fd_next_hidden(int from)
{
	for (int fd = MAX(from, 0); fd < end_of_hidden; fd = (fd | 63) + 1) {
		const uint64_t rest = hidden[fd / 64] >> (fd % 64);

		if (rest)
			return fd + __builtin_ctzll(rest);
	}
	return -1;
}
