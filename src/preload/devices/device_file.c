#include "base/clock.h"
#include "base/error.h"
#include "base/sys.h"
#include "preload/attachment.h"
#include "preload/devices/devices.h"
#include "preload/fd/descriptors.h"
#include "preload/library.h"
#include "preload/rpc.h"
#include "preload/unwind.h"
#include "preload/verbs/verbs.h"
#include "proto/service/call.h"

#include <errno.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_USER_NAMESPACE_INODE 0xeffffffdU
#define SHORTEST_NAP_NS (50 * NS_PER_US)
#define LONGEST_NAP_NS (20 * NS_PER_MS)

/* The capability counts only in the first user namespace. */
static bool may_lock_any_amount(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct stat space;

	if (syscall(SYS_capget, &header, sets) || !(sets[0].effective & 1U << CAP_IPC_LOCK))
		return false;
	return sys_direct(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/user", &space, 0) ||
	       space.st_ino == FIRST_USER_NAMESPACE_INODE;
}

/* In bytes; UINT64_MAX if no limit binds. A node counts as set up for RDMA, so the limits that
 * `run` inherited stand for none. The hard one is among them, since many programs raise the soft
 * one to it. */
static uint64_t memlock_limit(void)
{
	const struct rlimit *inherited = &settings_get()->inherited_memlock;
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY ||
	    limit.rlim_cur == inherited->rlim_max ||
	    (limit.rlim_cur == inherited->rlim_cur && limit.rlim_max >= inherited->rlim_max))
		return UINT64_MAX;
	return may_lock_any_amount() ? UINT64_MAX : limit.rlim_cur;
}

static const struct {
	const char *prefix;
	const struct file_ops *ops;
} kinds[] = {
	{ "netlink", &rdma_netlink_file_ops },
	{ "uverbs", &verbs_file_ops },
	{ "rdma_cm", &rdma_cm_file_ops },
	{ "umad", &umad_file_ops },
	{ "issm", &issm_file_ops },
};

static const struct file_ops *ops_for(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (strncmp(name, kinds[i].prefix, strlen(kinds[i].prefix)) == 0)
			return kinds[i].ops;
	return NULL;
}

static void abandon(void *fd)
{
	struct file *file = descriptor_take(*(int *)fd);

	sys_close(*(int *)fd);
	file_put(file);
}

/* The kind's own step may wait, and the thread may be cancelled there. */
static int finish_opening(int fd, int flags)
{
	struct file *file = descriptor_find(fd);
	int status;

	pthread_cleanup_push(abandon, &fd);
	status = file->ops->open(file, fd, flags);
	pthread_cleanup_pop(status != 0);
	return status ?: fd;
}

/* With ours in the table, the program's next open may fail where it would have had room. */
static void warn_if_last(int fd)
{
	hidden_enter();

	const int next = sys_fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (next < 0)
		shortage_noted(-errno);
	else
		sys_close(next);
	hidden_leave();
}

static int open_file(const char *name, dev_t number, int flags)
{
	struct file model = { .ops = ops_for(name), .number = number };
	int status = model.ops ? attach() : -ENXIO;
	struct rpc rpc = { .request = { .kind = REQUEST_OPEN, .process = attachment.view.self },
			   .class = COMMAND_CHANGE,
			   .payload = { (void *)name, strlen(name) } };

	if (!status)
		status = rpc_call(&rpc);
	if (status || rpc.fds.count != 1) {
		message_fds_close(&rpc.fds);
		return status ?: shortage_noted(-EMFILE);
	}

	const int fd = rpc.fds.fd[0];

	model.id = rpc.reply.value;
	model.device = (uint16_t)rpc.reply.argument;
	model.opener = getpid();
	status = descriptor_install(fd, &model);
	if (status) {
		sys_close(fd);
		return status;
	}
	warn_if_last(fd);
	if (!(flags & O_CLOEXEC))
		sys_fcntl(fd, F_SETFD, 0);
	if (flags & O_NONBLOCK)
		sys_fcntl(fd, F_SETFL, O_NONBLOCK);
	return model.ops->open ? finish_opening(fd, flags) : fd;
}

int device_open(const char *name, dev_t number, int flags)
{
	const int fd = open_file(name, number, flags);

	if (fd < 0)
		errno = -fd;
	return fd < 0 ? -1 : fd;
}

bool device_number(int fd, dev_t *number)
{
	const struct file *file = descriptor_find(fd);

	if (!file || !file->number)
		return false;
	*number = file->number;
	return true;
}

void device_refresh_path(const char *path, size_t length)
{
	const int saved_errno = errno;
	struct rpc rpc = { .request = { .kind = REQUEST_REFRESH,
					.target = settings_get()->node_index },
			   .class = COMMAND_QUERY,
			   .payload = { (void *)path, length } };

	rpc_call(&rpc);
	errno = saved_errno;
}

static void apply_patches(struct iovec patches)
{
	const uint8_t *next = patches.iov_base;
	const uint8_t *end = next + patches.iov_len;

	while (next < end) {
		const struct patch *patch = (const struct patch *)next;

		memcpy((void *)patch->address, patch + 1, patch->length);
		next += sizeof(*patch) + align_up(patch->length, sizeof(uint64_t));
	}
}

