#include "preload/fd/descriptors.h"
#include "base/util.h"
#include "preload/library.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

_Atomic(_Atomic uintptr_t *) descriptor_leaves[DESCRIPTOR_LEAVES];

_Atomic pid_t descriptor_owner;

static void after_fork_in_child(void)
{
	if (descriptor_owner)
		descriptor_owner = getpid();
}

WATCHES_FORKS(FORK_DESCRIPTORS) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, after_fork_in_child);
}

static _Atomic uintptr_t *slot_of(int fd)
{
	return &descriptor_leaves[fd / DESCRIPTOR_LEAF][fd % DESCRIPTOR_LEAF];
}

static struct file *replace(int fd, const struct file *file)
{
	return (struct file *)(atomic_exchange(slot_of(fd), (uintptr_t)file) & ~DESCRIPTOR_STALE);
}

bool descriptor_confirm(int fd, const struct file *file)
{
	uintptr_t entry = (uintptr_t)file;

	if (identity_holds(&file->identity, fd))
		return true;
	/* A child of vfork shares the table, but not the descriptors. */
	if (descriptor_owner == getpid())
		atomic_compare_exchange_strong(slot_of(fd), &entry, entry | DESCRIPTOR_STALE);
	return false;
}

int descriptor_share(int fd, struct file *file)
{
	if (fd >= DESCRIPTOR_LEAVES * DESCRIPTOR_LEAF)
		return -EMFILE;

	_Atomic(_Atomic uintptr_t *) *slot = &descriptor_leaves[fd / DESCRIPTOR_LEAF];

	if (!atomic_load(slot)) {
		_Atomic uintptr_t *leaf = calloc(DESCRIPTOR_LEAF, sizeof(*leaf));
		_Atomic uintptr_t *none = NULL;

		if (!leaf)
			return -ENOMEM;
		if (!atomic_compare_exchange_strong(slot, &none, leaf))
			free(leaf);
	}
	atomic_fetch_add(&file->references, 1);
	/* An entry is left over if the program closed it by a way that we cannot see. */
	file_put(replace(fd, file));
	return 0;
}

int descriptor_install(int fd, const struct file *model)
{
	struct file *file = malloc(sizeof(*file));

	if (!file)
		return -ENOMEM;
	if (!descriptor_owner)
		descriptor_owner = getpid();
	*file = *model;
	file->identity = identity_of(fd);

	const int status = descriptor_share(fd, file);

	if (status)
		free(file);
	return status;
}

struct file *descriptor_take(int fd)
{
	return descriptor_entry(fd) ? replace(fd, NULL) : NULL;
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
		else if (descriptor_entry(fd))
			return fd;
	}
	return -1;
}
