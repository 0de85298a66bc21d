#include "core/mcast.h"

#include "core/registry.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

struct membership {
	struct list link;
	struct mcast_group *group;
	uint16_t lid;
};

/* A group begins with its GID, so a GID serves as the key. */
static int compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(union ibv_gid));
}

struct mcast_group *mcast_find(const struct device *device, const union ibv_gid *gid)
{
	struct mcast_group **found = tfind(gid, &device->groups, compare);

	return found ? *found : NULL;
}

static int tell_network(const struct device *device, const union ibv_gid *gid, bool joined)
{
	const struct registry_hooks *hooks = &device->registry->hooks;

	return hooks->join_group ? hooks->join_group(device, gid, joined) : 0;
}

static void destroy_group(struct device *device, struct mcast_group *group)
{
	tell_network(device, &group->gid, false);
	tdelete(group, &device->groups, compare);
	device->group_count--;
	free(group);
}

static int create_group(struct device *device, const union ibv_gid *gid,
			struct mcast_group **created)
{
	struct mcast_group *group = malloc(sizeof(*group));

	if (!group)
		return -ENOMEM;
	group->gid = *gid;
	group->count = 0;
	if (!tsearch(group, &device->groups, compare)) {
		free(group);
		return -ENOMEM;
	}
	device->group_count++;

	const int status = tell_network(device, gid, true);

	if (!status) {
		*created = group;
		return 0;
	}
	destroy_group(device, group);
	decline(device, -status,
		"the host cannot join the group on the wire's interface: %s; check that "
		"`ip link` shows MULTICAST there, and that `ulimit -n` allows a socket more",
		strerror(-status));
	return status;
}

static struct membership *find_membership(const struct qp_record *record, const union ibv_gid *gid)
{
	list_for_each(membership, &record->memberships, struct membership, link)
		if (gid_equal(&membership->group->gid, gid))
			return membership;
	return NULL;
}

int mcast_attach(struct qp_record *record, const union ibv_gid *gid, uint16_t lid)
{
	struct device *device = record->resource.context->device;
	struct mcast_group *group = mcast_find(device, gid);

	if (record->qp->service.is_connected || !gid_is_multicast(gid))
		return decline(device, EINVAL,
			       "only a UD queue pair can attach, and only to a GID that begins "
			       "with ff; check both");
	if (device->hca->ports[0].traits.has_lids && !lid_is_multicast(lid))
		return decline(
			device, EINVAL,
			"LID %#x is not a multicast LID; use the group's, from 0xc000 to 0xfffe",
			lid);
	if (find_membership(record, gid))
		return 0;
	if (!group && device->group_count == device_limit(device, LIMIT_GROUPS))
		return blame_limit(device, LIMIT_GROUPS,
				   decline(device, ENOMEM,
					   "the device has its max_mcast_grp of %u groups already; "
					   "detach from one first",
					   device->group_count));
	if (group && group->count == device_limit(device, LIMIT_GROUP_MEMBERS))
		return blame_limit(device, LIMIT_GROUP_MEMBERS,
				   decline(device, ENOMEM,
					   "the group has its max_mcast_qp_attach of %u queue "
					   "pairs already; detach one first",
					   group->count));

	struct membership *membership = malloc(sizeof(*membership));

	if (!membership)
		return -ENOMEM;

	const int status = group ? 0 : create_group(device, gid, &group);

	if (status) {
		free(membership);
		return status;
	}
	membership->group = group;
	membership->lid = lid;
	list_append(&record->memberships, &membership->link);
	group->qps[group->count++] = record->qp;
	record->resource.users++;
	device->registry->membership_changes++;
	return 0;
}

static void leave(struct qp_record *record, struct membership *membership)
{
	struct device *device = record->resource.context->device;
	struct mcast_group *group = membership->group;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < group->count; i++)
		if (group->qps[i] != record->qp)
			group->qps[kept++] = group->qps[i];
	group->count = kept;
	if (!kept)
		destroy_group(device, group);
	list_remove(&membership->link);
	free(membership);
	record->resource.users--;
	device->registry->membership_changes++;
}

int mcast_detach(struct qp_record *record, const union ibv_gid *gid, uint16_t lid)
{
	struct membership *membership = find_membership(record, gid);

	if (!membership || membership->lid != lid)
		return decline(record->resource.context->device, EINVAL,
			       "the queue pair is not attached to that group; pass the GID and "
			       "the LID that ibv_attach_mcast got");
	leave(record, membership);
	return 0;
}

void mcast_detach_all(struct qp_record *record)
{
	list_for_each(membership, &record->memberships, struct membership, link)
		leave(record, membership);
}
