/* datapath/datagram.h: how an unreliable datagram is described and received, on either path. */
#pragma once

#include "datapath/placement.h"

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
