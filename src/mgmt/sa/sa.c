/* mgmt/sa/sa.c: the subnet administrator (SA, IBA 15). It hands each query to its kind of record,
 * and sends the response. */
#include "mgmt/sa/sa.h"
#include "datapath/qp.h"

#include "mgmt/sa/internal.h"
#include "proto/mad/mad.h"

#include <stdlib.h>

/* ClassPortInfo says what the SA can do (IBA 15.2.1.3). */

enum {
	CAN_MULTICAST = 1 << 9,
	CAN_MATCH_CAPABILITIES = 1 << 13,
};

enum {
	CAN2_MULTICAST_TOP = 1 << 3,
	CAN2_FULL_PORT_INFO = 1 << 6,
	CAN2_EXTENDED_SPEEDS = 1 << 7,
	CAN2_MATCH_CAPABILITIES2 = 1 << 10,
	CAN2_SEND_ONLY_FULL_MEMBER = 1 << 12,
	CAN2_WIDTH_2X = 1 << 13,
	CAN2_HDR = 1 << 15,
	CAN2_NDR = 1 << 17,
};

#define RESPONSE_TIME_268_MS 16

static uint16_t find_class(struct sa_query *query)
{
	uint8_t record[CLASS_PORT_INFO_SIZE] = { 0 };
	const struct writable_bytes to = { record, sizeof(record) };

	if (query->method != MAD_METHOD_GET)
		return MAD_STATUS_BAD_ATTRIBUTE;
	field_set(to, CLASS_PORT_INFO_BASE_VERSION, MAD_BASE_VERSION_IB);
	field_set(to, CLASS_PORT_INFO_CLASS_VERSION, SA_CLASS_VERSION);
	field_set(to, CLASS_PORT_INFO_CAPABILITIES, CAN_MULTICAST | CAN_MATCH_CAPABILITIES);
	field_set(to, CLASS_PORT_INFO_CAPABILITIES2,
		  CAN2_MULTICAST_TOP | CAN2_FULL_PORT_INFO | CAN2_EXTENDED_SPEEDS |
			  CAN2_MATCH_CAPABILITIES2 | CAN2_SEND_ONLY_FULL_MEMBER | CAN2_WIDTH_2X |
			  CAN2_HDR | CAN2_NDR);
	field_set(to, CLASS_PORT_INFO_RESPONSE_TIME, RESPONSE_TIME_268_MS);
	field_set(to, CLASS_PORT_INFO_REDIRECT_QPN, GSI_QPN);
	field_set(to, CLASS_PORT_INFO_REDIRECT_QKEY, GSI_QKEY);
	field_set(to, CLASS_PORT_INFO_TRAP_QKEY, GSI_QKEY);
	sa_add(query, record);
	return 0;
}

static const struct sa_kind sa_class_kind = {
	.attribute = SA_ATTRIBUTE_CLASS_PORT_INFO,
	.layout = &CLASS_PORT_INFO_LAYOUT,
	.find = find_class,
};

/* Holds every linear table of 11,664 hosts, or every path among 700. */
#define RESPONSE_BYTES_MAX (32 << 20)

static const struct sa_kind *const kinds[] = {
	&sa_path_kind,	      &sa_class_kind,	   &sa_node_kind,   &sa_port_kind,
	&sa_switch_kind,      &sa_link_kind,	   &sa_linear_kind, &sa_random_kind,
	&sa_multicast_kind,   &sa_pkey_kind,	   &sa_guid_kind,   &sa_sl_to_vl_kind,
	&sa_arbitration_kind, &sa_manager_kind,	   &sa_member_kind, &sa_service_kind,
	&sa_inform_kind,      &sa_subscriber_kind,
};

uint64_t sa_inner_component(const struct sa_kind *kind, const struct field *field)
{
	size_t index = 0;

	while (!kind->inner[index] || kind->inner[index]->offset != field->offset)
		index++;
	return UINT64_C(1) << (kind->layout->field_count + index);
}

static bool fields_equal(struct bytes a, struct bytes b, struct field field)
{
	if (field.width <= 64)
		return field_get(a, field) == field_get(b, field);
	return memcmp(field_bytes(a, field).data, field_bytes(b, field).data, field.width / 8) == 0;
}

