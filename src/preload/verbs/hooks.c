#include "preload/verbs/hooks.h"

#include "preload/verbs/give_way.h"
#include "preload/verbs/verbs.h"

#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#define LIST_HOOK(name) &name##_hook,

static const struct hook *const hooks[] = { HOOKS(LIST_HOOK) };
static _Atomic uint64_t wanted_by[ARRAY_SIZE(hooks)], always_wanted;

static inline uint64_t intercepted_calls(void)
{
	return atomic_load_explicit(&attachment.view.root->intercepted_calls, memory_order_relaxed);
}

static inline bool is_wanted(enum verb verb)
{
	return unlikely(
		(atomic_load_explicit(&always_wanted, memory_order_relaxed) | intercepted_calls()) &
		VERB_BIT(verb));
}

static ALWAYS_INLINE bool takes(size_t hook, const struct hooked_call *call)
{
	return call->file &&
	       (hooks[hook]->wants ? wanted_by[hook] : intercepted_calls()) & VERB_BIT(call->verb);
}

/* Returns whether the provider is to make the call. */
static ALWAYS_INLINE bool run_before(struct hooked_call *call, const struct ibv_context *context)
{
	const struct file *file = descriptor_peek(context->cmd_fd);
	const int saved_errno = errno;

	call->file = file && file->ops == &verbs_file_ops ? file : NULL;
	UNROLLED
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
		if (hooks[i]->before && !call->error && takes(i, call))
			call->error = hooks[i]->before(call);
	call->is_refused = call->error && !call->is_queue_full;
	errno = call->error ?: saved_errno;
	return !call->error;
}

/* Returns the call's error. */
static ALWAYS_INLINE int run_after(struct hooked_call *call)
{
	const int saved_errno = errno;

	UNROLLED
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
		if (hooks[i]->after && takes(i, call))
			hooks[i]->after(call);
	errno = saved_errno;
	return call->error;
}

/* The functions that the wrappers stand in front of. A process may load several providers, and a
 * provider has several kinds of CQ, but they are few. So each set is kept once and for good, and
 * objects name theirs in fields that libibverbs has no use for. */

#define KEPT_MAX 64
#define KEPT_IN_CONTEXT(context) ((context)->ops._compat_async_event)

static struct provider {
	struct ibv_context_ops ops;
	void (*wr_start)(struct ibv_qp_ex *qp);
} providers[KEPT_MAX];

/* An extended CQ's `comp_mask` is its index here. */
static struct cq_kind {
	int (*start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
	int (*next_poll)(struct ibv_cq_ex *cq);
	void (*end_poll)(struct ibv_cq_ex *cq);
} cq_kinds[KEPT_MAX];

static inline struct provider *provider_of(const struct ibv_context *context)
{
	return (struct provider *)(uintptr_t)__atomic_load_n(&KEPT_IN_CONTEXT(context),
							     __ATOMIC_ACQUIRE);
}

/* Posts of lists. These are macros because sends and receives differ in type alone. */

/* As in a provider, the requests before the refused one are posted. They go one by one, since the
 * list is the program's and cannot be cut. */
#define POST_ACCEPTED(post, object, call, list, bad)                                               \
	do {                                                                                       \
		__typeof__(list) at = (list);                                                      \
                                                                                                   \
		for (uint32_t left = (call).accepted; at && left; left--, at = at->next) {         \
			__typeof__(*at) single = *at;                                              \
                                                                                                   \
			single.next = NULL;                                                        \
			if (keep_error(&(call), (post)(object, &single, bad)))                     \
				break;                                                             \
		}                                                                                  \
		if (bad)                                                                           \
			*(bad) = at;                                                               \
	} while (0)

#define POST_LIST(post, post_accepted, object, call, list, bad)                                    \
	do {                                                                                       \
		if (run_before(&(call), (object)->context))                                        \
			(call).error = (post)(object, list, bad);                                  \
		else                                                                               \
			post_accepted(&(call), list, bad);                                         \
		(call).accepted = 0;                                                               \
		for (__typeof__(list) at = (call).error && (bad) && *(bad) ? (list) : NULL;        \
		     at && at != *(bad); at = at->next)                                            \
			(call).accepted++;                                                         \
	} while (0)

static bool keep_error(struct hooked_call *call, int error)
{
	call->error = error ?: call->error;
	return error;
}

/* The copy of a request stays out of the frame that every post has. */
static RARE void post_accepted_sends(struct hooked_call *call, struct ibv_send_wr *wr,
				     struct ibv_send_wr **bad)
{
	POST_ACCEPTED(provider_of(call->qp->context)->ops.post_send, call->qp, *call, wr, bad);
}

static RARE void post_accepted_receives(struct hooked_call *call, struct ibv_recv_wr *wr,
					struct ibv_recv_wr **bad)
{
	if (call->verb == VERB_post_recv)
		POST_ACCEPTED(provider_of(call->qp->context)->ops.post_recv, call->qp, *call, wr,
			      bad);
	else
		POST_ACCEPTED(provider_of(call->srq->context)->ops.post_srq_recv, call->srq, *call,
			      wr, bad);
}

static NOINLINE int hook_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
				   struct ibv_send_wr **bad)
{
	struct hooked_call call = { HOOKED_POST_SEND, VERB_post_send, .handle = qp->handle,
				    .qp = qp, .send_wr = wr };

