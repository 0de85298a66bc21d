/* preload/fd/descriptors.h: which of the program's descriptors are our files, and the descriptors
 * that the library hides from the program. */
#pragma once

#include "base/sys.h"
#include "base/util.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/types.h>

/* A raw system call, or libc itself, can close a number unseen, and the program may then have
 * opened anything there. This tells whether a number still names the same file. */
struct identity {
	dev_t device;
	ino_t inode;
};

/* All zero if `fd` is closed. Keeps errno. */
static inline struct identity identity_of(int fd)
{
	const int saved_errno = errno;
	struct stat status;

	if (!sys_direct(SYS_newfstatat, fd, "", &status, AT_EMPTY_PATH))
		return (struct identity){ status.st_dev, status.st_ino };
	errno = saved_errno;
	return (struct identity){ 0 };
}

static inline bool identity_holds(const struct identity *identity, int fd)
{
	const struct identity now = identity_of(fd);

	return now.inode == identity->inode && now.device == identity->device;
}

/* Which of the program's descriptors are ours. Lookups take no lock. */

#define DESCRIPTOR_LEAF 1024
#define DESCRIPTOR_LEAVES 1024

/* What the kernel calls an open file description: duplicates of a descriptor share it. */
struct file {
	const struct file_ops *ops;
	_Atomic uint32_t references;
	uint32_t id;	 /* the service's name for the device file that it is, or came from */
	uint32_t part;	 /* and for itself, if it came from one */
	dev_t number;	 /* of a device file */
	uint16_t device; /* the index of its adapter */
	struct identity identity;
	pid_t opener;
	void *state; /* the kind's own */
};

#define NOT_RECOGNIZED (-4096) /* below every errno */

struct map_request;

/* Each returns as the system call would, but with -errno. Without one, the call goes to the real
 * descriptor. */
struct file_ops {
	/* Finishes the opening of a device file. */
	int (*open)(struct file *file, int fd, int flags);
	ssize_t (*read)(struct file *file, int fd, void *data, size_t length);
	ssize_t (*write)(struct file *file, int fd, const void *data, size_t length);
	int (*ioctl)(struct file *file, int fd, unsigned long request, void *argument);
	/* These two come first, while the number may yet be another file's, and make no system
	 * call. They take only what is beyond doubt meant for this file, and else give
	 * NOT_RECOGNIZED. */
	ssize_t (*write_at_once)(struct file *file, const void *data, size_t length);
	int (*ioctl_at_once)(struct file *file, unsigned long request, void *argument);
	/* This one returns as libc does. */
	void *(*mmap)(struct file *file, const struct map_request *request);
	/* These two also serve send, sendto, recv and recvfrom. */
	ssize_t (*sendmsg)(struct file *file, int fd, const struct msghdr *message, int flags);
	ssize_t (*recvmsg)(struct file *file, int fd, struct msghdr *message, int flags);
	int (*bind)(struct file *file, int fd, const struct sockaddr *address, socklen_t length);
	int (*connect)(struct file *file, int fd, const struct sockaddr *address, socklen_t length);
	int (*getsockname)(struct file *file, int fd, struct sockaddr *address, socklen_t *length);
	int (*setsockopt)(struct file *file, int fd, int level, int name, const void *value,
			  socklen_t length);
	int (*getsockopt)(struct file *file, int fd, int level, int name, void *value,
			  socklen_t *length);
	/* A descriptor is about to be closed, which may end the file in the service. */
	void (*flush)(void);
	/* This process has closed its last descriptor. */
	void (*release)(struct file *file);
};

/* Makes a call that returns -errno, and returns as libc would. */
#define AS_LIBC(call)                                                                              \
	({                                                                                         \
		const int errno_before = errno;                                                    \
		const __auto_type call_result = (call);                                            \
		errno = call_result < 0 ? (int)-call_result : errno_before;                        \
		call_result < 0 ? -1 : call_result;                                                \
	})

/* Set in an entry whose number was closed unseen. Other threads may be looking at its file, so that
 * stays until the number is closed, or becomes ours, again. */
#define DESCRIPTOR_STALE ((uintptr_t)1)

extern _Atomic(_Atomic uintptr_t *) descriptor_leaves[DESCRIPTOR_LEAVES];
/* The process that the table describes, or 0 until it has had an entry. */
extern _Atomic pid_t descriptor_owner;

static inline uintptr_t descriptor_entry(int fd)
{
	if ((unsigned int)fd >= DESCRIPTOR_LEAVES * DESCRIPTOR_LEAF)
		return 0;

	_Atomic uintptr_t *leaf = atomic_load_explicit(&descriptor_leaves[fd / DESCRIPTOR_LEAF],
						       memory_order_acquire);

	return leaf ? atomic_load_explicit(&leaf[fd % DESCRIPTOR_LEAF], memory_order_acquire) : 0;
}

/* The file that `fd` was when we last looked, or NULL. */
static inline struct file *descriptor_peek(int fd)
{
	const uintptr_t entry = descriptor_entry(fd);

	return entry & DESCRIPTOR_STALE ? NULL : (struct file *)entry;
}

/* Asks the kernel whether `fd` still is that file. Keeps errno. */
bool descriptor_confirm(int fd, const struct file *file);

/* NULL unless `fd` is ours. Only a number that has been ours costs a system call. */
static inline struct file *descriptor_find(int fd)
{
	struct file *file = descriptor_peek(fd);

	return file && descriptor_confirm(fd, file) ? file : NULL;
}

/* Makes `fd` refer to a copy of `model`. Returns 0 or -errno. */
int descriptor_install(int fd, const struct file *model);
/* Makes `fd` refer to `file` too. Returns 0 or -errno. */
int descriptor_share(int fd, struct file *file);

/* Takes `fd` out of the table. Pass the result, which may be NULL, to file_put. */
struct file *descriptor_take(int fd);
void file_put(struct file *file);

/* For pthread_cleanup_push. */
static inline void file_put_on_cancel(void *file)
{
	file_put(file);
}

/* The lowest of ours that is at least `from`, or -1. */
int descriptor_next(int from);

/* Keeps our descriptors out of the program's way. All of it is signal-safe.
 *
 * The program may dup2 onto any number. So a hidden descriptor has a home, the variable that holds
 * its number or -1, and moves when its number is wanted. We make and use descriptors only inside a
 * section, during which the program replaces none. Sections nest, and never wait for each other. */

void hidden_enter(void);
void hidden_leave(void);

/* In a section. Takes `fd` over, and returns its new number, close-on-exec, or -1 with errno set.
 * If `*home` has a descriptor already, that one stays and is returned. Without a home it cannot
 * move, and dup2 waits until it is closed. A negative `fd` comes back as it is. */
int fd_hide(int fd, int *home);
/* In a section. The descriptor at `home`, or -1 if there is none or a raw call has closed it. */
int hidden_fd(int *home);
void hidden_close(int *home);

/* Does nothing to a number that the program has taken. */
void fd_close_hidden(int fd);

/* False once a raw call has closed it. */
bool fd_is_hidden(int fd);
/* Whether we have hidden one with this number, and have not let go of it. Makes no system call. */
bool fd_was_hidden(int fd);
/* The lowest hidden descriptor that is at least `from`, or -1. */
int fd_next_hidden(int from);

/* Keeps sections out, unless one is under way. Defer signals first. */
bool hidden_try_lock(void);
void hidden_unlock(void);
/* Under that lock. Frees the number if it is ours. False if it has no home, or nowhere to go. */
bool hidden_vacate(int fd);