bool sa_matches(const struct sa_query *query, const uint8_t *record)
{
	const struct sa_kind *kind = query->kind;
	const size_t own = kind->layout->field_count;
	const struct bytes given = { record, kind->layout->size };

	for (uint64_t left = query->compared; left; left &= left - 1) {
		const size_t index = (size_t)__builtin_ctzll(left);

		if (index >= own + kind->inner_count)
			break;

		const struct field *field =
			index < own ? kind->layout->fields[index] : kind->inner[index - own];
		const size_t offset = index < own ? 0 : kind->inner_offset;

		if (field && !fields_equal(bytes_after(given, offset),
					   bytes_after(query->record, offset), *field))
			return false;
	}
	return true;
}

static size_t record_stride(const struct sa_query *query)
{
	return align_up(query->kind->layout->size, 8);
}

static bool grow_response(struct sa_query *query)
{
	const size_t most = RESPONSE_BYTES_MAX / record_stride(query);
	const size_t capacity = MIN(MAX(4 * query->capacity, 4), most);

	if (capacity == query->capacity)
		return false;

	uint8_t *response =
		realloc(query->response, SA_HEADER_SIZE + capacity * record_stride(query));

	if (!response)
		return false;
	query->response = response;
	query->capacity = capacity;
	return true;
}

bool sa_add(struct sa_query *query, const uint8_t *record)
{
	const size_t size = query->kind->layout->size, stride = record_stride(query);

	if (query->count && query->method != SA_METHOD_GET_TABLE)
		query->overflow = SA_STATUS_TOO_MANY_RECORDS;
	else if (query->count == query->capacity && !grow_response(query))
		query->overflow = SA_STATUS_NO_RESOURCES;
	if (query->overflow)
		return false;

	uint8_t *place = query->response + SA_HEADER_SIZE + query->count++ * stride;

	memcpy(place, record, size);
	memset(place + size, 0, stride - size);
	return true;
}

static void write_headers(const struct sa_query *query, struct writable_bytes response,
			  uint16_t status)
{
	const uint8_t method = query->method == MAD_METHOD_SET ? MAD_METHOD_GET : query->method;

	memcpy(response.data, query->mad.data, MAD_HEADER_SIZE);
	memset(response.data + MAD_HEADER_SIZE, 0, SA_HEADER_SIZE - MAD_HEADER_SIZE);
	field_set(response, MAD_METHOD, method | MAD_METHOD_RESPONSE_BIT);
	field_set(response, MAD_STATUS, status);
	field_set(response, SA_COMPONENT_MASK, query->mask);
	if (status)
		return;
	if (query->count)
		field_set(response, SA_ATTRIBUTE_OFFSET, record_stride(query) / 8);
	if (query->method == SA_METHOD_GET_TABLE) {
		field_set(response, RMPP_VERSION, RMPP_VERSION_1);
		field_set(response, RMPP_TYPE, RMPP_TYPE_DATA);
		field_set(response, RMPP_ACTIVE, 1);
	}
}

void sa_respond(struct sa_query *query, uint16_t status)
{
	const bool is_table = query->method == SA_METHOD_GET_TABLE;
	uint8_t single[MAD_SIZE] = { 0 };
	struct writable_bytes response = { single, sizeof(single) };
	struct sm_port *port = query->sm->port;

	if (!status)
		status = query->overflow;
	if (!status && !is_table && !query->count)
		status = SA_STATUS_NO_RECORDS;

	if (status)
		memcpy(single, query->mad.data, MAD_SIZE);
	else if (!is_table)
		memcpy(single + SA_HEADER_SIZE, query->response + SA_HEADER_SIZE,
		       record_stride(query));
	else
		response = (struct writable_bytes){ query->response ?: single,
						    SA_HEADER_SIZE +
							    query->count * record_stride(query) };
	write_headers(query, response, status);
	/* A response that cannot be sent is as one that is lost: the client asks again. */
	port->send(port, query->from, (struct bytes){ response.data, response.length }, 0);
	free(query->response);
	query->response = NULL;
}

