/* mgmt/sa/group_paths.c: the path to a multicast group, which is made of the group's own values. */
#include "mgmt/sa/groups.h"
#include "mgmt/sa/kinds.h"
#include "mgmt/sm/policy.h"

#define MUST_MATCH                                                                                 \
	(SA_COMPONENT(SA_PATH_DLID) | SA_COMPONENT(SA_PATH_PKEY) | SA_COMPONENT(SA_PATH_SL) |      \
	 SA_COMPONENT(SA_PATH_FLOW_LABEL) | SA_COMPONENT(SA_PATH_HOP_LIMIT) |                      \
	 SA_COMPONENT(SA_PATH_TRAFFIC_CLASS))

static const struct {
	const struct field *path, *group;
} inherited[] = {
	{ &SA_PATH_DLID, &SA_MEMBER_MLID },
	{ &SA_PATH_FLOW_LABEL, &SA_MEMBER_FLOW_LABEL },
	{ &SA_PATH_HOP_LIMIT, &SA_MEMBER_HOP_LIMIT },
	{ &SA_PATH_TRAFFIC_CLASS, &SA_MEMBER_TRAFFIC_CLASS },
	{ &SA_PATH_PKEY, &SA_MEMBER_PKEY },
	{ &SA_PATH_SL, &SA_MEMBER_SL },
	{ &SA_PATH_MTU, &SA_MEMBER_MTU },
	{ &SA_PATH_RATE, &SA_MEMBER_RATE },
	{ &SA_PATH_LIFE_TIME, &SA_MEMBER_LIFE_TIME },
};

void sa_offer_group_path(struct sa_query *query, const struct port_ref *source)
{
	const struct group *group =
		sa_group_find(query->sm, field_bytes(query->record, SA_PATH_DGID));
	uint8_t record[SA_PATH_SIZE];
	const struct writable_bytes to = { record, sizeof(record) };

	if (!group || (source && !group_find_member(group, *source)) ||
	    !policy_port_pkey(query->sm, query->requester,
			      field_get16(group_record(group), SA_MEMBER_PKEY)))
		return;
	memcpy(record, query->record.data, sizeof(record));
	for (size_t index = 0; index < ARRAY_SIZE(inherited); index++)
		field_set(to, *inherited[index].path,
			  field_get(group_record(group), *inherited[index].group));
	field_set(to, SA_PATH_MTU_SELECTOR, SA_SELECTOR_EXACTLY);
	field_set(to, SA_PATH_RATE_SELECTOR, SA_SELECTOR_EXACTLY);
	field_set(to, SA_PATH_LIFE_TIME_SELECTOR, SA_SELECTOR_EXACTLY);
	field_set(to, SA_PATH_REVERSIBLE, 0);
	field_set(to, SA_PATH_COUNT, 1);
	query->compared &= MUST_MATCH;
	sa_offer(query, record);
}
