/* mgmt/cm/send.c: writes and sends each CM message. One that cannot leave counts as lost, and
 * retries cover it. */
#include "datapath/qp.h"
#include "mgmt/cm/internal.h"

#include <errno.h>

#define MAX_RETRIES 15

static struct writable_bytes header_of(struct cm_message *message)
{
	return (struct writable_bytes){ message->mad, MAD_HEADER_SIZE };
}

/* Returns the part after the MAD header. */
static struct writable_bytes begin(struct cm_message *message, enum cm_attribute attribute,
				   uint64_t transaction_id, struct cm_private_data data)
{
	const struct writable_bytes header = header_of(message);
	const struct writable_bytes body = { message->mad + MAD_HEADER_SIZE, MAD_DATA_SIZE };

	*message = (struct cm_message){ 0 };
	field_set(header, MAD_BASE_VERSION, MAD_BASE_VERSION_IB);
	field_set(header, MAD_CLASS, MAD_CLASS_CM);
	field_set(header, MAD_CLASS_VERSION, CM_CLASS_VERSION);
	field_set(header, MAD_METHOD, MAD_METHOD_SEND);
	field_set(header, MAD_TRANSACTION_ID, transaction_id);
	field_set(header, MAD_ATTRIBUTE, attribute);
	field_set_bytes(body, cm_private_field(cm_message_layout((uint16_t)attribute)), data.data,
			data.length);
	return body;
}

/* Begins the message that the connection keeps for repeating. */
static struct writable_bytes begin_next(struct cm_id *cm_id, enum cm_attribute attribute,
					struct cm_private_data data)
{
	const struct writable_bytes body =
		begin(&cm_id->last_sent, attribute, cm_id->transaction_id, data);

	field_set(body, CM_LOCAL_ID, cm_id->local_id);
	field_set(body, CM_REMOTE_ID, cm_id->remote_id);
	return body;
}

void cm_send_again(struct cm_id *cm_id)
{
	gsi_send(cm_id->device, cm_id->peer.vector.port_num, &cm_id->peer, cm_id->last_sent.mad,
		 MAD_SIZE);
}

static int send_next(struct cm_id *cm_id, enum cm_input input)
{
	cm_send_again(cm_id);
	cm_move(cm_id, input);
	if (cm_id->state != CM_TIMEWAIT && cm_allows(cm_id, CM_TIME_OUT))
		cm_await_response(cm_id, cm_id->response_timeout_ns);
	return 0;
}

static void begin_transaction(struct cm_id *cm_id)
{
	cm_id->transaction_id = (uint64_t)++cm_id->cm->last_transaction << 32 | cm_id->local_id;
}

static int begin_request(struct cm_id *cm_id, struct device *device, uint8_t port,
			 const struct cm_path *path)
{
	int status = cm_aim(cm_id, device, port, path);

	if (status == 0)
		status = cm_attach(cm_id, device);
	begin_transaction(cm_id);
	return status;
}

static void keep_offer(struct cm_id *cm_id, const struct cm_offer *offer)
{
	cm_id->local = *offer;
	cm_id->local.starting_psn &= PSN_MASK;
	field_set(header_of(&cm_id->last_sent), MAD_MODIFIER, offer->ece_options);
}