void sa_hold(struct sa_held_query *held, const struct sa_query *query)
{
	held->query = *query;
	held->from = *query->from;
	memcpy(held->mad, query->mad.data, MAD_SIZE);
	held->query.from = &held->from;
	held->query.mad.data = held->mad;
	held->query.record.data = held->mad + SA_HEADER_SIZE;
}

static const struct sa_kind *find_kind(uint16_t attribute)
{
	for (size_t index = 0; index < ARRAY_SIZE(kinds); index++)
		if (kinds[index]->attribute == attribute)
			return kinds[index];
	return NULL;
}

static uint16_t dispatch(struct sa_query *query)
{
	static const struct sa_kind unknown;
	const struct sa_kind *kind = find_kind(field_get16(query->mad, MAD_ATTRIBUTE)) ?: &unknown;
	sa_server *handler;

	if (field_get(query->mad, MAD_BASE_VERSION) != MAD_BASE_VERSION_IB ||
	    field_get(query->mad, MAD_CLASS_VERSION) != SA_CLASS_VERSION)
		return MAD_STATUS_BAD_VERSION;
	switch (query->method) {
	case MAD_METHOD_GET:
	case SA_METHOD_GET_TABLE:
		handler = kind->find;
		break;
	case MAD_METHOD_SET:
		handler = kind->set;
		break;
	case SA_METHOD_DELETE:
		handler = kind->remove;
		break;
	default:
		return MAD_STATUS_BAD_METHOD;
	}
	if (!handler)
		return MAD_STATUS_BAD_ATTRIBUTE;
	query->kind = kind;
	query->record = (struct bytes){ sa_data(query->mad).data, kind->layout->size };
	return handler(query);
}

/* Only a master responds to a request. */
static void receive(struct sm *sm, const struct sm_address *from, struct bytes mad)
{
	const uint64_t key = field_get(mad, SA_SM_KEY);
	/* A request that came by RMPP may be shorter than a MAD. */
	uint8_t padded[MAD_SIZE] = { 0 };
	struct sa_query query = {
		.sm = sm,
		.from = from,
		.requester = model_find_lid(&sm->model, from->lid),
		.mad = { padded, sizeof(padded) },
		.method = field_get8(mad, MAD_METHOD),
		.modifier = field_get32(mad, MAD_MODIFIER),
		.trusted = key != 0,
		.mask = field_get(mad, SA_COMPONENT_MASK),
		.compared = field_get(mad, SA_COMPONENT_MASK),
	};

	if (query.method == MAD_METHOD_REPORT_RESPONSE)
		subscriptions_receive(sm, mad);
	if (sm->state != SM_STATE_MASTER || mad.length < SA_HEADER_SIZE || mad_is_response(mad))
		return;
	/* A wrong key gets no response (IBA 15.4.1). A port that is not known yet will ask again.
	 */
	if ((key && key != sm->options.sm_key) || query.requester.node == NO_NODE)
		return;
	memcpy(padded, mad.data, MIN(mad.length, sizeof(padded)));

	const uint16_t status = dispatch(&query);

	if (status != SA_STATUS_LATER)
		sa_respond(&query, status);
}

static void swept(struct sm *sm)
{
	services_add_own(sm);
	subscriptions_review(sm);
}

static void forget_clients(struct sm *sm)
{
	subscriptions_forget(sm);
	services_forget(sm);
}

static int create(struct sm *sm)
{
	sm->sa = calloc(1, sizeof(*sm->sa));
	if (!sm->sa)
		return -ENOMEM;
	readings_init(&sm->sa->readings);
	list_init(&sm->sa->services.all);
	list_init(&sm->sa->subscriptions.all);
	list_init(&sm->sa->held);
	return 0;
}

static void destroy(struct sm *sm)
{
	members_release_responses(sm, UINT64_MAX, false);
	forget_clients(sm);
	readings_release(sm);
	free(sm->sa->subscriptions.in_service);
	free(sm->sa);
}

const struct sm_sa_ops sa_ops = {
	.create = create,
	.destroy = destroy,
	.receive = receive,
	.trapped = subscriptions_forward,
	.group_changed = subscriptions_announce,
	.groups_settled = members_release_responses,
	.swept = swept,
	.resigned = forget_clients,
};
