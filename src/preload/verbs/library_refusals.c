/* Explains, under --check, the calls that librdmacm and libibverbs refuse or crash in by
 * themselves, of which the service never hears. */
#include "preload/imports.h"
#include "preload/verbs/quarantine.h"
#include "preload/verbs/verbs.h"

#include <rdma/rdma_cma.h>

#define WRAPPED(X)                                                                                 \
	X(rdma_create_qp)                                                                          \
	X(rdma_destroy_qp)                                                                         \
	X(rdma_destroy_id)                                                                         \
	X(rdma_disconnect)                                                                         \
	X(ibv_create_qp)                                                                           \
	X(rdma_connect)                                                                            \
	X(rdma_accept)                                                                             \
	X(ibv_alloc_pd) X(ibv_create_cq) X(ibv_create_comp_channel) X(ibv_destroy_comp_channel)

static struct {
#define X(name) __typeof__ (&(name))(name);
	WRAPPED(X)
	X(ibv_query_device)
#undef X
} real;

#define REPORT(finding, ...)                                                                       \
	do {                                                                                       \
		const int saved_errno = errno;                                                     \
                                                                                                   \
		if (!attach())                                                                     \
			explain_finding(&attachment.view, finding, own_subject(NULL, 0),           \
					__VA_ARGS__);                                              \
		errno = saved_errno;                                                               \
	} while (0)

#define GETS_DEVICE                                                                                \
	"an identifier gets its device with RDMA_CM_EVENT_ADDR_RESOLVED or a connection request, " \
	"and not from a wildcard address"

static int wrap_rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd,
			       struct ibv_qp_init_attr *attr)
{
	if (quarantine_refuses_id("rdma_create_qp", id))
		return -1;

	const char *reason =
		id->qp	     ? "the identifier has a queue pair already; call rdma_destroy_qp first"
		: !id->verbs ? "id->verbs is NULL; " GETS_DEVICE
		: pd && pd->context != id->verbs ? "the protection domain is of another context, "
						   "even if of the same device; "
						   "allocate it, and the CQs, on id->verbs"
						 : NULL;
	const int result = real.rdma_create_qp(id, pd, attr);

	if (result && reason)
		REPORT(FINDING_FAILED_CALL, "rdma_create_qp failed with EINVAL: %s", reason);
	return result;
}

static void explain_depth(const char *call, const char *name, int depth, const char *limit,
			  int most)
{
	if (depth > most && depth != RDMA_MAX_INIT_DEPTH)
		REPORT(FINDING_FAILED_CALL,
		       "%s failed with EINVAL: %s is %d, but the device allows %d; keep within the "
		       "%s that ibv_query_device gives",
		       call, name, depth, most, limit);
}

/* Makes the call of rdma_connect or rdma_accept, after which another thread may destroy `id`. */
static int make_offer(const char *name, __typeof__(&rdma_connect) call, struct rdma_cm_id *id,
		      struct rdma_conn_param *parameters)
{
	if (quarantine_refuses_id(name, id))
		return -1;

	struct ibv_context *context = id->verbs;
	const bool lacks_qp =
		id->qp_type == IBV_QPT_RC && !id->qp && parameters && !parameters->qp_num;
	const int result = call(id, parameters);
	struct ibv_device_attr device;

	if (!result && lacks_qp)
		REPORT(FINDING_CM_NO_QP,
		       "%s names no queue pair, so nothing that the peer sends will arrive; call "
		       "rdma_create_qp on this identifier first, or set qp_num",
		       name);
	if (!result || errno != EINVAL || !context || !parameters)
		return result;
	if (!real.ibv_query_device(context, &device)) {
		explain_depth(name, "initiator_depth", parameters->initiator_depth,
			      "max_qp_init_rd_atom", device.max_qp_init_rd_atom);
		explain_depth(name, "responder_resources", parameters->responder_resources,
			      "max_qp_rd_atom", device.max_qp_rd_atom);
	}
	errno = EINVAL;
	return result;
}

static int wrap_rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *parameters)
{
	return make_offer("rdma_connect", real.rdma_connect, id, parameters);
}

static int wrap_rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *parameters)
{
	return make_offer("rdma_accept", real.rdma_accept, id, parameters);
}

static int wrap_rdma_disconnect(struct rdma_cm_id *id)
{
	return quarantine_refuses_id("rdma_disconnect", id) ? -1 : real.rdma_disconnect(id);
}

static void wrap_rdma_destroy_qp(struct rdma_cm_id *id)
{
	if (quarantine_refuses_id("rdma_destroy_qp", id))
		return;
	if (!id->qp)
		REPORT(FINDING_FAILED_CALL, "rdma_destroy_qp is given an identifier that has no "
					    "queue pair, and will crash; test id->qp first");
	real.rdma_destroy_qp(id);
}

