/* preload/verbs/hooks.h: wraps the calls that a provider executes without a command, on any
 * adapter, so that hooks may see or refuse them. A call that no hook wants costs one test.
 * Progress must never depend on a hook: some programs post and poll without libibverbs. */
#pragma once

#include "preload/attachment.h"
#include "preload/fd/descriptors.h"
#include "preload/verbs/verbs.h"
#include "proto/service/verbs.h"
#include "providers/program.h"

#include <infiniband/verbs.h>

enum hooked_function {
	HOOKED_POST_SEND,
	HOOKED_WR_COMPLETE,
	HOOKED_POST_RECV,
	HOOKED_POST_SRQ_RECV,
	HOOKED_POLL_CQ,
	HOOKED_START_POLL,
	HOOKED_NEXT_POLL,
	HOOKED_END_POLL,
	HOOKED_REQ_NOTIFY_CQ,
};

struct hooked_call {
	enum hooked_function function;
	enum verb verb; /* ibv_wr_complete is a post_send, and each step of a poll a poll_cq */
	const struct file *file;
	union {
		struct ibv_qp *qp;
		struct ibv_srq *srq;
		struct ibv_cq *cq;
		struct ibv_cq_ex *cq_ex;
	};

	/* A post has one of these three. A batch of ibv_wr_* lists the requests that have data. */
	const struct ibv_send_wr *send_wr;
	const struct ibv_recv_wr *recv_wr;
	const struct posted_request *batch;
	uint32_t batch_count;
	uint32_t handle; /* of the queue pair, SRQ or CQ */
	/* A hook that refuses a list may let so many of its first requests through. `after` finds
	 * here how many were posted before an error. */
	uint32_t accepted;
	bool is_queue_full; /* the hook refuses as a provider would, and not for a rule */

	uint32_t first_index; /* of a post to a private ring, once a hook has looked */

	/* These are for `after`. */
	bool is_refused; /* the error is a hook's, and not the provider's */
	int error;	 /* 0 or an errno, which is ENOENT when an extended poll finds nothing */
	int polled; /* how many completions the program gets; a hook may change `wc` and this */
	struct ibv_wc *wc; /* of ibv_poll_cq */
};

static inline struct hca *hooked_hca(const struct hooked_call *call)
{
	return view_hca(&attachment.view, call->file->device);
}

/* Each gives the call's object, or NULL. */
static inline struct qp *hooked_qp(const struct hooked_call *call)
{
	return verbs_posted_qp(call->file, call->handle);
}

static inline struct srq *hooked_srq(const struct hooked_call *call)
{
	return table_find(&attachment.view.arena, &hooked_hca(call)->srqs, call->handle);
}

static inline struct cq *hooked_cq(const struct hooked_call *call)
{
	return cq_find(&attachment.view, hooked_hca(call), call->handle);
}

/* Its functions run in the program's thread, which may be in a signal handler. Any may be NULL. */
struct hook {
	/* The VERB_BITs that it wants for as long as the process lives. It is asked when a context
	 * is found, and for each queue pair. Without it, the hook gets the calls that the service
	 * has asked to intercept. */
	uint64_t (*wants)(void);
	/* Returns 0, or the errno to refuse the call with. ibv_end_poll cannot be refused. */
	int (*before)(struct hooked_call *call);
	/* It also follows a refusal. */
	void (*after)(struct hooked_call *call);
};

/* Each is defined as NAME_hook. They run in this order. */
#define HOOKS(X)                                                                                   \
	X(quarantine)                                                                              \
	X(misuse)                                                                                  \
	X(stack)                                                                                   \
	X(wr_id) X(buffer) X(fault) X(chaos) X(queue) X(wait) X(doorbell) X(arming) X(timing)

#define DECLARE_HOOK(name) extern const struct hook name##_hook;
HOOKS(DECLARE_HOOK)

/* Follows each command that has succeeded, and wraps what it has made. Objects are found by their
 * user handles, because a program may reach libibverbs by dlvsym, past any interposed symbol. */
void hooks_install(const struct open_device *device, const void *command, size_t length);
