/* programs/stalled_move.h: stops a thread in the middle of an munmap of registered memory. */
#pragma once

#include "cases.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct stall {
	void *memory;
	size_t length;
	int listener;
	sem_t is_listening;
	pthread_t thread;
};

static inline void *stall_unmap(void *argument)
{
	struct stall *stall = argument;
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_munmap, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	stall->listener =
		(int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
			     &(struct sock_fprog){ sizeof(steps) / sizeof(steps[0]), steps });
	OK(stall->listener < 0 || sem_post(&stall->is_listening));
	FAILS(syscall(SYS_munmap, stall->memory, stall->length), ENOSYS);
	return NULL;
}

static inline void stall_begin(struct stall *stall, void *memory, size_t length)
{
	*stall = (struct stall){ .memory = memory, .length = length };
	OK(sem_init(&stall->is_listening, 0, 0));
	EQUAL(pthread_create(&stall->thread, NULL, stall_unmap, stall), 0);
	OK(sem_wait(&stall->is_listening));
	EQUAL(poll(&(struct pollfd){ stall->listener, POLLIN, 0 }, 1, -1), 1);
}

/* The call then fails, so the memory stays. */
static inline void stall_end(struct stall *stall)
{
	OK(close(stall->listener));
	EQUAL(pthread_join(stall->thread, NULL), 0);
}