	POST_LIST(provider_of(qp->context)->ops.post_send, post_accepted_sends, qp, call, wr, bad);
	return run_after(&call);
}

static NOINLINE int hook_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
				   struct ibv_recv_wr **bad)
{
	struct hooked_call call = { HOOKED_POST_RECV, VERB_post_recv, .handle = qp->handle,
				    .qp = qp, .recv_wr = wr };

	POST_LIST(provider_of(qp->context)->ops.post_recv, post_accepted_receives, qp, call, wr,
		  bad);
	return run_after(&call);
}

static NOINLINE int hook_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
				       struct ibv_recv_wr **bad)
{
	struct hooked_call call = { HOOKED_POST_SRQ_RECV, VERB_post_srq_recv, .handle = srq->handle,
				    .srq = srq, .recv_wr = wr };

	POST_LIST(provider_of(srq->context)->ops.post_srq_recv, post_accepted_receives, srq, call,
		  wr, bad);
	return run_after(&call);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	give_way_note_work();
	return is_wanted(VERB_post_send) ? hook_post_send(qp, wr, bad)
					 : provider_of(qp->context)->ops.post_send(qp, wr, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return is_wanted(VERB_post_recv) ? hook_post_recv(qp, wr, bad)
					 : provider_of(qp->context)->ops.post_recv(qp, wr, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return is_wanted(VERB_post_srq_recv)
		       ? hook_post_srq_recv(srq, wr, bad)
		       : provider_of(srq->context)->ops.post_srq_recv(srq, wr, bad);
}

/* Polls and arming. */

static struct hooked_call call_on_cq(enum hooked_function function, enum verb verb, void *cq)
{
	return (struct hooked_call){ function, verb, .handle = ((struct ibv_cq *)cq)->handle,
				     .cq = cq };
}

static NOINLINE int hook_poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	struct hooked_call call = call_on_cq(HOOKED_POLL_CQ, VERB_poll_cq, cq);

	call.wc = wc;
	if (run_before(&call, cq->context)) {
		const int result = provider_of(cq->context)->ops.poll_cq(cq, room, wc);

		call.polled = MAX(result, 0);
		call.error = MAX(-result, 0);
	}
	return -run_after(&call) ?: call.polled;
}

static NOINLINE int hook_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	struct hooked_call call = call_on_cq(HOOKED_REQ_NOTIFY_CQ, VERB_req_notify_cq, cq);

