#include "mgmt/cma/sa/client.h"

#include "mgmt/cma/sa/group.h"
#include "mgmt/mad/mad.h"

#include <errno.h>
#include <stdlib.h>

#define TRY_TIMEOUT_MS 500U

static void finish(struct sa_client *client, const struct mad_request *request, int status,
		   struct bytes record)
{
	list_for_each(query, &client->queries, struct sa_query, link) {
		if (query->transaction != request->context)
			continue;
		list_remove(&query->link);
		query->client = NULL;
		query->answer(query, status, record);
		return;
	}
}

static void receive(void *owner, const struct mad_datagram *datagram,
		    const struct mad_request *request)
{
	if (request)
		finish(owner, request, field_get(datagram->mad, MAD_STATUS) ? -EINVAL : 0,
		       sa_data(datagram->mad));
}

static void time_out(void *owner, const struct mad_request *request, int status)
{
	finish(owner, request, status, (struct bytes){ NULL, 0 });
}

/* After any of these, the administrator may have forgotten the port. */
static void watch_port(struct device_watcher *watcher, enum ibv_event_type type, uint8_t port)
{
	struct sa_client *client = container_of(watcher, struct sa_client, watcher);

	if (port == client->port &&
	    (type == IBV_EVENT_CLIENT_REREGISTER || type == IBV_EVENT_SM_CHANGE ||
	     type == IBV_EVENT_LID_CHANGE || type == IBV_EVENT_PORT_ACTIVE))
		sa_groups_rejoin(client);
}

struct sa_client *sa_client_of(struct list *clients, struct device *device, uint8_t port)
{
	static const struct mad_client callbacks = { receive, time_out };

	list_for_each(watcher, &device->watchers, struct device_watcher, link)
		if (watcher->notice == watch_port &&
		    container_of(watcher, struct sa_client, watcher)->port == port)
			return container_of(watcher, struct sa_client, watcher);

	struct sa_client *client = malloc(sizeof(*client));
	const struct mad_registration responses = { GSI_QPN, .client = &callbacks,
						    .owner = client };

	if (!client)
		return NULL;
	*client = (struct sa_client){ device, port, .watcher.notice = watch_port };
	if (mad_agent_register(mad_port_of_device(device, port), &responses, &client->agent)) {
		free(client);
		return NULL;
	}
	list_init(&client->queries);
	list_init(&client->groups);
	list_append(clients, &client->link);
	list_append(&device->watchers, &client->watcher.link);
	return client;
}

void sa_clients_destroy(struct list *clients)
{
	list_for_each(client, clients, struct sa_client, link) {
		sa_groups_destroy(client);
		mad_agent_unregister(client->agent);
		list_remove(&client->watcher.link);
		list_remove(&client->link);
		free(client);
	}
}

static void write_request(struct writable_bytes mad, const struct sa_request *request,
			  uint32_t transaction)
{
	field_set(mad, MAD_BASE_VERSION, MAD_BASE_VERSION_IB);
	field_set(mad, MAD_CLASS, MAD_CLASS_SUBNET_ADMINISTRATION);
	field_set(mad, MAD_CLASS_VERSION, SA_CLASS_VERSION);
	field_set(mad, MAD_METHOD, request->method);
	field_set(mad, MAD_TRANSACTION_ID, transaction);
	field_set(mad, MAD_ATTRIBUTE, request->attribute);
	field_set(mad, SA_COMPONENT_MASK, request->components);
	memcpy(mad.data + SA_HEADER_SIZE, request->record.data, request->record.length);
}

int sa_query_start(struct sa_client *client, struct sa_query *query,
		   const struct sa_request *request, sa_answer *answer)
{
	const struct port *port = hca_port(client->device->hca, client->port);
	const int pkey_index = port_pkey_match(port, PKEY_DEFAULT);
	const uint32_t tries = MAX(request->timeout_ms / TRY_TIMEOUT_MS, 1U);
	const uint32_t transaction = ++client->last_transaction;
	uint8_t mad[MAD_SIZE] = { 0 };
	const struct mad_request sent = { .to = { .lid = port->sm_lid,
						  .qpn = GSI_QPN,
						  .qkey = GSI_QKEY,
						  .pkey_index = (uint16_t)MAX(pkey_index, 0),
						  .sl = port->sm_sl },
					  .mad = { mad, sizeof(mad) },
					  .timeout_ms = request->timeout_ms / tries,
					  .retries = tries - 1,
					  .context = transaction };

	if (!port->sm_lid)
		return -EAGAIN;
	write_request((struct writable_bytes){ mad, sizeof(mad) }, request, transaction);

	const int status = mad_agent_send(client->agent, &sent);

	if (status)
		return status;
	*query = (struct sa_query){ client, .answer = answer, .transaction = transaction };
	list_append(&client->queries, &query->link);
	return 0;
}

void sa_query_cancel(struct sa_query *query)
{
	if (!query->client)
		return;
	mad_agent_cancel(query->client->agent, query->transaction);
	list_remove(&query->link);
	query->client = NULL;
}
