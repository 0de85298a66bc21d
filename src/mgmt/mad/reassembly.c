#include "mgmt/mad/reassembly.h"

#include "mgmt/mad/segments.h"

#include <stdlib.h>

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