static void write_req(struct writable_bytes body, const struct cm_req *req)
{
	const struct cm_offer *offer = &req->offer;

	field_set(body, CM_REQ_VENDOR_ID, offer->ece_vendor_id);
	field_set(body, CM_REQ_SERVICE_ID, req->service_id);
	field_set(body, CM_REQ_CA_GUID, req->device->identity.guid);
	field_set(body, CM_REQ_QPN, offer->qpn);
	field_set(body, CM_REQ_INITIATOR_DEPTH, offer->initiator_depth);
	field_set(body, CM_REQ_REMOTE_RESPONSE_TIMEOUT, req->remote_response_timeout);
	field_set(body, CM_REQ_FLOW_CONTROL, offer->flow_control);
	field_set(body, CM_REQ_STARTING_PSN, offer->starting_psn);
	field_set(body, CM_REQ_LOCAL_RESPONSE_TIMEOUT, req->local_response_timeout);
	field_set(body, CM_REQ_PKEY, req->path.pkey);
	field_set(body, CM_REQ_MTU, req->path.mtu);
	field_set(body, CM_REQ_MAX_RETRIES, req->max_retries);
	cm_path_write(field_writable(body, CM_REQ_PRIMARY_PATH), &req->path);
	if (req->qp_type == IBV_QPT_XRC_SEND) {
		field_set(body, CM_REQ_TRANSPORT, CM_TRANSPORT_EXTENDED);
		field_set(body, CM_REQ_EXTENDED_TRANSPORT, CM_EXTENDED_TRANSPORT_XRC);
		return;
	}
	field_set(body, CM_REQ_TRANSPORT,
		  req->qp_type == IBV_QPT_UC ? CM_TRANSPORT_UC : CM_TRANSPORT_RC);
	field_set(body, CM_REQ_RESPONDER_RESOURCES, offer->responder_resources);
	field_set(body, CM_REQ_RETRY_COUNT, req->retry_count);
	field_set(body, CM_REQ_RNR_RETRY_COUNT, offer->rnr_retry_count);
	field_set(body, CM_REQ_SRQ, offer->srq);
}

int cm_send_req(struct cm_id *cm_id, const struct cm_req *req, struct cm_private_data data)
{
	const enum ibv_qp_type type = req->qp_type;

	if (!cm_allows(cm_id, CM_SEND_REQ) || data.length > CM_REQ_PRIVATE_SIZE ||
	    req->max_retries > MAX_RETRIES ||
	    (type != IBV_QPT_RC && type != IBV_QPT_UC && type != IBV_QPT_XRC_SEND))
		return -EINVAL;

	const int status = begin_request(cm_id, req->device, req->port, &req->path);

	if (status)
		return status;
	cm_id->qp_type = type;
	cm_id->retry_count = req->retry_count;
	cm_id->max_retries = req->max_retries;
	cm_id->response_timeout_ns = 2 * cm_time_ns(req->path.packet_life_time) +
				     cm_time_ns(req->remote_response_timeout);
	write_req(begin_next(cm_id, CM_ATTRIBUTE_REQ, data), req);
	keep_offer(cm_id, &req->offer);
	return send_next(cm_id, CM_SEND_REQ);
}

int cm_send_rep(struct cm_id *cm_id, const struct cm_offer *offer, struct cm_private_data data)
{
	if (!cm_allows(cm_id, CM_SEND_REP) || data.length > CM_REP_PRIVATE_SIZE)
		return -EINVAL;

	const struct writable_bytes rep = begin_next(cm_id, CM_ATTRIBUTE_REP, data);

	field_set(rep, CM_REP_VENDOR_ID_HIGH, offer->ece_vendor_id >> 16);
	field_set(rep, CM_REP_VENDOR_ID_MIDDLE, offer->ece_vendor_id >> 8);
	field_set(rep, CM_REP_VENDOR_ID_LOW, offer->ece_vendor_id);
	field_set(rep, CM_REP_STARTING_PSN, offer->starting_psn);
	field_set(rep, CM_REP_RESPONDER_RESOURCES, offer->responder_resources);
	field_set(rep, CM_REP_TARGET_ACK_DELAY, HCA_ACK_DELAY);
	field_set(rep, CM_REP_RNR_RETRY_COUNT, offer->rnr_retry_count);
	field_set(rep, CM_REP_CA_GUID, cm_id->device->identity.guid);
	if (cm_id->qp_type == IBV_QPT_XRC_RECV) {
		field_set(rep, CM_REP_EECN, offer->qpn);
		field_set(rep, CM_REP_SRQ, true);
	} else {
		field_set(rep, CM_REP_QPN, offer->qpn);
		field_set(rep, CM_REP_INITIATOR_DEPTH, offer->initiator_depth);
		field_set(rep, CM_REP_FLOW_CONTROL, offer->flow_control);
		field_set(rep, CM_REP_SRQ, offer->srq);
	}
	keep_offer(cm_id, offer);
	return send_next(cm_id, CM_SEND_REP);
}

