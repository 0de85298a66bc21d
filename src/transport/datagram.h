/* transport/datagram.h: how an unreliable datagram is described and received, on either path. */
#pragma once

#include "transport/responder.h"

#define QKEY_USE_OWN (UINT32_C(1) << 31)

struct datagram {
	const struct remote_operation *remote;
	uint32_t source_qpn, qkey;
	uint32_t slid, dlid;
	uint16_t pkey;
	uint8_t sl;
	bool counted;	     /* at the port, by the service: multicast, and packets */
	uint32_t wire_bytes; /* of the packet, without its link header */
	bool has_grh;
	uint8_t grh[GRH_BYTES]; /* for RoCEv2 over IPv4, the IP header is the last 20 bytes */
	uint32_t length;	/* of the payload */
	struct spans data;	/* `grh` if there is one, then the payload */
};

/* Where a request goes. NULL if it ends with `status`, and nothing is sent. */
struct path *datagram_find_path(struct view *view, struct qp *qp,
				const struct send_request *request, enum ibv_wc_status *status);

static inline uint32_t datagram_qkey(const struct qp *qp, const struct send_request *request)
{
	return request->datagram.qkey & QKEY_USE_OWN ? qp->attr.qkey : request->datagram.qkey;
}

/* Fills in all but the payload, which the caller appends to `data`. */
void datagram_prepare(struct view *view, struct datagram *datagram, const struct qp *qp,
		      const struct path *path, const struct send_request *request);

/* Offers it to a queue pair behind `port`. All answers but ANSWER_BUSY and ANSWER_DATA_FAULT mean
 * the same to a sender. */
enum answer datagram_deliver(struct worker *worker, struct hca *hca, uint8_t port, uint32_t qpn,
			     const struct datagram *datagram);

/* QP1 lives in the service, and takes only packets. */
static inline enum verdict datagram_verdict(struct route route, uint32_t qpn)
{
	return unlikely(qpn == GSI_QPN) ? VERDICT_PACKET : (enum verdict)route.verdict;
}