	if (run_before(&call, cq->context))
		call.error = provider_of(cq->context)->ops.req_notify_cq(cq, solicited_only);
	return run_after(&call);
}

static NOINLINE int hook_poll_step(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr,
				   enum hooked_function step)
{
	const struct cq_kind *kind = &cq_kinds[cq->comp_mask];
	struct hooked_call call = call_on_cq(step, VERB_poll_cq, cq);
	const bool is_let = run_before(&call, cq->context);

	if (step == HOOKED_END_POLL) {
		kind->end_poll(cq);
	} else if (is_let) {
		call.error = step == HOOKED_START_POLL ? kind->start_poll(cq, attr)
						       : kind->next_poll(cq);
		call.polled = !call.error;
	}
	return run_after(&call);
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	const int polled = is_wanted(VERB_poll_cq)
				   ? hook_poll_cq(cq, room, wc)
				   : provider_of(cq->context)->ops.poll_cq(cq, room, wc);

	give_way_note_poll(polled);
	return polled;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	give_way_note_arming();
	return is_wanted(VERB_req_notify_cq)
		       ? hook_req_notify_cq(cq, solicited_only)
		       : provider_of(cq->context)->ops.req_notify_cq(cq, solicited_only);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	const int error = is_wanted(VERB_poll_cq) ? hook_poll_step(cq, attr, HOOKED_START_POLL)
						  : cq_kinds[cq->comp_mask].start_poll(cq, attr);

	give_way_note_poll(error != ENOENT);
	return error;
}

static int next_poll(struct ibv_cq_ex *cq)
{
	return is_wanted(VERB_poll_cq) ? hook_poll_step(cq, NULL, HOOKED_NEXT_POLL)
				       : cq_kinds[cq->comp_mask].next_poll(cq);
}

static void end_poll(struct ibv_cq_ex *cq)
{
	if (is_wanted(VERB_poll_cq))
		hook_poll_step(cq, NULL, HOOKED_END_POLL);
	else
		cq_kinds[cq->comp_mask].end_poll(cq);
}

/* Batches of ibv_wr_*. A provider may change ibv_wr_complete with the queue pair's state, so the
 * other functions are wrapped for one batch at a time, while the provider holds the send queue's
 * lock. Meanwhile the queue pair's `comp_mask` is the batch's address. */

#define BATCH_FUNCTIONS(X)                                                                         \
	X(wr_set_sge)                                                                              \
	X(wr_set_sge_list)                                                                         \
	X(wr_set_inline_data) X(wr_set_inline_data_list) X(wr_complete) X(wr_abort)
#define KEPT_FUNCTION(name) __typeof__(((struct ibv_qp_ex *)NULL)->name)(name);
#define WRAP_FUNCTION(name) batch->name = qp->name, qp->name = batch->name ? (name) : NULL;
#define UNWRAP_FUNCTION(name) qp->name = batch->name;

struct batch {
	BATCH_FUNCTIONS(KEPT_FUNCTION)
	uint64_t comp_mask;
	struct posted_request *requests, few[4];
	uint32_t count, room;
	bool is_nested; /* one of those functions is calling another */
};

static struct batch *batch_of(const struct ibv_qp_ex *qp)
{
	return (struct batch *)qp->comp_mask;
}

/* Without memory the request is still posted, but hooks do not see it. */
static struct batch *batch_add(const struct ibv_qp_ex *qp, uint64_t bytes)
{
	struct batch *batch = batch_of(qp);

