/* datapath/responder.h: the responder's rules, which hold on both paths: whether a packet is
 * admitted (9.6.1), and where its data is placed. They complete nothing and fail nothing: they only
 * say why a request cannot be placed. The caller holds the receiver's lock. */
#pragma once

#include "datapath/memory.h"
#include "datapath/qp.h"
#include "datapath/request.h"
#include "proto/ib/headers.h"

enum admission {
	ADMISSION_GRANTED,
	ADMISSION_REFUSED,
	ADMISSION_WRONG_PARTITION,
};

/* These checks of state, port and P_Key hold for every type of service. */
static inline enum admission admission_at_port(struct view *view, const struct qp *qp, uint8_t port,
					       uint16_t pkey)
{
	if (!state_receives(qp_state(qp)) || port != qp->attr.port_num)
		return ADMISSION_REFUSED;
	return likely(pkeys_match(pkey, qp_pkey(view, qp))) ? ADMISSION_GRANTED
							    : ADMISSION_WRONG_PARTITION;
}

/* Makes those checks, and that the opcode and the sender fit the queue pair. It changes nothing. */
enum admission admission_of(struct view *view, const struct qp *qp, uint8_t port, uint8_t opcode,
			    uint16_t pkey, const struct network_header *network);

/* Whether every packet between two connected queue pairs would arrive and be admitted, and have the
 * size that the other expects. Only then can the direct path stand in for them. */
RARE bool connection_is_direct(struct view *view, struct qp *qp, struct qp *peer);
/* The same, for a connection that is not direct since it must send packets. */
bool connection_is_carried(struct view *view, struct qp *qp, struct qp *peer);

enum placement {
	PLACEMENT_DONE,
	PLACEMENT_BUSY,	      /* nothing was decided: offer the request again */
	PLACEMENT_GONE,	      /* a process has died */
	PLACEMENT_DATA_FAULT, /* the request's own `data` is not mapped */
	PLACEMENT_NO_RECEIVE,
	PLACEMENT_MALFORMED, /* the packets do not have the sizes or the order that they must */
	PLACEMENT_DISABLED,  /* by the queue pair's access flags */
	PLACEMENT_INVALID,
	PLACEMENT_BAD_KEY,
	/* The rest are the fault of the claimed receive. */
	PLACEMENT_RECEIVE_MALFORMED,
	PLACEMENT_RECEIVE_TOO_SHORT,
	PLACEMENT_RECEIVE_BAD_KEY,
	PLACEMENT_BAD_INVALIDATION,
	PLACEMENTS
};

/* Part of a message, or all of it. */
struct inbound {
	const struct remote_operation *remote;
	uint32_t total; /* the length of a write or read */
	uint32_t offset, length;
	bool last;
	bool malformed;
	bool repeated;		 /* a read that was served before: a bad key fails nothing here */
	const struct span *data; /* the payload, or where a read's or an atomic's result goes */
	struct placer *placer;	 /* may be NULL */
	bool overtakes_read;	 /* so it waits rather than fail ahead of that read */
};

/* The locks that keep a write and an atomic apart. A set has one bit for each stripe. */
typedef uint64_t stripe_set;

/* Those that a write to `target` needs. Its key is held. */
stripe_set stripes_of(const struct view *view, const struct span *target);
/* Takes all of them, or none. */
NOINLINE bool stripes_take(struct executor *executor, stripe_set wanted);
NOINLINE void stripes_release(struct executor *executor, stripe_set taken);

/* False for an operation that only other kinds of adapter have. */
bool responder_knows(struct view *view, const struct qp *qp, enum operation operation);

/* Executes part of a request to a connected queue pair. The keys that it takes stay held. */
enum placement placement_execute(struct executor *executor, struct qp *qp,
				 const struct inbound *inbound);

/* Its last step for an RDMA write, whose target has passed the checks and is the scratch's. */
enum placement placement_write(struct executor *executor, const struct inbound *inbound,
			       struct mapped_ends ends);

/* The completion of the receive that a message's last part has filled. */
struct ibv_wc placement_completion(struct view *view, const struct qp *qp,
				   const struct inbound *inbound);

/* The receive queue that serves the request. NULL if the request may not have the one that it
 * names. */
struct srq *responder_choose_queue(struct view *view, const struct qp *qp,
				   const struct remote_operation *remote);

/* The first request that reaches a queue pair in RTR is reported. False if that is left to the
 * service. */
static inline bool responder_establish(struct view *view, struct qp *qp)
{
	return likely(qp_state(qp) != IBV_QPS_RTR) || qp->receiver.established ||
	       qp->service.is_dynamic || SERVICE_STEP(view, establish, view, qp);
}

#define QKEY_USE_OWN (UINT32_C(1) << 31)

struct datagram {
	const struct remote_operation *remote;
	uint32_t source_qpn, qkey;
	uint32_t slid, dlid;
	uint16_t pkey;
	uint8_t sl;
	uint32_t wire_bytes; /* of the packet, without its link header */
	bool has_grh;
	uint8_t grh[GRH_BYTES]; /* for RoCEv2 over IPv4, the IP header is the last 20 bytes */
	uint32_t length;	/* of the payload */
};

/* The request's address handle. NULL if the queue pair may not use it. */
struct ah *datagram_find_handle(struct view *view, struct qp *qp,
				const struct send_request *request);

static inline bool datagram_fits(struct view *view, const struct qp *qp,
				 const struct send_request *request)
{
	return request->length <= mtu_bytes(qp_port(view, qp)->active_mtu);
}

static inline uint32_t datagram_qkey(const struct qp *qp, const struct send_request *request)
{
	return request->datagram.qkey & QKEY_USE_OWN ? qp->attr.qkey : request->datagram.qkey;
}

void datagram_prepare(struct view *view, struct datagram *datagram, const struct qp *qp,
		      const struct path *path, const struct send_request *request);

/* Copies it into a receive. `data` is the GRH if there is one, and then the payload. */
enum placement datagram_place(struct executor *executor, struct qp *qp,
			      const struct datagram *datagram, const struct span *data);
struct ibv_wc datagram_completion(struct view *view, const struct qp *qp,
				  const struct datagram *datagram);

/* QP1 lives in the service, and takes only packets. */
static inline bool datagram_is_direct(struct route route, uint32_t qpn)
{
	return route.verdict == VERDICT_DIRECT && qpn != GSI_QPN;
}

static inline bool datagram_is_carried(struct route route, uint32_t qpn)
{
	return route.verdict == VERDICT_CARRIED && qpn != GSI_QPN;
}