int cm_send_rtu(struct cm_id *cm_id, struct cm_private_data data)
{
	if (!cm_allows(cm_id, CM_SEND_RTU) || data.length > CM_RTU_PRIVATE_SIZE)
		return -EINVAL;
	begin_next(cm_id, CM_ATTRIBUTE_RTU, data);
	return send_next(cm_id, CM_SEND_RTU);
}

int cm_send_rej(struct cm_id *cm_id, enum cm_reject_reason reason, struct cm_private_data data)
{
	if (!cm_allows(cm_id, CM_SEND_REJ) || data.length > CM_REJ_PRIVATE_SIZE)
		return -EINVAL;

	const struct writable_bytes rej = begin_next(cm_id, CM_ATTRIBUTE_REJ, data);

	field_set(rej, CM_REJ_SUBJECT,
		  cm_allows(cm_id, CM_SEND_REP)	  ? CM_SUBJECT_REQ
		  : cm_allows(cm_id, CM_SEND_RTU) ? CM_SUBJECT_REP
						  : CM_SUBJECT_OTHER);
	field_set(rej, CM_REJ_REASON, reason);
	/* The peer's ID may not be known yet, so it finds the connection by our GUID and ID. */
	if (reason == CM_REJECT_TIMEOUT) {
		field_set(rej, CM_REJ_INFO_LENGTH, CM_REJ_TIMEOUT_LAYOUT.size);
		field_set(field_writable(rej, CM_REJ_INFO), CM_REJ_TIMEOUT_CA_GUID,
			  cm_id->device->identity.guid);
	}
	return send_next(cm_id, CM_SEND_REJ);
}

int cm_prepare_mra(struct cm_id *cm_id, uint8_t service_timeout)
{
	if (!cm_allows(cm_id, CM_SEND_MRA))
		return -EINVAL;

	const struct writable_bytes mra = begin_next(cm_id, CM_ATTRIBUTE_MRA, CM_NO_DATA);

	field_set(mra, CM_MRA_SUBJECT,
		  cm_allows(cm_id, CM_SEND_REP) ? CM_SUBJECT_REQ : CM_SUBJECT_REP);
	field_set(mra, CM_MRA_SERVICE_TIMEOUT, service_timeout);
	cm_move(cm_id, CM_SEND_MRA);
	return 0;
}

int cm_send_dreq(struct cm_id *cm_id, struct cm_private_data data)
{
	if (!cm_allows(cm_id, CM_SEND_DREQ) || data.length > CM_DREQ_PRIVATE_SIZE)
		return -EINVAL;
	begin_transaction(cm_id);
	field_set(begin_next(cm_id, CM_ATTRIBUTE_DREQ, data), CM_DREQ_REMOTE_QPN,
		  cm_id->remote.qpn);
	return send_next(cm_id, CM_SEND_DREQ);
}

int cm_send_drep(struct cm_id *cm_id, struct cm_private_data data)
{
	if (!cm_allows(cm_id, CM_SEND_DREP) || data.length > CM_DREP_PRIVATE_SIZE)
		return -EINVAL;
	begin_next(cm_id, CM_ATTRIBUTE_DREP, data);
	return send_next(cm_id, CM_SEND_DREP);
}

int cm_send_sidr_req(struct cm_id *cm_id, const struct cm_sidr_req *sidr_req,
		     struct cm_private_data data)
{
	if (!cm_allows(cm_id, CM_SEND_SIDR_REQ) || data.length > CM_SIDR_REQ_PRIVATE_SIZE)
		return -EINVAL;

	const int status = begin_request(cm_id, sidr_req->device, sidr_req->port, &sidr_req->path);

	if (status)
		return status;

	const struct writable_bytes req = begin_next(cm_id, CM_ATTRIBUTE_SIDR_REQ, data);