	if (batch->count == batch->room) {
		const uint32_t room = 4 * batch->room;
		const bool has_few = batch->requests == batch->few;
		void *grown = reallocarray(has_few ? NULL : batch->requests, room,
					   sizeof(*batch->requests));

		if (!grown)
			return batch;
		if (has_few)
			memcpy(grown, batch->few, sizeof(batch->few));
		batch->requests = grown;
		batch->room = room;
	}
	if (!batch->is_nested)
		batch->requests[batch->count++] = (struct posted_request){ qp->wr_id, bytes };
	return batch;
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
	batch_add(qp, length)->wr_set_sge(qp, lkey, address, length);
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
	batch_add(qp, sge_list_bytes(list, count))->wr_set_sge_list(qp, count, list);
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *data, size_t length)
{
	batch_add(qp, length)->wr_set_inline_data(qp, data, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count,
				    const struct ibv_data_buf *list)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < count; i++)
		bytes += list[i].length;

	struct batch *batch = batch_add(qp, bytes);

	batch->is_nested = true;
	batch->wr_set_inline_data_list(qp, count, list);
	batch->is_nested = false;
}

static struct batch *batch_unwrap(struct ibv_qp_ex *qp)
{
	struct batch *batch = batch_of(qp);

	BATCH_FUNCTIONS(UNWRAP_FUNCTION)
	qp->comp_mask = batch->comp_mask;
	return batch;
}

static void batch_free(struct batch *batch)
{
	if (batch->requests != batch->few)
		free(batch->requests);
	free(batch);
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	batch_free(batch_unwrap(qp));
	qp->wr_abort(qp);
}

/* A batch that fails posts nothing. */
static int wr_complete(struct ibv_qp_ex *qp)
{
	struct batch *batch = batch_unwrap(qp);
	struct hooked_call call = { HOOKED_WR_COMPLETE,		  VERB_post_send,
				    .handle = qp->qp_base.handle, .qp = &qp->qp_base,
				    .batch = batch->requests,	  .batch_count = batch->count };

	if (run_before(&call, qp->qp_base.context))
		call.error = qp->wr_complete(qp);
	else
		qp->wr_abort(qp);
	call.accepted = 0;
	run_after(&call);
	batch_free(batch);
	return call.error;
}

static NOINLINE void hook_wr_start(struct ibv_qp_ex *qp)
{
	provider_of(qp->qp_base.context)->wr_start(qp);

	/* Unlike calloc, malloc has a cache for each thread. */
	struct batch *batch = qp->wr_abort == wr_abort ? NULL : malloc(sizeof(*batch));

	if (!batch)
		return;
	batch->requests = batch->few;
	batch->room = ARRAY_SIZE(batch->few);
	batch->count = 0;
	batch->is_nested = false;
	BATCH_FUNCTIONS(WRAP_FUNCTION)
	batch->comp_mask = qp->comp_mask;
	qp->comp_mask = (uintptr_t)batch;
}

static void wr_start(struct ibv_qp_ex *qp)
{
	give_way_note_work();
	if (is_wanted(VERB_post_send))
		hook_wr_start(qp);
	else
		provider_of(qp->qp_base.context)->wr_start(qp);
}

/* Putting the wrappers in place. Other threads may be using the objects meanwhile. */

static struct bare_lock installing;

static void free_lock(void)
{
	installing.state = BARE_LOCK_FREE;
}

WATCHES_FORKS(FORK_HOOKS) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, free_lock);
}

#define PUT(place, function) __atomic_store_n(&(place), function, __ATOMIC_RELEASE)

static bool is_wrapped(const struct ibv_context *context)
{
	return (uintptr_t)provider_of(context) - (uintptr_t)providers < sizeof(providers);
}

static void wrap_context(struct ibv_context *context)
{
	struct ibv_context_ops *ops = &context->ops;
	struct provider *kept = providers;

	if (is_wrapped(context) || !ops->poll_cq)
		return;
	while (kept->ops.poll_cq && memcmp(&kept->ops, ops, sizeof(*ops)) != 0)
		if (++kept == providers + KEPT_MAX)
			return;
	if (!kept->ops.poll_cq)
		kept->ops = *ops;
	PUT(KEPT_IN_CONTEXT(context), (__typeof__(KEPT_IN_CONTEXT(context)))(uintptr_t)kept);
	PUT(ops->post_send, post_send);
	PUT(ops->post_recv, post_recv);
	PUT(ops->post_srq_recv, post_srq_recv);
	PUT(ops->poll_cq, poll_cq);
	PUT(ops->req_notify_cq, req_notify_cq);
}

