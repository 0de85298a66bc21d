/* mgmt/sa/service_records.c: the services that ports register, for as long as their leases last. */
#include "mgmt/sa/internal.h"
#include "proto/mad/sa.h"

#include <errno.h>
#include <stdlib.h>

#define MANAGER_SERVICE_ID UINT64_C(0x1100d03c34822222)
#define MANAGER_SERVICE_NAME "verbfab subnet manager"
#define SERVICES_MAX 65536
#define IDENTITY (SA_COMPONENT(SA_SERVICE_ID) | SA_COMPONENT(SA_SERVICE_GID))
/* A service is known by its ID, GID and P_Key, with which the record starts. */
#define IDENTITY_BYTES (SA_SERVICE_RESERVED.offset / 8)

struct service {
	struct list link;
	uint64_t ends_ns;
	uint8_t record[SA_SERVICE_SIZE];
};

static struct bytes record_of(const struct service *service)
{
	return (struct bytes){ service->record, SA_SERVICE_SIZE };
}

static void drop(struct sa_services *services, struct service *service)
{
	list_remove(&service->link);
	services->count--;
	free(service);
}

static bool has_expired(const struct sm *sm, const struct service *service)
{
	return service->ends_ns <= sm->timers->now_ns;
}

/* Finds a service. It drops the expired ones that it passes, so leases need no timer. */
static struct service *look_up(struct sm *sm, const uint8_t *record)
{
	list_for_each(service, &sm->sa->services.all, struct service, link) {
		if (has_expired(sm, service))
			drop(&sm->sa->services, service);
		else if (memcmp(service->record, record, IDENTITY_BYTES) == 0)
			return service;
	}
	return NULL;
}

/* Replaces `service`, or adds one if that is NULL. Returns NULL if there is no room. */
static struct service *store(struct sm *sm, struct service *service, const uint8_t *record)
{
	if (!service) {
		service = sm->sa->services.count < SERVICES_MAX ? malloc(sizeof(*service)) : NULL;
		if (!service)
			return NULL;
		list_append(&sm->sa->services.all, &service->link);
		sm->sa->services.count++;
	}
	memcpy(service->record, record, SA_SERVICE_SIZE);

	const uint32_t lease = field_get32(record_of(service), SA_SERVICE_LEASE);

	service->ends_ns =
		lease == SA_LEASE_FOREVER ? TIME_NEVER : sm->timers->now_ns + lease * NS_PER_S;
	return service;
}

/* Offers a service with what is left of its lease. Only the trusted get its key (IBA C15-0.2.2). */
static bool offer(struct sa_query *query, const struct service *service)
{
	uint8_t data[SA_SERVICE_SIZE];
	const struct writable_bytes record = { data, sizeof(data) };

	if (!sa_matches(query, service->record))
		return true;
	memcpy(data, service->record, sizeof(data));
	if (service->ends_ns != TIME_NEVER)
		field_set(record, SA_SERVICE_LEASE,
			  (service->ends_ns - query->sm->timers->now_ns + NS_PER_S - 1) / NS_PER_S);
	if (!query->trusted)
		field_set_bytes(record, SA_SERVICE_KEY, "", 0);
	return sa_add(query, data);
}

/* One without a partition is for all to see. */
static bool is_visible(const struct sm *sm, struct port_ref port, struct bytes record)
{
	const uint16_t pkey = field_get16(record, SA_SERVICE_PKEY);

	return same_partition(pkey, 0) || policy_port_pkey(sm, port, pkey);
}

static uint16_t find(struct sa_query *query)
{
	list_for_each(service, &query->sm->sa->services.all, struct service, link)
		if (!has_expired(query->sm, service) &&
		    is_visible(query->sm, query->requester, record_of(service)) &&
		    !offer(query, service))
			break;
	return 0;
}

/* Gives the request's record, with defaults for what it leaves out, and the service that it names,
 * which only the holder of its key may change. */
static uint16_t read_request(struct sa_query *query, uint8_t *data, struct service **service)
{
	const struct writable_bytes record = { data, SA_SERVICE_SIZE };

	if (!sa_has(query, IDENTITY))
		return SA_STATUS_INSUFFICIENT_COMPONENTS;
	memcpy(data, query->record.data, SA_SERVICE_SIZE);
	if (!sa_has(query, SA_COMPONENT(SA_SERVICE_PKEY)))
		field_set(record, SA_SERVICE_PKEY, 0);
	if (!sa_has(query, SA_COMPONENT(SA_SERVICE_LEASE)))
		field_set(record, SA_SERVICE_LEASE, SA_LEASE_FOREVER);
	if (!sa_has(query, SA_COMPONENT(SA_SERVICE_KEY)))
		field_set_bytes(record, SA_SERVICE_KEY, "", 0);
	if (!is_visible(query->sm, query->requester, (struct bytes){ data, SA_SERVICE_SIZE }))
		return SA_STATUS_REQUEST_INVALID;
	query->compared = 0;
	*service = look_up(query->sm, data);
	if (!*service || query->trusted)
		return 0;

	const struct bytes key = field_bytes(record_of(*service), SA_SERVICE_KEY);

	return bytes_are_zero(key) || memcmp(key.data, field_writable(record, SA_SERVICE_KEY).data,
					     key.length) == 0
		       ? 0
		       : SA_STATUS_REQUEST_INVALID;
}

static uint16_t set(struct sa_query *query)
{
	uint8_t data[SA_SERVICE_SIZE];
	const struct bytes record = { data, sizeof(data) };
	struct service *service;
	const uint16_t status = read_request(query, data, &service);

	if (status)
		return status;

	const struct port_ref port = sa_port_of_gid(query->sm, field_bytes(record, SA_SERVICE_GID));

	if (port.node == NO_NODE || !is_visible(query->sm, port, record))
		return SA_STATUS_REQUEST_INVALID;
	service = store(query->sm, service, data);
	if (!service)
		return SA_STATUS_NO_RESOURCES;
	offer(query, service);
	return 0;
}

static uint16_t delete_service(struct sa_query *query)
{
	uint8_t data[SA_SERVICE_SIZE];
	struct service *service;
	const uint16_t status = read_request(query, data, &service);

	if (status)
		return status;
	if (!service)
		return SA_STATUS_NO_RECORDS;
	offer(query, service);
	drop(&query->sm->sa->services, service);
	return 0;
}

const struct sa_kind sa_service_kind = {
	.attribute = SA_ATTRIBUTE_SERVICE_RECORD,
	.layout = &SA_SERVICE_LAYOUT,
	.find = find,
	.set = set,
	.remove = delete_service,
};

void services_add_own(struct sm *sm)
{
	uint8_t data[SA_SERVICE_SIZE] = { 0 };
	const struct writable_bytes record = { data, sizeof(data) };

	field_set(record, SA_SERVICE_ID, MANAGER_SERVICE_ID);
	sa_write_gid(sm, sm->model.home, field_writable(record, SA_SERVICE_GID));
	field_set(record, SA_SERVICE_PKEY, POLICY_DEFAULT_PARTITION | POLICY_FULL_MEMBER);
	field_set(record, SA_SERVICE_LEASE, SA_LEASE_FOREVER);
	field_set_bytes(record, SA_SERVICE_NAME, MANAGER_SERVICE_NAME,
			strlen(MANAGER_SERVICE_NAME));
	if (!store(sm, look_up(sm, data), data))
		sm_trouble(sm, ENOMEM, "no room for the manager's service record");
}

void services_forget(struct sm *sm)
{
	list_for_each(service, &sm->sa->services.all, struct service, link)
		drop(&sm->sa->services, service);
}
