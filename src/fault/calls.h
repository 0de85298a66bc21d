/* fault/calls.h: the verbs and rdma_cm calls that a `fail` rule can name, and their fate. */
#pragma once

#include "fault/values.h"
#include "net/fabric.h"

/* Each with the errno that it most plausibly fails with. */
/* clang-format off */
#define VERBS_CALLS(X) \
	X(open_device, ENOMEM) \
	X(query_device, EIO) \
	X(query_port, EIO) \
	X(query_gid, EIO) \
	X(query_gid_table, EIO) \
	X(alloc_pd, ENOMEM) \
	X(dealloc_pd, EBUSY) \
	X(reg_mr, ENOMEM) \
	X(reg_dmabuf_mr, ENOMEM) \
	X(rereg_mr, ENOMEM) \
	X(advise_mr, ENOMEM) \
	X(dereg_mr, EBUSY) \
	X(alloc_mw, ENOMEM) \
	X(dealloc_mw, EBUSY) \
	X(create_ah, ENOMEM) \
	X(destroy_ah, EBUSY) \
	X(create_comp_channel, EMFILE) \
	X(create_cq, ENOMEM) \
	X(resize_cq, ENOMEM) \
	X(req_notify_cq, EIO) \
	X(destroy_cq, EBUSY) \
	X(create_qp, ENOMEM) \
	X(modify_qp, EINVAL) \
	X(query_qp, EIO) \
	X(post_send, ENOMEM) \
	X(destroy_qp, EBUSY) \
	X(attach_mcast, ENOMEM) \
	X(detach_mcast, EINVAL) \
	X(create_srq, ENOMEM) \
	X(modify_srq, EINVAL) \
	X(query_srq, EIO) \
	X(destroy_srq, EBUSY)
#define CM_CALLS(X) \
	X(create_id, ENOMEM) \
	X(bind_addr, EADDRINUSE) \
	X(resolve_addr, ENODEV) \
	X(resolve_route, ENOMEM) \
	X(query_route, EINVAL) \
	X(listen, EADDRINUSE) \
	X(connect, ENOMEM) \
	X(accept, ENOMEM) \
	X(reject, EINVAL) \
	X(disconnect, EINVAL) \
	X(init_qp_attr, EINVAL) \
	X(get_cm_event, EIO) \
	X(set_option, EINVAL) \
	X(notify, EINVAL) \
	X(join_multicast, ENOMEM) \
	X(leave_multicast, EINVAL) \
	X(migrate_id, EINVAL) \
	X(write_cm_event, ENOMEM) \
	X(destroy_id, EINVAL)
/* clang-format on */

#define VERB_ID(name, code) VERB_##name,
enum verb {
	VERB_NONE,
	VERBS_CALLS(VERB_ID) CM_CALLS(VERB_ID) VERB_COUNT
};

struct verb_info {
	const char *name, *usual_errno;
};

extern const struct verb_info verb_table[VERB_COUNT];

/* Into an enum verb, and into an int. */
value_parser value_parse_verb, value_parse_errno;

struct verb_call {
	enum verb verb;
	const struct device *device; /* NULL for rdma_cm */
	const struct node *node;
	uint32_t process;
	int32_t pid;
	uint32_t qpn; /* 0 unless the call acts on a queue pair */
};

struct faults;
struct rule;

int rule_check_call(const struct rule *rule, struct error *err);
/* Counts the call, and returns 0 or the -errno that it must fail with. */
int faults_intercept_call(struct faults *faults, const struct verb_call *call);
/* Tells programs whether to ask about the calls that they execute themselves. */
void faults_announce_calls(const struct faults *faults);