static void wrap_cq(struct ibv_cq_ex *cq)
{
	const struct cq_kind own = { cq->start_poll, cq->next_poll, cq->end_poll };
	uint32_t kind = 1;

	if (cq->comp_mask)
		return;
	while (cq_kinds[kind].start_poll && memcmp(&cq_kinds[kind], &own, sizeof(own)) != 0)
		if (++kind == KEPT_MAX)
			return;
	if (!cq_kinds[kind].start_poll)
		cq_kinds[kind] = own;
	cq->comp_mask = kind;
	PUT(cq->start_poll, start_poll);
	PUT(cq->next_poll, next_poll);
	PUT(cq->end_poll, end_poll);
}

static void wrap_qp(struct ibv_qp_ex *qp)
{
	struct provider *provider = provider_of(qp->qp_base.context);

	if (!provider->wr_start)
		provider->wr_start = qp->wr_start;
	if (provider->wr_start == qp->wr_start)
		PUT(qp->wr_start, wr_start);
}

/* A plain object has zeros, or its provider's own fields, where an extended one has functions. */
static bool are_functions(uintptr_t first, uintptr_t second)
{
	Dl_info one, other;

	return first && dladdr((void *)first, &one) && dladdr((void *)second, &other) &&
	       one.dli_fbase == other.dli_fbase;
}

/* A provider sets a CQ's functions after that CQ's own command, so they are wrapped once something
 * uses it. */
static struct ibv_cq_ex *extended_cq(const struct open_device *device, uint32_t handle)
{
	struct ibv_cq_ex *cq = program_cq(device, handle);

	return cq && !cq->comp_mask &&
			       are_functions((uintptr_t)cq->start_poll, (uintptr_t)cq->end_poll)
		       ? cq
		       : NULL;
}

static void ask_hooks(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		const uint64_t calls = hooks[i]->wants ? hooks[i]->wants() : 0;

		atomic_fetch_or(&wanted_by[i], calls);
		atomic_fetch_or(&always_wanted, calls);
	}
}

void hooks_install(const struct open_device *device, const void *command, size_t length)
{
	/* The commands that make a CQ or an SRQ begin with the user handle too. */
	struct ib_uverbs_ex_create_qp request;
	const uint32_t number = command_read(command, length, &request, sizeof(request));
	const bool is_qp = number == IB_USER_VERBS_CMD_CREATE_QP;

	if (!is_qp && number != IB_USER_VERBS_CMD_CREATE_CQ &&
	    number != IB_USER_VERBS_CMD_CREATE_SRQ && number != IB_USER_VERBS_CMD_CREATE_XSRQ)
		return;

	struct ibv_context **object =
		program_object(device, request.user_handle,
			       is_qp ? sizeof(struct ibv_qp_ex) : sizeof(struct ibv_srq));

	if (!object)
		return;

	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)object;
	struct ibv_cq_ex *cqs[] = { is_qp ? extended_cq(device, request.send_cq_handle) : NULL,
				    is_qp ? extended_cq(device, request.recv_cq_handle) : NULL };
	const bool has_batches =
		is_qp && are_functions((uintptr_t)qp->wr_start, (uintptr_t)qp->wr_abort);

	if (is_qp)
		couriers_prepare();
	if (is_qp || !is_wrapped(*object))
		ask_hooks();

	const uint64_t mask = bare_lock_enter(&installing);

	wrap_context(*object);
	for (size_t i = 0; i < ARRAY_SIZE(cqs); i++)
		if (cqs[i])
			wrap_cq(cqs[i]);
	if (has_batches && is_wrapped(*object))
		wrap_qp(qp);
	bare_lock_leave(&installing, mask);
}
