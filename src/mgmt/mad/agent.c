/* mgmt/mad/agent.c: a port's clients, and their transactions with time-outs and retries. */
#include "mgmt/mad/layer.h"

#include <errno.h>
#include <stdlib.h>

#define TRANSACTIONS_MAX 65536 /* of one agent */
#define ACK_TIMEOUT_MS 2000

static struct list *bucket_of(const struct mad_agent *agent, struct bytes mad)
{
	return &mad_agent_layer(agent)
			->transactions[mad_bucket(field_get(mad, MAD_TRANSACTION_ID))];
}

/* A request's ID is the agent's own, whereas two peers may have chosen the same one. */
static struct transaction *find_sent(const struct mad_agent *agent, struct bytes header,
				     const struct mad_address *peer)
{
	list_for_each(sent, bucket_of(agent, header), struct transaction, by_id)
		if (sent->agent == agent && mad_same_message(sent->request.mad, header) &&
		    (!mad_is_response(header) || mad_same_peer(&sent->request.to, peer)))
			return sent;
	return NULL;
}

struct transaction *transaction_find(const struct mad_agent *agent,
				     const struct mad_datagram *datagram)
{
	uint8_t header[MAD_HEADER_SIZE];
	const struct writable_bytes opposite = { header, sizeof(header) };

	memcpy(header, datagram->mad.data, sizeof(header));
	field_set(opposite, MAD_MODIFIER, 0); /* its low bit can make a response */
	field_set(opposite, MAD_METHOD,
		  mad_is_response(datagram->mad) ? MAD_METHOD_GET : MAD_METHOD_GET_RESPONSE);
	return find_sent(agent, (struct bytes){ header, sizeof(header) }, &datagram->sender);
}

static void detach(struct transaction *transaction)
{
	timer_cancel(mad_timers(mad_agent_layer(transaction->agent)), &transaction->timer);
	list_remove(&transaction->by_id);
	list_remove(&transaction->by_agent);
	transaction->agent->transaction_count--;
}

static void recycle(struct mad_layer *layer, struct transaction *transaction)
{
	if (transaction->request.mad.data != transaction->short_message)
		free((void *)transaction->request.mad.data);
	list_append(&layer->spare_transactions, &transaction->by_id);
}

void transaction_drop(struct transaction *transaction)
{
	detach(transaction);
	recycle(mad_agent_layer(transaction->agent), transaction);
}

static void transaction_complete(struct transaction *transaction,
				 const struct mad_datagram *response)
{
	struct mad_layer *layer = mad_agent_layer(transaction->agent);
	const struct mad_registration *to = &transaction->agent->registration;

	detach(transaction);
	to->client->receive(to->owner, response, &transaction->request);
	recycle(layer, transaction);
}

void transaction_fail(struct transaction *transaction, int status)
{
	struct mad_layer *layer = mad_agent_layer(transaction->agent);
	const struct mad_registration *to = &transaction->agent->registration;

	detach(transaction);
	if (to->client->fail)
		to->client->fail(to->owner, &transaction->request, status);
	recycle(layer, transaction);
}

void transaction_extend(struct transaction *transaction)
{
	uint32_t wait_ms = transaction->request.timeout_ms;

	if (transaction->acknowledged < transaction->segment_count)
		wait_ms = wait_ms ? MIN(wait_ms, ACK_TIMEOUT_MS) : ACK_TIMEOUT_MS;
	timer_arm_after(mad_timers(mad_agent_layer(transaction->agent)), &transaction->timer,
			wait_ms * NS_PER_MS);
}

static int transmit(struct transaction *transaction)
{
	transaction_extend(transaction);
	if (transaction->segment_count)
		return segments_resend(transaction);
	return mad_send(transaction->agent->port, &transaction->request.to,
			transaction->request.mad);
}

static void time_out(struct timer *timer)
{
	struct transaction *transaction = container_of(timer, struct transaction, timer);

	if (transaction->retries_left) {
		transaction->retries_left--;
		transmit(transaction);
		return;
	}
	if (transaction->acknowledged < transaction->segment_count)
		segments_abort(transaction, RMPP_STATUS_TOO_MANY_RETRIES);
	transaction_fail(transaction, -ETIMEDOUT);
}

static struct transaction *allocate(struct mad_layer *layer)
{
	if (list_empty(&layer->spare_transactions))
		return malloc(sizeof(struct transaction));

	struct transaction *spare =
		container_of(layer->spare_transactions.prev, struct transaction, by_id);

	list_remove(&spare->by_id);
	return spare;
}

/* It is on no list yet. NULL when memory runs out. */
static struct transaction *copy_request(struct mad_agent *agent, const struct mad_request *request)
{
	struct transaction *transaction = allocate(mad_agent_layer(agent));
	const size_t length = request->mad.length;