static int wrap_rdma_destroy_id(struct rdma_cm_id *id)
{
	if (quarantine_refuses_id("rdma_destroy_id", id))
		return -1;
	quarantine_expect_id(id);

	const int result = real.rdma_destroy_id(id);

	quarantine_expect_id(NULL);
	if (result && errno == EBADF)
		REPORT(FINDING_USE_AFTER_DESTROY,
		       "rdma_destroy_id failed with EBADF: its event channel has been destroyed; "
		       "destroy a channel after its identifiers");
	return result;
}

/* A provider that sizes its own rings refuses some queue pairs without a command. */
static _Thread_local bool has_asked_for_qp;
static _Atomic bool has_made_qp;
static _Atomic uint32_t refused_inline;

void library_refusals_note_qp(int status)
{
	has_asked_for_qp = true;
	if (!status)
		has_made_qp = true;
}

/* Programs find out how much inline data fits by trying, so that counts only if they give up. */
static __attribute__((destructor)) void explain_refused_inline(void)
{
	if (refused_inline && !has_made_qp && attachment.pid == getpid())
		REPORT(FINDING_FAILED_CALL,
		       "ibv_create_qp failed with EINVAL, and never succeeded: max_inline_data is "
		       "%u, which the provider cannot fit in a request or in a queue so deep; ask "
		       "for less",
		       refused_inline);
}

static void explain_refused_sizes(const struct ibv_qp_cap *cap)
{
	if (cap->max_inline_data)
		refused_inline = cap->max_inline_data;
	else
		REPORT(FINDING_FAILED_CALL,
		       "ibv_create_qp failed with EINVAL: the provider has no ring for %u sends of "
		       "%u entries and %u receives of %u; a ring holds fewer requests than "
		       "max_qp_wr when they are wide, so ask for fewer",
		       cap->max_send_wr, cap->max_send_sge, cap->max_recv_wr, cap->max_recv_sge);
}

static struct ibv_qp *wrap_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	const enum ibv_qp_type type = attr->qp_type;

	if (type < IBV_QPT_RC)
		REPORT(FINDING_FAILED_CALL,
		       "ibv_create_qp is given the qp_type %d, and will fail; set it to "
		       "IBV_QPT_RC, IBV_QPT_UC or IBV_QPT_UD",
		       type);
	else if (type <= IBV_QPT_UD && !(attr->send_cq && attr->recv_cq))
		REPORT(FINDING_FAILED_CALL,
		       "ibv_create_qp is given NULL as a CQ, and will crash or fail; set both "
		       "send_cq and recv_cq, which may be the same");
	has_asked_for_qp = false;

	const struct ibv_qp_cap asked = attr->cap;
	struct ibv_qp *qp = real.ibv_create_qp(pd, attr);

	if (!qp && errno == EINVAL && !has_asked_for_qp && type >= IBV_QPT_RC && type <= IBV_QPT_UD)
		explain_refused_sizes(&asked);
	return qp;
}

static struct ibv_context *needed(const char *call, struct ibv_context *context)
{
	if (!context)
		REPORT(FINDING_FAILED_CALL, "%s is given NULL as its context, and will crash; %s",
		       call, GETS_DEVICE);
	return context;
}

static struct ibv_pd *wrap_ibv_alloc_pd(struct ibv_context *context)
{
	return real.ibv_alloc_pd(needed("ibv_alloc_pd", context));
}

static struct ibv_cq *wrap_ibv_create_cq(struct ibv_context *context, int entries, void *cq_context,
					 struct ibv_comp_channel *channel, int vector)
{
	return real.ibv_create_cq(needed("ibv_create_cq", context), entries, cq_context, channel,
				  vector);
}

static struct ibv_comp_channel *wrap_ibv_create_comp_channel(struct ibv_context *context)
{
	return real.ibv_create_comp_channel(needed("ibv_create_comp_channel", context));
}

static int wrap_ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	const int error = real.ibv_destroy_comp_channel(channel);

	if (error == EBUSY)
		REPORT(FINDING_OBJECT_IN_USE,
		       "ibv_destroy_comp_channel failed with EBUSY: the channel is still used by "
		       "%d cq; destroy those first",
		       channel->refcnt);
	return error;
}

static void wrap(const char *name, struct import import)
{
#define X(function)                                                                                \
	if (strcmp(name, #function) == 0 && real.function)                                         \
		import_wrap(&import, (void *)real.function, (void *)wrap_##function);
	WRAPPED(X)
#undef X
}

void library_refusals_watch(void)
{
	static _Atomic bool is_watching;

	if (!settings_get()->check || atomic_exchange(&is_watching, true))
		return;
		/* Libraries that only a plug-in has loaded are not found, and are left alone. */
#define X(name) real.name = (__typeof__(real.name))dlsym(RTLD_NEXT, #name);
	WRAPPED(X)
	X(ibv_query_device)
#undef X
	dlerror(); /* A program must not take our failed look-up for its own. */
	if (!real.ibv_query_device)
		return;
	imports_visit("", wrap);
	quarantine_start_ids();
}
