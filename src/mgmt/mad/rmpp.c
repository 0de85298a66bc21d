/* mgmt/mad/rmpp.c: sends a long message as segments within the receiver's window, and joins
 * segments into a message (IBA 13.6.5). */
#include "mgmt/mad/layer.h"

#include <errno.h>
#include <stdlib.h>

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

static void rmpp_acknowledge(const struct mad_datagram *data, uint32_t segment,
			     uint32_t window_last)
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

#define WINDOW_SEGMENTS 64
#define REASSEMBLIES_MAX 4096 /* of one agent, unfinished */
#define SILENCE_NS (40 * NS_PER_S)
/* A finished one stays, to repeat a last ACK that was lost. */
#define LINGER_NS (10 * NS_PER_S)

struct reassembly {
	struct list by_id, by_agent;
	struct mad_agent *agent;
	struct timer timer;
	struct mad_datagram first; /* its `mad` is `headers` */
	uint8_t headers[MAD_SIZE];
	uint32_t received, window_last;
	bool is_finished;
	uint8_t *message;
	size_t length, capacity;
};

static struct list *bucket_of(const struct mad_agent *agent, struct bytes mad)
{
	return &mad_agent_layer(agent)
			->reassemblies[mad_bucket(field_get(mad, MAD_TRANSACTION_ID))];
}

static struct reassembly *find(const struct mad_agent *agent, const struct mad_datagram *datagram)
{
	list_for_each(found, bucket_of(agent, datagram->mad), struct reassembly, by_id)
		if (found->agent == agent && mad_same_message(found->first.mad, datagram->mad) &&
		    mad_same_peer(&found->first.sender, &datagram->sender))
			return found;
	return NULL;
}

static void destroy(struct reassembly *reassembly)
{
	timer_cancel(mad_timers(mad_agent_layer(reassembly->agent)), &reassembly->timer);
	list_remove(&reassembly->by_id);
	list_remove(&reassembly->by_agent);
	if (!reassembly->is_finished)
		reassembly->agent->reassembly_count--;
	free(reassembly->message);
	free(reassembly);
}

static void expire(struct timer *timer)
{
	struct reassembly *reassembly = container_of(timer, struct reassembly, timer);

	if (!reassembly->is_finished)
		rmpp_refuse(&reassembly->first, RMPP_TYPE_ABORT, RMPP_STATUS_TOO_SLOW);
	destroy(reassembly);
}

static struct reassembly *create(struct mad_agent *agent, const struct mad_datagram *first)
{
	struct reassembly *reassembly =
		agent->reassembly_count < REASSEMBLIES_MAX ? malloc(sizeof(*reassembly)) : NULL;

	if (!reassembly)
		return NULL;
	*reassembly = (struct reassembly){ .agent = agent, .first = *first, .window_last = 1 };
	memcpy(reassembly->headers, first->mad.data, MAD_SIZE);
	reassembly->first.mad = (struct bytes){ reassembly->headers, MAD_SIZE };
	timer_init(&reassembly->timer, expire);
	list_append(bucket_of(agent, first->mad), &reassembly->by_id);
	list_append(&agent->reassemblies, &reassembly->by_agent);
	agent->reassembly_count++;
	return reassembly;
}

static enum rmpp_status append(struct reassembly *reassembly, struct bytes segment)
{
	const uint32_t offset = rmpp_data_offset(field_get8(segment, MAD_CLASS));
	const uint32_t size = mad_size_limit(segment);
	const uint32_t payload = field_get(segment, RMPP_LAST)
					 ? field_get32(segment, RMPP_LENGTH_OR_WINDOW)
					 : size - RMPP_HEADERS_SIZE;
	const uint32_t begin = reassembly->received ? offset : 0;

	if (RMPP_HEADERS_SIZE + (size_t)payload > segment.length)
		return RMPP_STATUS_BAD_LENGTH;
	if (reassembly->length + size > reassembly->capacity) {
		const size_t capacity = MAX(2 * reassembly->capacity, reassembly->length + size);
		uint8_t *grown = capacity <= MAD_MESSAGE_BYTES_MAX
					 ? realloc(reassembly->message, capacity)
					 : NULL;

		if (!grown)
			return RMPP_STATUS_NO_RESOURCES;
		reassembly->message = grown;
		reassembly->capacity = capacity;
	}
	memcpy(reassembly->message + reassembly->length, segment.data + begin,
	       MAX(segment.length, MAD_SIZE) - begin);
	reassembly->length += MAX(RMPP_HEADERS_SIZE + payload, offset) - begin;
	reassembly->received++;
	return RMPP_STATUS_NORMAL;
}

static void finish(struct reassembly *reassembly, message_taker *take)
{
	struct mad_datagram whole = reassembly->first;
	uint8_t *message = reassembly->message;

	whole.mad = (struct bytes){ message, reassembly->length };
	reassembly->message = NULL;
	reassembly->is_finished = true;
	reassembly->agent->reassembly_count--;
	take(reassembly->agent, &whole);
	free(message);
}

static void take_next(struct reassembly *reassembly, const struct mad_datagram *segment,
		      message_taker *take)
{
	const enum rmpp_status fault = append(reassembly, segment->mad);
	const bool is_last = field_get(segment->mad, RMPP_LAST);

	if (fault) {
		rmpp_refuse(segment,
			    fault == RMPP_STATUS_NO_RESOURCES ? RMPP_TYPE_STOP : RMPP_TYPE_ABORT,
			    fault);
		destroy(reassembly);
		return;
	}
	timer_arm_after(mad_timers(mad_agent_layer(reassembly->agent)), &reassembly->timer,
			is_last ? LINGER_NS : SILENCE_NS);
	if (is_last || reassembly->received == reassembly->window_last) {
		if (!is_last)
			reassembly->window_last += WINDOW_SEGMENTS;
		rmpp_acknowledge(segment, reassembly->received, reassembly->window_last);
	}
	if (is_last)
		finish(reassembly, take);
}

void reassembly_receive(struct mad_agent *agent, const struct mad_datagram *segment,
			message_taker *take)
{
	const uint32_t number = field_get32(segment->mad, RMPP_SEGMENT);
	struct reassembly *reassembly = find(agent, segment);

	/* A client that has asked again with the same ID is owed a new response. */
	if (reassembly && reassembly->is_finished && number == 1 && mad_is_response(segment->mad) &&
	    transaction_find(agent, segment)) {
		destroy(reassembly);
		reassembly = NULL;
	}
	if (!reassembly && number == 1) {
		reassembly = create(agent, segment);
		if (!reassembly)
			rmpp_refuse(segment, RMPP_TYPE_STOP, RMPP_STATUS_NO_RESOURCES);
	}
	if (!reassembly)
		return;
	/* What follows a gap is dropped: the sender goes back when its ACK fails to come. */
	if (number == reassembly->received + 1 && !reassembly->is_finished)
		take_next(reassembly, segment, take);
	else if (number <= reassembly->received)
		rmpp_acknowledge(segment, reassembly->received, reassembly->window_last);
}

void reassembly_abandon(struct mad_agent *agent, const struct mad_datagram *datagram)
{
	struct reassembly *reassembly = find(agent, datagram);

	if (reassembly)
		destroy(reassembly);
}

void reassemblies_drop(struct mad_agent *agent)
{
	list_for_each(reassembly, &agent->reassemblies, struct reassembly, by_agent)
		destroy(reassembly);
}
