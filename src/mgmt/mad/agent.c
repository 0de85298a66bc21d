#include "mgmt/mad/agent.h"

#include "mgmt/mad/reassembly.h"
#include "mgmt/mad/segments.h"

#include <errno.h>
#include <stdlib.h>

/* Linux's limits. */
#define CLASS_LIMIT 80
#define CLASS_VERSION_LIMIT 0x83

static bool same_port(struct mad_port a, struct mad_port b)
{
	return a.subnet_port == b.subnet_port && a.device == b.device && a.number == b.number;
}

static struct list *neighbours(struct mad_port port)
{
	const uintptr_t key = (uintptr_t)port.subnet_port | (uintptr_t)port.device;

	return &port.fabric->mad->agents_by_port[mad_bucket(key)];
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
	if (!pool_add(&port.fabric->mad->agents, agent, &agent->number)) {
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
			pool_find(&datagram->port.fabric->mad->agents,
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