static int accept_fd(const struct file *parent, struct rpc *rpc)
{
	struct file model = { .ops = event_file_ops((enum fd_role)rpc->reply.fd_role),
			      .id = parent->id,
			      .part = rpc->reply.value,
			      .opener = attachment.pid };
	int status = rpc->fds.count ? 0 : -EMFILE;

	if (!status && model.ops)
		status = descriptor_install(rpc->fds.fd[0], &model);
	if (!status) {
		memcpy((void *)rpc->reply.argument, &rpc->fds.fd[0], sizeof(int));
		return 0;
	}
	message_fds_close(&rpc->fds);
	/* The service has made it, and would keep it until the device is closed. */
	if (model.ops && model.ops->release)
		model.ops->release(&model);
	return shortage_noted(status);
}

static int request_write(struct file *file, struct iovec written, struct iovec extra,
			 enum command_class class, struct message_fds lent, uint64_t *ticket)
{
	if (extra.iov_len > CALL_MAX_BYTES || written.iov_len > CALL_MAX_BYTES - extra.iov_len)
		return -EINVAL;

	int status = attach();
	/* Not on the stack, which may be a coroutine's. */
	void *patches = status ? NULL : malloc(CALL_MAX_BYTES);
	struct rpc rpc = { .request = { .kind = REQUEST_WRITE,
					.process = attachment.view.self,
					.target = file->id,
					.argument = extra.iov_len,
					.memlock_bytes = memlock_limit(),
					.stack = unwind_capture_call() },
			   .class = class,
			   .payload = written,
			   .extra = extra,
			   .fds = lent,
			   .reply_payload = { patches, CALL_MAX_BYTES } };

	if (!patches)
		return status ?: -ENOMEM;
	status = rpc_call_under_rules(&rpc);
	if (status && rpc.reply.value == 1 && rpc.reply_payload.iov_len)
		log_warning("%.*s", (int)rpc.reply_payload.iov_len, (const char *)patches);
	else
		apply_patches(rpc.reply_payload);
	free(patches);
	*ticket = rpc.reply.ticket;
	await_reports();
	if (!status && rpc.reply.fd_role != FD_NONE)
		return accept_fd(file, &rpc);
	message_fds_close(&rpc.fds);
	return status;
}

int device_write_early(struct file *file, struct iovec written, struct iovec extra,
		       enum command_class class, uint64_t *ticket)
{
	return request_write(file, written, extra, class, (struct message_fds){ 0 }, ticket);
}

int device_ioctl(struct file *file, struct iovec extra, enum command_class class,
		 struct message_fds lent)
{
	uint64_t ticket;

	return request_write(file, (struct iovec){ 0 }, extra, class, lent, &ticket);
}

/* The caller's library would wait for just as long, but out of the service's sight. */
void device_await_acknowledgements(uint64_t ticket)
{
	for (uint64_t nap_ns = 0; unlikely(ticket);) {
		struct rpc rpc = { .request = { .kind = REQUEST_ACKNOWLEDGED, .argument = ticket },
				   .class = COMMAND_QUERY };

		nap_ns = backoff_double(nap_ns, SHORTEST_NAP_NS, LONGEST_NAP_NS);

		const struct timespec nap = timespec_from_ns(nap_ns);

		nanosleep(&nap, NULL);
		if (rpc_call(&rpc) != -EAGAIN)
			return;
	}
}

int device_write(struct file *file, struct iovec written, struct iovec extra,
		 enum command_class class)
{
	uint64_t ticket = 0;
	const int status = device_write_early(file, written, extra, class, &ticket);

	device_await_acknowledgements(ticket);
	return status;
}

bool device_service_has_gone(uint32_t file_id)
{
	struct rpc rpc = { .request = { .kind = REQUEST_CLOSED, .target = file_id },
			   .class = COMMAND_TEARDOWN };

	return attachment.view.root->is_abandoned || rpc_call(&rpc) == -EIO;
}

int device_check_writer(const struct file *file)
{
	if (likely(file->opener == getpid()))
		return 0;
	explain_inherited_write(file);
	await_reports();
	return -EACCES;
}

ssize_t device_refuse_read(struct file *file UNUSED, int fd UNUSED, void *data UNUSED,
			   size_t length UNUSED)
{
	return -EINVAL;
}

void device_release(struct file *file)
{
	struct rpc rpc = { .request = { .kind = REQUEST_CLOSED, .target = file->id },
			   .class = COMMAND_TEARDOWN };

	/* A child that only tidies up before exec has no need to wait. */
	if (attachment.attached)
		rpc_call(&rpc);
}

/* A pipe has no MSG_PEEK, and poll ignores O_NONBLOCK and SA_RESTART. But a read into memory that
 * cannot be written waits as any read does, and then fails and leaves the bytes. */
static int await_bytes(int fd)
{
	static const char unwritable = 1;
	void *volatile place = (void *)&unwritable;
	const ssize_t got = NEXT(read)(fd, place, 1);

	return got >= 0 ? -EIO : errno == EFAULT ? 0 : -errno;
}

static ssize_t wait_and_take(struct file *file, int fd, ssize_t (*take)(struct file *, void *),
			     void *argument)
{
	ssize_t result;

	do {
		const int status = await_bytes(fd);

		if (status)
			return status;
		/* Another thread may be quicker. */
		result = take(file, argument);
	} while (result == -EAGAIN && descriptor_find(fd) == file);
	return result == -EAGAIN ? -EBADF : result;
}

ssize_t take_when_ready(struct file *file, int fd, ssize_t (*take)(struct file *, void *),
			void *argument)
{
	ssize_t result;

	atomic_fetch_add(&file->references, 1);
	pthread_cleanup_push(file_put_on_cancel, file);
	result = wait_and_take(file, fd, take, argument);
	pthread_cleanup_pop(true);
	return result;
}
