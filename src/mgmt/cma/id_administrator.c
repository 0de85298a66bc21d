#include "mgmt/cma/id_administrator.h"

#include "mgmt/cma/ipoib.h"

#include <errno.h>

#define PATH_COMPONENTS                                                                            \
	(SA_COMPONENT(SA_PATH_SERVICE_ID_HIGH) | SA_COMPONENT(SA_PATH_SERVICE_ID_LOW) |            \
	 SA_COMPONENT(SA_PATH_DGID) | SA_COMPONENT(SA_PATH_SGID) | SA_COMPONENT(SA_PATH_PKEY) |    \
	 SA_COMPONENT(SA_PATH_REVERSIBLE) | SA_COMPONENT(SA_PATH_COUNT))
/* What it takes to make a group (IBA o15-0.2.2). */
#define GROUP_COMPONENTS                                                                           \
	(SA_COMPONENT(SA_MEMBER_PKEY) | SA_COMPONENT(SA_MEMBER_QKEY) |                             \
	 SA_COMPONENT(SA_MEMBER_SL) | SA_COMPONENT(SA_MEMBER_FLOW_LABEL) |                         \
	 SA_COMPONENT(SA_MEMBER_TRAFFIC_CLASS))
#define IPOIB_GROUP_COMPONENTS                                                                     \
	(SA_COMPONENT(SA_MEMBER_RATE) | SA_COMPONENT(SA_MEMBER_RATE_SELECTOR) |                    \
	 SA_COMPONENT(SA_MEMBER_MTU) | SA_COMPONENT(SA_MEMBER_MTU_SELECTOR) |                      \
	 SA_COMPONENT(SA_MEMBER_HOP_LIMIT))
#define FLOW_INFO_CLASS_SHIFT 20

struct cm_path cm_path_of_record(struct bytes record)
{
	struct cm_path path = { .slid = field_get32(record, SA_PATH_SLID),
				.dlid = field_get32(record, SA_PATH_DLID),
				.flow_label = field_get32(record, SA_PATH_FLOW_LABEL),
				.pkey = field_get16(record, SA_PATH_PKEY),
				.hop_limit = field_get8(record, SA_PATH_HOP_LIMIT),
				.traffic_class = field_get8(record, SA_PATH_TRAFFIC_CLASS),
				.sl = field_get8(record, SA_PATH_SL),
				.rate = field_get8(record, SA_PATH_RATE),
				.mtu = field_get8(record, SA_PATH_MTU),
				.packet_life_time = field_get8(record, SA_PATH_LIFE_TIME) };

	field_get_bytes(record, SA_PATH_SGID, &path.sgid, sizeof(path.sgid));
	field_get_bytes(record, SA_PATH_DGID, &path.dgid, sizeof(path.dgid));
	return path;
}

struct cm_path cm_path_of_join(const struct cm_id *id, const struct sa_join *join)
{
	const struct bytes record = sa_member_bytes(&join->record);
	struct cm_path path = { .sgid = id->place.gid,
				.dlid = field_get32(record, SA_MEMBER_MLID),
				.flow_label = field_get32(record, SA_MEMBER_FLOW_LABEL),
				.hop_limit = field_get8(record, SA_MEMBER_HOP_LIMIT),
				.traffic_class = field_get8(record, SA_MEMBER_TRAFFIC_CLASS),
				.sl = field_get8(record, SA_MEMBER_SL),
				.rate = field_get8(record, SA_MEMBER_RATE) };

	field_get_bytes(record, SA_MEMBER_MGID, &path.dgid, sizeof(path.dgid));
	return path;
}

static struct sa_client *client_of(const struct cm_id *id)
{
	return sa_client_of(&id->cma->sa_clients, id->place.device, id->place.port);
}

/* Each family has its own way to ask for a quality of service. Returns the component. */
static uint64_t write_class(struct writable_bytes record, const struct cm_id *id)
{
	if (id->source.family == AF_INET) {
		field_set(record, SA_PATH_QOS_CLASS, id->type_of_service);
		return SA_COMPONENT(SA_PATH_QOS_CLASS);
	}

	const uint32_t flow_info = ntohl(id->source.family == AF_IB ? id->source.ib.sib_flowinfo
								    : id->source.in6.sin6_flowinfo);

	field_set(record, SA_PATH_TRAFFIC_CLASS, flow_info >> FLOW_INFO_CLASS_SHIFT);
	return SA_COMPONENT(SA_PATH_TRAFFIC_CLASS);
}

int cm_id_ask_path(struct cm_id *id, uint32_t timeout_ms, sa_answer *answer)
{
	const uint64_t service_id = cm_id_service(id, &id->destination);
	struct sa_client *client = client_of(id);
	uint8_t data[SA_PATH_SIZE] = { 0 };
	const struct writable_bytes record = { data, sizeof(data) };
	const struct sa_request request = { MAD_METHOD_GET,
					    SA_ATTRIBUTE_PATH_RECORD,
					    PATH_COMPONENTS | write_class(record, id),
					    { data, sizeof(data) },
					    timeout_ms };

	field_set(record, SA_PATH_SERVICE_ID_HIGH, service_id >> 32);
	field_set(record, SA_PATH_SERVICE_ID_LOW, service_id);
	field_set_bytes(record, SA_PATH_DGID, &id->path.dgid, sizeof(id->path.dgid));
	field_set_bytes(record, SA_PATH_SGID, &id->path.sgid, sizeof(id->path.sgid));
	field_set(record, SA_PATH_PKEY, id->path.pkey);
	field_set(record, SA_PATH_REVERSIBLE, true);
	field_set(record, SA_PATH_COUNT, 1);
	return client ? sa_query_start(client, &id->path_query, &request, answer) : -ENOMEM;
}

static int start_join(struct cm_id *id, struct sa_join *join, const union ibv_gid *mgid,
		      enum sa_join_kind kind)
{
	const struct writable_bytes record = sa_member_writable(&join->record);
	struct sa_client *client = client_of(id);

	field_set_bytes(record, SA_MEMBER_MGID, mgid, sizeof(*mgid));
	field_set(record, SA_MEMBER_MLID, 0);
	field_set(record, SA_MEMBER_PKEY, id->path.pkey | PKEY_FULL_MEMBER);
	field_set(record, SA_MEMBER_JOIN_STATE, 1U << kind);
	return client ? sa_join_start(client, join) : -ENOMEM;
}

int cm_id_join_broadcast(struct cm_id *id, struct sa_join *join, sa_join_handler *handler)
{
	const union ibv_gid mgid = ipoib_broadcast_mgid(id->path.pkey);

	sa_join_leave(join);
	*join = (struct sa_join){ .components = SA_COMPONENT(SA_MEMBER_PKEY), .handler = handler };
	return start_join(id, join, &mgid, SA_JOIN_FULL);
}

int cm_id_join_group(struct cm_membership *membership, sa_join_handler *handler)
{
	struct cm_id *id = membership->id;
	struct sa_join *join = &membership->join;

	*join = (struct sa_join){ membership->broadcast.record, GROUP_COMPONENTS,
				  .handler = handler };
	if (id->port_space == RDMA_PS_IPOIB)
		join->components |= IPOIB_GROUP_COMPONENTS;
	field_set(sa_member_writable(&join->record), SA_MEMBER_QKEY, id->qkey);
	return start_join(id, join, &membership->mgid,
			  membership->send_only ? SA_JOIN_SEND_ONLY_FULL : SA_JOIN_FULL);
}
