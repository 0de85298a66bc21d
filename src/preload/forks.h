/* preload/forks.h: the order of the library's fork handlers. */
#pragma once

/* Before a fork they run from the last to the first, which is the order of their locks. */
enum fork_order {
	FORK_HIDDEN = 101,
	FORK_CONNECTIONS,
	FORK_OWN_PROC,
	FORK_PINS,
	FORK_SHARED_MEMORY,
	FORK_DESCRIPTORS,
	FORK_ATTACHMENT,
	FORK_UMAD,
	FORK_POLLER,
	FORK_PROVIDER_MMAP,
};

/* Marks the function that calls pthread_atfork. It runs at load time, since a handler that one
 * thread adds while another forks is not called, and the child would inherit a held lock. It also
 * puts ours closest to the fork, so that the program's own handlers may use verbs. */
#define WATCHES_FORKS(order) __attribute__((constructor(order)))