	if (!transaction)
		return NULL;
	*transaction = (struct transaction){ .agent = agent,
					     .request = *request,
					     .retries_left = request->retries };
	timer_init(&transaction->timer, time_out);

	uint8_t *copy = length > MAD_SIZE ? malloc(length) : transaction->short_message;

	if (!copy) {
		free(transaction);
		return NULL;
	}
	memcpy(copy, request->mad.data, length);
	transaction->request.mad =
		(struct bytes){ copy, MAX(length, mad_length_min(agent->port, request->mad)) };
	if (!mad_is_response(request->mad))
		field_set((struct writable_bytes){ copy, length }, MAD_TRANSACTION_ID,
			  (uint64_t)agent->number << 32 |
				  (uint32_t)field_get(request->mad, MAD_TRANSACTION_ID));
	return transaction;
}

static int begin(struct transaction *transaction)
{
	struct mad_agent *agent = transaction->agent;

	list_append(bucket_of(agent, transaction->request.mad), &transaction->by_id);
	list_append(&agent->transactions, &transaction->by_agent);
	agent->transaction_count++;

	const int status = transmit(transaction);

	if (status || (!transaction->request.timeout_ms && !transaction->segment_count))
		transaction_drop(transaction);
	return status;
}

int mad_agent_send(struct mad_agent *agent, const struct mad_request *request)
{
	const struct bytes mad = request->mad;
	const bool is_rmpp = rmpp_is_active(mad);
	const bool is_segmented = is_rmpp && mad_agent_leaves_rmpp_to_us(agent);

	if (mad.length < MAD_HEADER_SIZE ||
	    mad.length >
		    (is_segmented ? MAD_MESSAGE_BYTES_MAX : mad_length_max(agent->port, mad)) ||
	    mad_class_is_subnet(field_get8(mad, MAD_CLASS)) != (agent->registration.qpn == SMI_QPN))
		return -EINVAL;

	struct transaction *transaction =
		agent->transaction_count < TRANSACTIONS_MAX ? copy_request(agent, request) : NULL;

	if (!transaction)
		return -ENOMEM;
	/* A client's own segments all have one ID. */
	if (is_rmpp == is_segmented && find_sent(agent, transaction->request.mad, &request->to)) {
		recycle(mad_agent_layer(agent), transaction);
		return -EINVAL;
	}
	if (is_segmented)
		segments_prepare(transaction, mad.length);
	return begin(transaction);
}

void mad_agent_cancel(struct mad_agent *agent, uint64_t context)
{
	list_for_each(transaction, &agent->transactions, struct transaction, by_agent)
		if (transaction->request.context == context)
			transaction_drop(transaction);
}

static void transactions_drop(struct mad_agent *agent)
{
	list_for_each(transaction, &agent->transactions, struct transaction, by_agent)
		transaction_drop(transaction);
}

void transactions_free_spare(struct mad_layer *layer)
{
	list_for_each(transaction, &layer->spare_transactions, struct transaction, by_id)
		free(transaction);
}

/* Linux refuses registrations from these numbers on. */
#define CLASS_LIMIT 80
#define CLASS_VERSION_LIMIT 0x83

static bool same_port(struct mad_port a, struct mad_port b)
{
	return a.subnet_port == b.subnet_port && a.device == b.device && a.number == b.number;
}

static struct list *neighbours(struct mad_port port)
{
	const uintptr_t key = (uintptr_t)port.subnet_port | (uintptr_t)port.device;

	return &mad_layer_of(port.fabric)->agents_by_port[mad_bucket(key)];
}

/* An agent that takes any of the requests that `wanted` names; if it can, one that does not give
 * way. */
static struct mad_agent *find_taker(struct mad_port port, const struct mad_registration *wanted)
{
	struct mad_agent *taker = NULL;

	list_for_each(agent, neighbours(port), struct mad_agent, link) {
		const struct mad_registration *has = &agent->registration;

		if (has->class && has->class == wanted->class &&
		    has->class_version == wanted->class_version &&
		    (!mad_class_has_oui(has->class) || has->oui == wanted->oui) &&
		    (has->methods[0] & wanted->methods[0] ||
		     has->methods[1] & wanted->methods[1]) &&
		    same_port(agent->port, port) && (!taker || !has->gives_way))
			taker = agent;
	}
	return taker;
}

static bool is_valid(const struct mad_registration *wish)
{
	const uint8_t class = wish->class;

	if (wish->qpn > GSI_QPN || wish->rmpp_version > RMPP_VERSION_1)
		return false;
	if (!class)
		return true;
	return (class < CLASS_LIMIT || class == MAD_CLASS_SUBNET_DIRECTED) &&
	       wish->class_version < CLASS_VERSION_LIMIT &&
	       (!mad_class_has_oui(class) || (wish->oui && wish->oui <= MAD_OUI_MAX)) &&
	       (!wish->rmpp_version || rmpp_data_offset(class)) &&
	       mad_class_is_subnet(class) == (wish->qpn == SMI_QPN);
}

