#include "preload/descriptors.h"

#include "preload/forks.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

_Atomic(_Atomic(struct file *) *) descriptor_leaves[DESCRIPTOR_LEAVES];

static _Atomic pid_t owner;

static void after_fork_in_child(void)
{
	if (owner)
		owner = getpid();
}

WATCHES_FORKS(FORK_DESCRIPTORS) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, after_fork_in_child);
}

pid_t descriptor_owner(void)
{
	return owner;
}

int descriptor_share(int fd, struct file *file)
{
	if (fd >= DESCRIPTOR_LEAVES * DESCRIPTOR_LEAF)
		return -EMFILE;

	_Atomic(_Atomic(struct file *) *) *slot = &descriptor_leaves[fd / DESCRIPTOR_LEAF];

	if (!atomic_load(slot)) {
		_Atomic(struct file *) *leaf = calloc(DESCRIPTOR_LEAF, sizeof(*leaf));
		_Atomic(struct file *) *none = NULL;

		if (!leaf)
			return -ENOMEM;
		if (!atomic_compare_exchange_strong(slot, &none, leaf))
			free(leaf);
	}
	atomic_fetch_add(&file->references, 1);
	/* An entry is left over if the program closed it by a way that we cannot see. */
	file_put(atomic_exchange(&atomic_load(slot)[fd % DESCRIPTOR_LEAF], file));
	return 0;
}

int descriptor_install(int fd, const struct file *model)
{
	struct file *file = malloc(sizeof(*file));

	if (!file)
		return -ENOMEM;
	if (!owner)
		owner = getpid();
	*file = *model;

	const int status = descriptor_share(fd, file);

	if (status)
		free(file);
	return status;
}

struct file *descriptor_take(int fd)
{
	if (!descriptor_find(fd))
		return NULL;
	return atomic_exchange(&descriptor_leaves[fd / DESCRIPTOR_LEAF][fd % DESCRIPTOR_LEAF],
			       NULL);
}

void file_put(struct file *file)
{
	if (!file || atomic_fetch_sub(&file->references, 1) != 1)
		return;

	const int saved_errno = errno;

	if (file->ops->release)
		file->ops->release(file);
	free(file);
	errno = saved_errno;
}

int descriptor_next(int from)
{
	for (int fd = MAX(from, 0); fd < DESCRIPTOR_LEAVES * DESCRIPTOR_LEAF; fd++) {
		if (!atomic_load(&descriptor_leaves[fd / DESCRIPTOR_LEAF]))
			fd |= DESCRIPTOR_LEAF - 1;
		else if (descriptor_find(fd))
			return fd;
	}
	return -1;
}
