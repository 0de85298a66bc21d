/* raw/raw.h: verbfab-raw, which serves the system calls that a program makes past libc.
 *
 * A supervisor holds the listener of a seccomp filter, and lets the kernel go on with every call
 * that cannot be ours. It passes the rest to a worker, one for each calling process, which is on
 * that process's node. The preloaded library is linked in, so a worker makes the same call through
 * libc, and copies the result back. */
#pragma once

#include "proto/service/raw_helper.h"

#include <limits.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#define RAW_MODE_WORK "--work"

/* A worker's descriptors. A call stays in the queue until it has been answered. */
enum {
	WORKER_QUEUE,
	WORKER_LISTENER,
	WORKER_PROCESS, /* the caller's pidfd */
};

int supervisor_run(void);
int worker_run(void);

/* The thread that waits in a call. */

struct caller {
	int listener;
	struct seccomp_notif call;
	int memory; /* -1 until it is needed */
};

/* A result which lets the kernel make the call. The others are as the kernel's, with -errno. */
#define CALL_CONTINUE LONG_MIN

/* Ends the call, and releases the caller. */
void caller_respond(struct caller *caller, long result);
void caller_release(struct caller *caller);

/* Opens a file in the thread's directory of /proc. */
int caller_open(const struct caller *caller, const char *name, int flags);
/* Returns 0 if the thread has gone. */
pid_t caller_process(const struct caller *caller);

/* Whether its memory can be reached. Sets errno if not. */
bool caller_is_reachable(struct caller *caller);
/* Returns how much could be read, or -1. */
ssize_t caller_read_some(struct caller *caller, uint64_t address, void *data, size_t length);
bool caller_read(struct caller *caller, uint64_t address, void *data, size_t length);
/* Writes unless `result` is a failure. Returns it, or -EFAULT. */
long caller_write(struct caller *caller, long result, uint64_t address, const void *data,
		  size_t length);

/* Whether a link in /proc, such as "root", leads to the same file for the caller and for us. */
bool caller_shares(const struct caller *caller, const char *link);
/* False once it has dropped privileges that we still have. */
bool caller_is_peer(const struct caller *caller);
/* Whether the caller's `number` is the same file as our `fd`. */
bool caller_has(const struct caller *caller, int number, int fd);

/* A filter sees only numbers. So a descriptor whose calls we serve gets one that has all these
 * bits, which makes it one of the last 32 in each 1,024, and the others cost nothing. Under a lower
 * `ulimit -n` the blocks are smaller. */
int served_number_bits(void);

/* Each gives the caller a copy of `fd`, and returns its number or -errno. */
long caller_give(const struct caller *caller, int fd, bool closes_on_exec);
long caller_give_served(const struct caller *caller, int fd, bool closes_on_exec);

/* The calls that the filter catches. */

enum catch_when {
	CATCH_PATH_AT,	/* always: a directory and a path come first */
	CATCH_PATH,	/* always: a path comes first */
	CATCH_SERVED,	/* a descriptor with a served number comes first */
	CATCH_NETLINK,	/* AF_NETLINK comes first */
	CATCH_INTERFACE /* a socket ioctl comes second */
};

struct served_file;

struct raw_request {
	struct caller *caller;
	const struct raw_call *call;
	const __u64 *arguments; /* those after the path or the served descriptor */
	char path[PATH_MAX];	/* absolute */
	struct served_file *file;
};

struct raw_call {
	int number;
	enum catch_when when;
	long (*serve)(struct raw_request *request);
	/* The structure that the call fills, if any: which argument of the call, and its size. */
	uint8_t output;
	uint16_t output_bytes;
};

/* NULL for a call that the filter does not catch. */
const struct raw_call *raw_call_find(int number);
void raw_call_build_filter(struct raw_offer *offer);

/* Calls on paths. */

/* Fills the request's path and arguments. False if the kernel must judge them. */
bool path_fetch(struct raw_request *request);
/* Whether the request could be ours on any node. This never waits for a service. */
bool path_may_be_ours(const struct raw_request *request);

/* Makes the request's call with these arguments, and copies its output to the caller. */
long call_again(const struct raw_request *request, long arguments[6]);

long serve_open(struct raw_request *request);
long serve_lookup(struct raw_request *request);
long serve_readlink(struct raw_request *request);

/* Calls on the directories, devices and netlink sockets that a worker has opened for its caller. */

/* Takes `fd` over, and gives the caller a copy. Returns as caller_give does. */
long served_file_add(const struct caller *caller, int fd, bool closes_on_exec);
struct served_file *served_file_find(const struct caller *caller, int number);

long serve_close(struct raw_request *request);
long serve_status(struct raw_request *request);
long serve_getdents(struct raw_request *request);
long serve_socket(struct raw_request *request);
long serve_bind(struct raw_request *request);
long serve_getsockname(struct raw_request *request);
long serve_setsockopt(struct raw_request *request);
long serve_sendto(struct raw_request *request);
long serve_sendmsg(struct raw_request *request);
long serve_recvfrom(struct raw_request *request);
long serve_recvmsg(struct raw_request *request);
long serve_ioctl(struct raw_request *request);

/* Turns what libc has returned into a call's result. */
#define AS_KERNEL(call)                                                                            \
	({                                                                                         \
		const long libc_result = (call);                                                   \
		libc_result < 0 ? -errno : libc_result;                                            \
	})
