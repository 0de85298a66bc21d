/* service/programs/open_files.c: keeps each device file open until no process holds it any more. */
#include "service/programs/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define FILE_SLOTS (UINT32_C(1) << 16) /* an id is a slot under a generation */

struct open_file {
	struct open_files *files;
	struct ufile *file;
	uint32_t slot;
	uint32_t opener;      /* a process's id */
	struct watch holders; /* hangs up when the last has gone; fd is -1 from then on */
	struct timer retry;
	uint64_t retry_ns;
};

void open_files_init(struct open_files *files, struct loop *loop,
		     void (*closed)(struct open_files *files))
{
	*files = (struct open_files){ .loop = loop, .closed = closed };
	pool_init(&files->pool, 1, FILE_SLOTS - 1);
}

static void stop_watching(struct open_file *entry)
{
	if (entry->holders.fd < 0)
		return;
	loop_remove(entry->files->loop, &entry->holders);
	close(entry->holders.fd);
	entry->holders.fd = -1;
}

static void free_entry(struct open_file *entry)
{
	stop_watching(entry);
	timer_cancel(&entry->files->loop->timers, &entry->retry);
	pool_remove(&entry->files->pool, entry->slot);
	free(entry);
}

static int try_close(struct open_file *entry)
{
	struct open_files *files = entry->files;

	stop_watching(entry);
	if (ufile_close(entry->file)) {
		entry->retry_ns = retry_delay_ns(entry->retry_ns);
		timer_arm_after(&files->loop->timers, &entry->retry, entry->retry_ns);
		return -EINPROGRESS;
	}
	free_entry(entry);
	files->closed(files);
	return 0;
}

static void holders_gone(struct watch *watch, uint32_t events UNUSED)
{
	try_close(container_of(watch, struct open_file, holders));
}

static void retry_close(struct timer *timer)
{
	try_close(container_of(timer, struct open_file, retry));
}

void open_files_destroy(struct open_files *files)
{
	for (uint32_t slot = 0; slot < files->pool.capacity; slot++) {
		struct open_file *entry = files->pool.objects[slot];

		if (entry) {
			/* What a stopped poster holds goes with the process. */
			ufile_close(entry->file);
			free_entry(entry);
		}
	}
	pool_destroy(&files->pool);
}

/* A copy, because the loop takes each descriptor once, and the file may watch its own. */
static int watch_holders(struct open_file *entry)
{
	entry->holders.fd = fcntl(entry->file->our_end, F_DUPFD_CLOEXEC, 0);
	return entry->holders.fd < 0 ? -errno
				     : loop_add(entry->files->loop, &entry->holders, EPOLLHUP);
}

int open_files_open(struct open_files *files, struct node *node, uint32_t opener, const char *name,
		    struct ufile **opened)
{
	struct open_file *entry = calloc(1, sizeof(*entry));

	if (!entry || !pool_add(&files->pool, entry, &entry->slot)) {
		free(entry);
		return -ENOMEM;
	}
	entry->files = files;
	entry->opener = opener;
	entry->holders = (struct watch){ -1, holders_gone };
	timer_init(&entry->retry, retry_close);

	const uint32_t id = files->last_generation++ * FILE_SLOTS + entry->slot;
	const int fd = ufile_open(node, name, id, &entry->file);
	const int status = fd < 0 ? fd : watch_holders(entry);

	if (!status) {
		*opened = entry->file;
		return fd;
	}
	if (fd >= 0) {
		ufile_close(entry->file);
		close(fd);
	}
	free_entry(entry);
	return status;
}

static struct open_file *find_entry(const struct open_files *files, uint32_t id)
{
	struct open_file *entry = pool_find(&files->pool, id % FILE_SLOTS);

	return entry && entry->file->id == id ? entry : NULL;
}

struct ufile *open_files_find(const struct open_files *files, uint32_t id)
{
	const struct open_file *entry = find_entry(files, id);

	return entry && entry->holders.fd >= 0 ? entry->file : NULL;
}

int open_files_check(struct open_files *files, uint32_t id)
{
	struct open_file *entry = find_entry(files, id);

	if (!entry)
		return 0;
	if (entry->holders.fd >= 0 && poll(&(struct pollfd){ .fd = entry->holders.fd }, 1, 0) != 1)
		return 0;
	return try_close(entry);
}

bool open_files_has_any_of(const struct open_files *files, uint32_t opener)
{
	for (uint32_t slot = 0; slot < files->pool.capacity; slot++) {
		const struct open_file *entry = files->pool.objects[slot];

		if (entry && entry->opener == opener && entry->holders.fd >= 0)
			return true;
	}
	return false;
}
