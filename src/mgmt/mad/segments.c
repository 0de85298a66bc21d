#include "mgmt/mad/segments.h"

#include <errno.h>

/* However wide a window the receiver opens, so that one sender cannot fill the inbox. */
#define SEGMENTS_IN_FLIGHT_MAX 1024

struct header {
	enum rmpp_type type;
	enum rmpp_status status;
	uint32_t segment, length_or_window;
	bool is_last;
	bool turns_round; /* it goes against the direction of the message that it is made from */
};

static uint32_t data_offset(struct bytes mad)
{
	return rmpp_data_offset(field_get8(mad, MAD_CLASS));
}

/* Takes the other headers from `model`. */
static int send_with(struct mad_port from, const struct mad_address *to, struct bytes model,
		     struct header header, struct bytes data)
{
	uint8_t bytes[MAD_BYTES_MAX];
	const uint32_t offset = data_offset(model);
	const size_t filled = MIN(offset + data.length, mad_length_max(from, model));
	const struct writable_bytes mad = { bytes, MAX(filled, mad_length_min(from, model)) };

	memset(bytes + filled, 0, mad.length - filled);
	memcpy(bytes, model.data, offset);
	if (data.length)
		memcpy(bytes + offset, data.data, filled - offset);
	if (header.turns_round)
		field_set(mad, MAD_METHOD, field_get(model, MAD_METHOD) ^ MAD_METHOD_RESPONSE_BIT);
	field_set(mad, RMPP_VERSION, RMPP_VERSION_1);
	field_set(mad, RMPP_TYPE, header.type);
	field_set(mad, RMPP_RESPONSE_TIME, RMPP_NO_RESPONSE_TIME);
	field_set(mad, RMPP_FIRST, header.type == RMPP_TYPE_DATA && header.segment == 1);
	field_set(mad, RMPP_LAST, header.is_last);
	field_set(mad, RMPP_STATUS, header.status);
	field_set(mad, RMPP_SEGMENT, header.segment);
	field_set(mad, RMPP_LENGTH_OR_WINDOW, header.length_or_window);
	return mad_send(from, to, (struct bytes){ bytes, mad.length });
}

static void answer(const struct mad_datagram *datagram, struct header header)
{
	header.turns_round = true;
	send_with(datagram->port, &datagram->sender, datagram->mad, header, (struct bytes){ 0 });
}

void rmpp_acknowledge(const struct mad_datagram *data, uint32_t segment, uint32_t window_last)
{
	answer(data, (struct header){ .type = RMPP_TYPE_ACK,
				      .segment = segment,
				      .length_or_window = window_last });
}

void rmpp_refuse(const struct mad_datagram *datagram, enum rmpp_type type, enum rmpp_status status)
{
	answer(datagram, (struct header){ .type = type, .status = status });
}

void segments_abort(const struct transaction *transaction, enum rmpp_status status)
{
	send_with(transaction->agent->port, &transaction->request.to, transaction->request.mad,
		  (struct header){ .type = RMPP_TYPE_ABORT, .status = status },
		  (struct bytes){ 0 });
}

static size_t data_per_segment(const struct transaction *transaction)
{
	const struct bytes message = transaction->request.mad;

	return mad_length_max(transaction->agent->port, message) - data_offset(message);
}

void segments_prepare(struct transaction *transaction, size_t length)
{
	struct bytes *message = &transaction->request.mad;
	const uint32_t offset = data_offset(*message);

	message->length = MAX(length, offset);
	transaction->segment_count =
		(uint32_t)MAX(1, howmany(message->length - offset, data_per_segment(transaction)));
	transaction->window_last = 1;
}

/* Lengths count the class's own header once for each segment. */
static int send_segment(const struct transaction *transaction, uint32_t segment)
{
	const struct bytes message = transaction->request.mad;
	const uint32_t offset = data_offset(message);
	const struct bytes rest = bytes_after(
		message, offset + (size_t)(segment - 1) * data_per_segment(transaction));
	const uint32_t segments_left = transaction->segment_count - segment + 1;
	struct header header = { .type = RMPP_TYPE_DATA,
				 .segment = segment,
				 .is_last = segments_left == 1 };

	if (segment == 1 || header.is_last)
		header.length_or_window =
			(uint32_t)rest.length + segments_left * (offset - RMPP_HEADERS_SIZE);
	return send_with(transaction->agent->port, &transaction->request.to, message, header, rest);
}

static int fill_window(struct transaction *transaction)
{
	const uint32_t last = MIN(MIN(transaction->window_last, transaction->segment_count),
				  transaction->acknowledged + SEGMENTS_IN_FLIGHT_MAX);
	int status = 0;

	while (!status && transaction->sent < last)
		status = send_segment(transaction, ++transaction->sent);
	return status;
}

int segments_resend(struct transaction *transaction)
{
	/* Only the response is missing, so the peer may have lost the whole request. */
	if (transaction->acknowledged == transaction->segment_count) {
		transaction->acknowledged = 0;
		transaction->window_last = 1;
	}
	transaction->sent = transaction->acknowledged;
	return fill_window(transaction);
}

static enum rmpp_status check_ack(const struct transaction *transaction, uint32_t segment,
				  uint32_t window_last)
{
	if (window_last < segment)
		return RMPP_STATUS_WINDOW_TOO_SMALL;
	return segment > transaction->segment_count ? RMPP_STATUS_SEGMENT_TOO_BIG
						    : RMPP_STATUS_NORMAL;
}

void segments_acknowledge(struct transaction *transaction, const struct mad_datagram *ack)
{
	const uint32_t segment = field_get32(ack->mad, RMPP_SEGMENT);
	const uint32_t window_last = field_get32(ack->mad, RMPP_LENGTH_OR_WINDOW);
	const enum rmpp_status fault = check_ack(transaction, segment, window_last);

	if (!transaction->segment_count || segment < transaction->acknowledged)
		return;
	if (fault) {
		segments_abort(transaction, fault);
		transaction_fail(transaction, -ECONNABORTED);
		return;
	}
	transaction->window_last = MAX(transaction->window_last, window_last);
	if (segment > transaction->acknowledged) {
		transaction->acknowledged = segment;
		transaction->sent = MAX(transaction->sent, segment);
		if (segment < transaction->segment_count)
			transaction->retries_left = transaction->request.retries;
		transaction_extend(transaction);
	}
	if (segment < transaction->segment_count)
		fill_window(transaction);
	else if (transaction->request.timeout_ms && !mad_is_response(transaction->request.mad))
		rmpp_acknowledge(ack, 0, 1); /* the direction changes: 13.6.6.3 */
	else
		transaction_drop(transaction);
}