	field_set(req, CM_SIDR_REQ_PKEY, sidr_req->path.pkey);
	field_set(req, CM_SIDR_REQ_SERVICE_ID, sidr_req->service_id);
	cm_id->max_retries = sidr_req->max_retries;
	cm_id->response_timeout_ns = cm_time_ns(sidr_req->response_timeout);
	return send_next(cm_id, CM_SEND_SIDR_REQ);
}

int cm_send_sidr_rep(struct cm_id *cm_id, const struct cm_sidr_rep *rep,
		     struct cm_private_data data)
{
	if (!cm_allows(cm_id, CM_SEND_SIDR_REP) || data.length > CM_SIDR_REP_PRIVATE_SIZE)
		return -EINVAL;

	const struct writable_bytes body =
		begin(&cm_id->last_sent, CM_ATTRIBUTE_SIDR_REP, cm_id->transaction_id, data);

	field_set(header_of(&cm_id->last_sent), MAD_MODIFIER, rep->ece_options);
	field_set(body, CM_SIDR_REP_ID, cm_id->remote_id);
	field_set(body, CM_SIDR_REP_STATUS, rep->status);
	field_set(body, CM_SIDR_REP_VENDOR_ID_HIGH, rep->ece_vendor_id >> 8);
	field_set(body, CM_SIDR_REP_QPN, rep->qpn);
	field_set(body, CM_SIDR_REP_VENDOR_ID_LOW, rep->ece_vendor_id);
	field_set(body, CM_SIDR_REP_SERVICE_ID, cm_id->service_id);
	field_set(body, CM_SIDR_REP_QKEY, rep->qkey);
	return send_next(cm_id, CM_SEND_SIDR_REP);
}

static struct writable_bytes begin_response(struct cm_message *response,
					    enum cm_attribute attribute,
					    const struct gsi_datagram *datagram)
{
	return begin(response, attribute, field_get(datagram->mad, MAD_TRANSACTION_ID), CM_NO_DATA);
}

static void send_response(const struct cm_message *response, const struct gsi_datagram *datagram)
{
	gsi_send(datagram->device, datagram->port, &datagram->sender, response->mad, MAD_SIZE);
}

void cm_issue_rej(const struct gsi_datagram *datagram, enum cm_subject subject,
		  enum cm_reject_reason reason)
{
	const struct bytes body = mad_data(datagram->mad);
	struct cm_message response;
	const struct writable_bytes rej = begin_response(&response, CM_ATTRIBUTE_REJ, datagram);

	if (subject != CM_SUBJECT_REQ)
		field_set(rej, CM_LOCAL_ID, field_get(body, CM_REMOTE_ID));
	field_set(rej, CM_REMOTE_ID, field_get(body, CM_LOCAL_ID));
	field_set(rej, CM_REJ_SUBJECT, subject);
	field_set(rej, CM_REJ_REASON, reason);
	send_response(&response, datagram);
}

void cm_issue_drep(const struct gsi_datagram *datagram)
{
	const struct bytes dreq = mad_data(datagram->mad);
	struct cm_message response;
	const struct writable_bytes drep = begin_response(&response, CM_ATTRIBUTE_DREP, datagram);

	field_set(drep, CM_LOCAL_ID, field_get(dreq, CM_REMOTE_ID));
	field_set(drep, CM_REMOTE_ID, field_get(dreq, CM_LOCAL_ID));
	send_response(&response, datagram);
}

void cm_issue_sidr_rep(const struct gsi_datagram *datagram, enum cm_sidr_status status)
{
	const struct bytes req = mad_data(datagram->mad);
	struct cm_message response;
	const struct writable_bytes rep =
		begin_response(&response, CM_ATTRIBUTE_SIDR_REP, datagram);

	field_set(rep, CM_SIDR_REP_ID, field_get(req, CM_SIDR_REQ_ID));
	field_set(rep, CM_SIDR_REP_STATUS, status);
	field_set(rep, CM_SIDR_REP_SERVICE_ID, field_get(req, CM_SIDR_REQ_SERVICE_ID));
	send_response(&response, datagram);
}