int mad_agent_register(struct mad_port port, const struct mad_registration *registration,
		       struct mad_agent **registered)
{
	if (registration->qpn == SMI_QPN && !port.subnet_port)
		return -EPROTONOSUPPORT;

	const struct mad_agent *rival = find_taker(port, registration);

	if (!is_valid(registration) || (rival && !rival->registration.gives_way))
		return -EINVAL;

	struct mad_agent *agent = malloc(sizeof(*agent));

	if (!agent)
		return -ENOMEM;
	*agent = (struct mad_agent){ .port = port, .registration = *registration };
	if (!pool_add(&mad_layer_of(port.fabric)->agents, agent, &agent->number)) {
		free(agent);
		return -ENOMEM;
	}
	list_init(&agent->transactions);
	list_init(&agent->reassemblies);
	list_append(neighbours(port), &agent->link);
	*registered = agent;
	return 0;
}

void mad_agent_unregister(struct mad_agent *agent)
{
	if (!agent)
		return;
	transactions_drop(agent);
	reassemblies_drop(agent);
	list_remove(&agent->link);
	pool_remove(&mad_agent_layer(agent)->agents, agent->number);
	free(agent);
}

static struct mad_agent *addressee(const struct mad_datagram *datagram)
{
	const struct bytes mad = datagram->mad;

	if (mad_is_response(mad)) {
		struct mad_agent *agent =
			pool_find(&mad_layer_of(datagram->port.fabric)->agents,
				  (uint32_t)(field_get(mad, MAD_TRANSACTION_ID) >> 32));

		return agent && same_port(agent->port, datagram->port) ? agent : NULL;
	}

	const uint8_t method = field_get8(mad, MAD_METHOD);
	struct mad_registration wanted = { .class = field_get8(mad, MAD_CLASS),
					   .class_version = field_get8(mad, MAD_CLASS_VERSION),
					   .oui = field_get32(mad, VENDOR_OUI) };

	wanted.methods[method / 64] = UINT64_C(1) << method % 64;
	return find_taker(datagram->port, &wanted);
}

/* A response that nobody awaits is dropped, but for the later parts of a client's own RMPP. */
static void hand_over(struct mad_agent *agent, const struct mad_datagram *message)
{
	const bool is_response = mad_is_response(message->mad);
	struct transaction *answered = is_response ? transaction_find(agent, message) : NULL;

	if (answered)
		transaction_complete(answered, message);
	else if (!is_response ||
		 (!mad_agent_leaves_rmpp_to_us(agent) && rmpp_is_active(message->mad)))
		agent->registration.client->receive(agent->registration.owner, message, NULL);
}

static enum rmpp_status check_rmpp(struct bytes mad)
{
	const uint8_t type = field_get8(mad, RMPP_TYPE);

	if (field_get(mad, RMPP_VERSION) != RMPP_VERSION_1)
		return RMPP_STATUS_BAD_VERSION;
	if (type < RMPP_TYPE_DATA || type > RMPP_TYPE_ABORT)
		return RMPP_STATUS_BAD_TYPE;
	if (type <= RMPP_TYPE_ACK && field_get(mad, RMPP_STATUS))
		return RMPP_STATUS_BAD_STATUS;
	if (type == RMPP_TYPE_DATA &&
	    field_get(mad, RMPP_FIRST) != (field_get(mad, RMPP_SEGMENT) == 1))
		return RMPP_STATUS_BAD_FIRST;
	return RMPP_STATUS_NORMAL;
}

static void receive_rmpp(struct mad_agent *agent, const struct mad_datagram *datagram)
{
	const enum rmpp_status fault = check_rmpp(datagram->mad);
	const uint8_t type = field_get8(datagram->mad, RMPP_TYPE);
	struct transaction *sending = transaction_find(agent, datagram);

	if (!fault && type == RMPP_TYPE_DATA) {
		if (sending)
			transaction_extend(sending);
		reassembly_receive(agent, datagram, hand_over);
	} else if (!fault && type == RMPP_TYPE_ACK) {
		if (sending)
			segments_acknowledge(sending, datagram);
	} else {
		if (fault && type != RMPP_TYPE_ABORT)
			rmpp_refuse(datagram, RMPP_TYPE_ABORT, fault);
		reassembly_abandon(agent, datagram);
		if (sending && sending->acknowledged < sending->segment_count)
			transaction_fail(sending, -ECONNABORTED);
	}
}

bool mad_offer_to_clients(const struct mad_datagram *datagram)
{
	struct mad_agent *agent = addressee(datagram);

	if (!agent)
		return false;
	if (mad_agent_leaves_rmpp_to_us(agent) && rmpp_is_active(datagram->mad))
		receive_rmpp(agent, datagram);
	else
		hand_over(agent, datagram);
	return true;
}
