/* raw/caller.c: the thread that waits in a call: its memory, its descriptors and its answer. */
#include "base/sys.h"
#include "base/util.h"
#include "raw/raw.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define PROC_PATH_MAX 64
#define STATUS_MAX 4096
#define SERVED_PER_BLOCK 32
#define BLOCK_MAX 1024
#define BLOCKS_TRIED 64
/* So many numbers below a served one must be free. */
#define NUMBER_MARGIN 8

void caller_release(struct caller *caller)
{
	if (caller->memory >= 0)
		sys_close(caller->memory);
	caller->memory = -1;
}

void caller_respond(struct caller *caller, long result)
{
	struct seccomp_notif_resp response = { .id = caller->call.id };

	if (result == CALL_CONTINUE)
		response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	else if (result < 0)
		response.error = (int32_t)result;
	else
		response.val = result;
	ioctl(caller->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
	caller_release(caller);
}

int caller_open(const struct caller *caller, const char *name, int flags)
{
	char path[PROC_PATH_MAX];

	(void)snprintf(path, sizeof(path), "/proc/%u/%s", caller->call.pid, name);
	return sys_open(path, flags | O_CLOEXEC);
}

/* Takes `fd` over. */
static void read_status(int fd, char status[STATUS_MAX])
{
	const ssize_t length = sys_read(fd, status, STATUS_MAX - 1);

	status[MAX(length, 0)] = '\0';
	sys_close(fd);
}

pid_t caller_process(const struct caller *caller)
{
	static const char key[] = "\nTgid:";
	char status[STATUS_MAX];

	read_status(caller_open(caller, "status", O_RDONLY), status);

	const char *line = strstr(status, key);

	return line ? (pid_t)strtol(line + strlen(key), NULL, 10) : 0;
}

/* While the call still waits, its thread's id cannot have become another's. */
static int memory_of(struct caller *caller)
{
	if (caller->memory >= 0)
		return caller->memory;
	caller->memory = caller_open(caller, "mem", O_RDWR);
	if (ioctl(caller->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &caller->call.id))
		caller_release(caller);
	return caller->memory;
}

bool caller_is_reachable(struct caller *caller)
{
	return memory_of(caller) >= 0;
}

ssize_t caller_read_some(struct caller *caller, uint64_t address, void *data, size_t length)
{
	return sys_pread(memory_of(caller), data, length, address);
}

bool caller_read(struct caller *caller, uint64_t address, void *data, size_t length)
{
	return caller_read_some(caller, address, data, length) == (ssize_t)length;
}

long caller_write(struct caller *caller, long result, uint64_t address, const void *data,
		  size_t length)
{
	if (result < 0 || sys_pwrite(memory_of(caller), data, length, address) == (ssize_t)length)
		return result;
	return -EFAULT;
}

static bool find_link(const struct caller *caller, const char *link, struct stat *status)
{
	const int fd = caller_open(caller, link, O_PATH);
	const bool found = sys_direct(SYS_fstat, fd, status) == 0;

	sys_close(fd);
	return found;
}

static bool leads_to(const struct caller *caller, const char *link, const struct stat *ours)
{
	struct stat theirs = { 0 };

	return find_link(caller, link, &theirs) && theirs.st_dev == ours->st_dev &&
	       theirs.st_ino == ours->st_ino;
}

/* A kernel without some kind of namespace has no link for it. */
bool caller_shares(const struct caller *caller, const char *link)
{
	char path[PROC_PATH_MAX];
	struct stat ours = { 0 };

	(void)snprintf(path, sizeof(path), "/proc/self/%s", link);
	return stat(path, &ours) || leads_to(caller, link, &ours);
}

bool caller_is_peer(const struct caller *caller)
{
	static const char *const keys[] = { "\nUid:", "\nGid:", "\nCapEff:" };
	char ours[STATUS_MAX], theirs[STATUS_MAX];

	read_status(sys_open("/proc/self/status", O_RDONLY | O_CLOEXEC), ours);
	read_status(caller_open(caller, "status", O_RDONLY), theirs);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const char *our_line = strstr(ours, keys[i]), *their_line = strstr(theirs, keys[i]);

		if (!our_line || !their_line ||
		    strncmp(our_line, their_line, strcspn(our_line + 1, "\n") + 2) != 0)
			return false;
	}
	return true;
}

#define NUMBER_LINK(number)                                                                        \
	({                                                                                         \
		char *link = __builtin_alloca(PROC_PATH_MAX);                                      \
		(void)snprintf(link, PROC_PATH_MAX, "fd/%d", number);                              \
		link;                                                                              \
	})

bool caller_has(const struct caller *caller, int number, int fd)
{
	struct stat ours = { 0 };

	return sys_direct(SYS_fstat, fd, &ours) == 0 &&
	       leads_to(caller, NUMBER_LINK(number), &ours);
}

static bool is_free(const struct caller *caller, int number)
{
	return !find_link(caller, NUMBER_LINK(number), &(struct stat){ 0 });
}

/* Without a `number`, the kernel takes the lowest. */
static long add_descriptor(const struct caller *caller, int fd, int number, bool closes_on_exec)
{
	const struct seccomp_notif_addfd addition = {
		.id = caller->call.id,
		.flags = number ? SECCOMP_ADDFD_FLAG_SETFD : 0,
		.srcfd = (uint32_t)fd,
		.newfd = (uint32_t)number,
		.newfd_flags = closes_on_exec ? O_CLOEXEC : 0,
	};

	return AS_KERNEL(ioctl(caller->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addition));
}

long caller_give(const struct caller *caller, int fd, bool closes_on_exec)
{
	return add_descriptor(caller, fd, 0, closes_on_exec);
}

/* Giving a number closes what had it. The caller's other threads get the lowest free numbers, so
 * they are far from a block whose margin is free. */
static bool is_out_of_the_way(const struct caller *caller, int first)
{
	for (int number = first - NUMBER_MARGIN; number < first; number++)
		if (!is_free(caller, number))
			return false;
	return true;
}

/* The supervisor and its workers have the limit that the first program had. */
int served_number_bits(void)
{
	struct rlimit limit = { BLOCK_MAX, BLOCK_MAX };
	rlim_t block = BLOCK_MAX;

	getrlimit(RLIMIT_NOFILE, &limit);
	while (block > limit.rlim_cur && block / 2 > SERVED_PER_BLOCK)
		block /= 2;
	return (int)block - SERVED_PER_BLOCK;
}

long caller_give_served(const struct caller *caller, int fd, bool closes_on_exec)
{
	const int bits = served_number_bits(), block = bits + SERVED_PER_BLOCK;

	for (int first = bits; first < BLOCKS_TRIED * block; first += block) {
		if (!is_out_of_the_way(caller, first))
			continue;
		for (int number = first; number % block; number++)
			if (is_free(caller, number))
				return add_descriptor(caller, fd, number, closes_on_exec);
	}
	return -EMFILE;
}
