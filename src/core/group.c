#include "core/group.h"

#include "core/refusal.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

struct membership {
	struct list link;
	struct group *group;
	uint16_t lid;
};

/* A group begins with its GID, so a GID serves as the key. */
static int compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(union ibv_gid));
}

struct group *group_find(const struct device *device, const union ibv_gid *gid)
{
	struct group **found = tfind(gid, &device->groups, compare);

	return found ? *found : NULL;
}

static struct group *create_group(struct device *device, const union ibv_gid *gid)
{
	struct group *group = device->group_count < device_limit(device, LIMIT_GROUPS)
				      ? malloc(sizeof(*group))
				      : NULL;

	if (!group)
		return NULL;
	group->gid = *gid;
	group->count = 0;
	if (!tsearch(group, &device->groups, compare)) {
		free(group);
		return NULL;
	}
	device->group_count++;
	return group;
}

static struct membership *find_membership(const struct qp_record *record, const union ibv_gid *gid)
{
	list_for_each(membership, &record->memberships, struct membership, link)
		if (gid_equal(&membership->group->gid, gid))
			return membership;
	return NULL;
}

int group_attach(struct qp_record *record, const union ibv_gid *gid, uint16_t lid)
{
	struct device *device = record->resource.context->device;
	struct group *group = group_find(device, gid);

	if (record->qp->type != IBV_QPT_UD || !gid_is_multicast(gid))
		return decline(device, EINVAL,
			       "only a UD queue pair can attach, and only to a GID that begins "
			       "with ff; check both");
	if (!port_is_roce(&device->hca->ports[0]) && !lid_is_multicast(lid))
		return decline(
			device, EINVAL,
			"LID %#x is not a multicast LID; use the group's, from 0xc000 to 0xfffe",
			lid);
	if (find_membership(record, gid))
		return 0;

	struct membership *membership = malloc(sizeof(*membership));

	if (membership && !group)
		group = create_group(device, gid);
	if (!membership || !group || group->count == device_limit(device, LIMIT_GROUP_MEMBERS)) {
		free(membership);
		return -ENOMEM;
	}
	membership->group = group;
	membership->lid = lid;
	list_append(&record->memberships, &membership->link);
	group->qps[group->count++] = record->qp;
	record->resource.users++;
	return 0;
}

static void leave(struct qp_record *record, struct membership *membership)
{
	struct device *device = record->resource.context->device;
	struct group *group = membership->group;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < group->count; i++)
		if (group->qps[i] != record->qp)
			group->qps[kept++] = group->qps[i];
	group->count = kept;
	if (!kept) {
		tdelete(group, &device->groups, compare);
		device->group_count--;
		free(group);
	}
	list_remove(&membership->link);
	free(membership);
	record->resource.users--;
}

int group_detach(struct qp_record *record, const union ibv_gid *gid, uint16_t lid)
{
	struct membership *membership = find_membership(record, gid);

	if (!membership || membership->lid != lid)
		return decline(record->resource.context->device, EINVAL,
			       "the queue pair is not attached to that group; pass the GID and "
			       "the LID that ibv_attach_mcast got");
	leave(record, membership);
	return 0;
}

void groups_detach_all(struct qp_record *record)
{
	list_for_each(membership, &record->memberships, struct membership, link)
		leave(record, membership);
}
