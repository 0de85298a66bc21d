/* mgmt/cma/sa_client.c: the SA client of one port, as Linux's ib_sa: path queries and multicast
 * joins. */
#include "mgmt/cma/sa_client.h"

#include "core/registry.h"
#include "mgmt/mad/mad.h"

#include <errno.h>
#include <stdlib.h>

/* A new manager responds to nothing until its first sweep is over. */
#define JOIN_TIMEOUT_MS 30000
#define LEAVE_TIMEOUT_MS 3000
#define LEAVE_COMPONENTS                                                                           \
	(SA_COMPONENT(SA_MEMBER_MGID) | SA_COMPONENT(SA_MEMBER_PORT_GID) |                         \
	 SA_COMPONENT(SA_MEMBER_JOIN_STATE))

/* A group has one query under way at a time, so that joins and leaves arrive in order. */
struct sa_group {
	struct sa_client *client;
	struct list link;
	struct list joins;
	struct sa_member_record record; /* the SA's last */
	uint8_t held, asked;		/* join states */
	struct sa_query query;
	struct timer work;
};

static struct timers *timers_of(const struct sa_group *group)
{
	return &group->client->device->registry->loop->timers;
}

static void schedule(struct sa_group *group)
{
	timer_arm_after(timers_of(group), &group->work, 0);
}

static void destroy(struct sa_group *group)
{
	sa_query_cancel(&group->query);
	timer_cancel(timers_of(group), &group->work);
	list_remove(&group->link);
	free(group);
}

static bool agree_on(const struct sa_member_record *a, const struct sa_member_record *b,
		     struct field field)
{
	return field_get(sa_member_bytes(a), field) == field_get(sa_member_bytes(b), field);
}

static void end_join(struct sa_join *join, int status)
{
	sa_join_leave(join);
	join->handler(join, join->is_granted ? -ENETRESET : status);
}

static void grant(struct sa_group *group, struct sa_join *join)
{
	if (join->components & SA_COMPONENT(SA_MEMBER_QKEY) &&
	    !agree_on(&join->record, &group->record, SA_MEMBER_QKEY)) {
		end_join(join, -EINVAL);
		return;
	}
	join->record = group->record;
	join->is_granted = true;
	join->handler(join, 0);
}

static void joined(struct sa_query *query, int status, struct bytes record)
{
	struct sa_group *group = container_of(query, struct sa_group, query);

	if (!status) {
		memcpy(group->record.data, record.data, MIN(record.length, (size_t)SA_MEMBER_SIZE));
		group->held |= group->asked;
	}
	/* Queue pairs are attached by MLID, so a group that has moved is lost to them. */
	list_for_each(join, &group->joins, struct sa_join, link)
		if (status ? join->state == group->asked
			   : join->is_granted &&
				     !agree_on(&join->record, &group->record, SA_MEMBER_MLID))
			end_join(join, status);
	schedule(group);
}

static void left(struct sa_query *query, int status UNUSED, struct bytes record UNUSED)
{
	schedule(container_of(query, struct sa_group, query));
}

static int ask(struct sa_group *group, struct sa_request request, struct sa_member_record record,
	       sa_query_done *done)
{
	const struct port *port = hca_port(group->client->device->hca, group->client->port);

	field_set(sa_member_writable(&record), SA_MEMBER_JOIN_STATE, group->asked);
	field_set_bytes(sa_member_writable(&record), SA_MEMBER_PORT_GID, &port->gids[0].gid,
			sizeof(union ibv_gid));
	request.attribute = SA_ATTRIBUTE_MCMEMBER_RECORD;
	request.record = sa_member_bytes(&record);
	return sa_query_start(group->client, &group->query, &request, done);
}

static void ask_to_join(struct sa_group *group, const struct sa_join *join)
{
	const struct sa_request request = { MAD_METHOD_SET, .components = join->components,
					    .timeout_ms = JOIN_TIMEOUT_MS };

	group->asked = join->state;

	const int status = ask(group, request, join->record, joined);

	if (status)
		joined(&group->query, status, (struct bytes){ NULL, 0 });
}

static void ask_to_leave(struct sa_group *group, uint8_t states)
{
	const struct sa_request request = { SA_METHOD_DELETE, .components = LEAVE_COMPONENTS,
					    .timeout_ms = LEAVE_TIMEOUT_MS };

	group->asked = states;
	group->held &= (uint8_t)~states;
	if (ask(group, request, group->record, left))
		schedule(group);
}

/* Takes one step from what the port holds towards what its users want. */
static void work(struct timer *timer)
{
	struct sa_group *group = container_of(timer, struct sa_group, work);
	uint8_t wanted = 0;

	if (group->query.client)
		return;
	list_for_each(join, &group->joins, struct sa_join, link) {
		if (join->state & ~group->held) {
			ask_to_join(group, join);
			return;
		}
		wanted |= join->state;
		if (!join->is_granted)
			grant(group, join);
	}
	if (group->held & ~wanted)
		ask_to_leave(group, group->held & (uint8_t)~wanted);
	else if (list_empty(&group->joins))
		destroy(group);
}

static struct sa_group *find_group(const struct sa_client *client, const struct sa_join *join)
{
	const struct bytes mgid = field_bytes(sa_member_bytes(&join->record), SA_MEMBER_MGID);

	list_for_each(group, &client->groups, struct sa_group, link) {
		const struct bytes known =
			field_bytes(sa_member_bytes(&group->record), SA_MEMBER_MGID);

		if (mgid.data[0] && memcmp(known.data, mgid.data, mgid.length) == 0)
			return group;
	}
	return NULL;
}

int sa_join_start(struct sa_client *client, struct sa_join *join)
{
	struct sa_group *group = find_group(client, join);

	if (!group) {
		group = malloc(sizeof(*group));
		if (!group)
			return -ENOMEM;
		*group = (struct sa_group){ .client = client, .record = join->record };
		list_init(&group->joins);
		timer_init(&group->work, work);
		list_append(&client->groups, &group->link);
	}
	join->group = group;
	join->components |= LEAVE_COMPONENTS;
	join->state = field_get8(sa_member_bytes(&join->record), SA_MEMBER_JOIN_STATE);
	join->is_granted = false;
	list_append(&group->joins, &join->link);
	schedule(group);
	return 0;
}

void sa_join_leave(struct sa_join *join)
{
	if (!join->group)
		return;
	list_remove(&join->link);
	schedule(join->group);
	join->group = NULL;
}

static void sa_groups_rejoin(struct sa_client *client)
{
	list_for_each(group, &client->groups, struct sa_group, link) {
		if (list_empty(&group->joins))
			continue;
		sa_query_cancel(&group->query);
		group->held = 0;
		schedule(group);
	}
}

static void sa_groups_destroy(struct sa_client *client)
{
	list_for_each(group, &client->groups, struct sa_group, link)
		destroy(group);
}

#define TRY_TIMEOUT_MS 500U

static void finish(struct sa_client *client, const struct mad_request *request, int status,
		   struct bytes record)
{
	list_for_each(query, &client->queries, struct sa_query, link) {
		if (query->transaction != request->context)
			continue;
		list_remove(&query->link);
		query->client = NULL;
		query->done(query, status, record);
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

/* After any of these events, the SA may have forgotten the port. */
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
		   const struct sa_request *request, sa_query_done *done)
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
	*query = (struct sa_query){ client, .done = done, .transaction = transaction };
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
