/* core/qp.h: makes and ends queue pairs, and holds them still for a change. */
#pragma once

#include "core/chaos/queue_pair.h"
#include "core/cq.h"
#include "core/intercept.h"
#include "core/srq.h"
#include "datapath/qp.h"

#define QPN_GENERATIONS (UINT32_C(1) << (24 - QPN_INDEX_BITS))

/* What a layer above keeps for a queue pair until it is reset. */
struct qp_extension {
	void (*destroy)(struct qp_extension *extension);
	void (*attend)(struct qp_extension *extension); /* at each service request; or NULL */
	void (*send_held_ack)(struct qp_extension *extension); /* see datapath/wire.h */
};

struct qp_record {
	struct resource resource;
	struct qp *qp;
	struct cq_record *send_cq, *recv_cq; /* NULL in an XRC target */
	struct srq_record *srq;
	struct list memberships;
	struct list counted_flows; /* of the fault rules, which empty it when it has gone */
	struct list domain_link;   /* of an XRC target */
	uint32_t ordinal;	   /* among those that its context has made, from 1 */
	uint8_t responder_depth;   /* what its extent was taken for; 0 if it has none */
	bool polled;		   /* for receives that are posted in the error state */
	uint32_t key_violations;   /* times that a DC target was sent a wrong access key */
	bool blocks_own_multicast;
	bool is_captured_early; /* the request with `captured_psn`, before its step had ended */
	uint32_t captured_psn;
	uint64_t backoff_ns;
	struct intercept *intercept;	 /* may be NULL */
	uint64_t held_until_ns;		 /* of the request that interception has just held */
	struct traffic_counters counted; /* by its port so far, of both sides together */
	uint32_t tallied[HW_TALLIES];
	struct trail *trail; /* of its path; may be NULL */
	struct qp_chaos chaos;
	struct qp_summary summary;
	uint64_t activity_seen;		/* by the last snapshot of traffic */
	struct qp_extension *extension; /* may be NULL */
	struct qp_extension *endpoint;	/* a usNIC's, which outlasts a reset; or NULL */
};

struct qp_request {
	enum ibv_qp_type type;
	struct cq_record *send_cq, *recv_cq;
	struct srq_record *srq; /* may be NULL */
	struct ibv_qp_cap cap;
	struct ring_place send_place, recv_place; /* of private rings */
	uint64_t receive_tag;			  /* see qp_receiver */
	uint64_t access_key;			  /* of a DC target */
	bool signal_all, blocks_own_multicast;
	bool moves_no_bytes; /* see struct qp; its peer must have that too, and a timed fabric */
	uint64_t user_handle;
};

/* Both CQs must be given, even to a type that has only one side. A QPT_DCT needs an SRQ. */
int qp_create(struct resource *pd, const struct qp_request *request, struct qp_record **created);
int qp_create_target(struct ucontext *context, uint32_t xrc_domain, struct qp_record **created);
/* Returns NULL if the adapter has none of that number. */
struct qp_record *qp_record_find(const struct device *device, uint32_t qpn);
/* Of a queue pair that lives. `view` is the service's. */
struct qp_record *qp_record_of(struct view *view, const struct qp *qp);
struct ibv_qp_cap qp_capabilities(const struct qp *qp);
int qp_release(struct qp_record *record);

/* Serves a doorbell that the service has not got to yet, so that a command does not overtake it. */
void qp_catch_up(struct qp_record *record);

/* The same, and ends what --chaos has put off but for requests that have not started. False if that
 * must be tried again. */
bool qp_complete_late_work(struct qp_record *record);

/* Takes both locks. If that fails, posters stay away, so that a later try wins. */
bool qp_quiesce(struct qp_record *record);
void qp_resume(struct qp_record *record);
/* Returns a quiesced queue pair to how it was made, but for its rings. */
void qp_reset(struct qp_record *record);
/* Some providers drop a queue pair's completions after its reset or destruction. Returns false,
 * with nothing done, while a CQ is busy. */
bool qp_forget_completions(struct qp_record *record);

/* Gives it responder resources for `depth` reads and atomics, in place of those it has. */
bool qp_set_responder_depth(struct qp_record *record, uint8_t depth);
void qp_record_set_polled(struct qp_record *record, bool polled);
