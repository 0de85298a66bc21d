#include "mgmt/cma/sa/group.h"

#include "core/registry.h"

#include <errno.h>
#include <stdlib.h>

/* A new manager answers nothing until its first sweep is over. */
#define JOIN_TIMEOUT_MS 30000
#define LEAVE_TIMEOUT_MS 3000
#define LEAVE_COMPONENTS                                                                           \
	(SA_COMPONENT(SA_MEMBER_MGID) | SA_COMPONENT(SA_MEMBER_PORT_GID) |                         \
	 SA_COMPONENT(SA_MEMBER_JOIN_STATE))

/* It has one query under way at a time, so that joins and leaves arrive in order. */
struct sa_group {
	struct sa_client *client;
	struct list link;
	struct list joins;
	struct sa_member_record record; /* the administrator's last */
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

static void answer_join(struct sa_query *query, int status, struct bytes record)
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

static void answer_leave(struct sa_query *query, int status UNUSED, struct bytes record UNUSED)
{
	schedule(container_of(query, struct sa_group, query));
}

static int ask(struct sa_group *group, struct sa_request request, struct sa_member_record record,
	       sa_answer *answer)
{
	const struct port *port = hca_port(group->client->device->hca, group->client->port);

	field_set(sa_member_writable(&record), SA_MEMBER_JOIN_STATE, group->asked);
	field_set_bytes(sa_member_writable(&record), SA_MEMBER_PORT_GID, &port->gids[0].gid,
			sizeof(union ibv_gid));
	request.attribute = SA_ATTRIBUTE_MCMEMBER_RECORD;
	request.record = sa_member_bytes(&record);
	return sa_query_start(group->client, &group->query, &request, answer);
}

static void ask_to_join(struct sa_group *group, const struct sa_join *join)
{
	const struct sa_request request = { MAD_METHOD_SET, .components = join->components,
					    .timeout_ms = JOIN_TIMEOUT_MS };

	group->asked = join->state;

	const int status = ask(group, request, join->record, answer_join);

	if (status)
		answer_join(&group->query, status, (struct bytes){ NULL, 0 });
}

static void ask_to_leave(struct sa_group *group, uint8_t states)
{
	const struct sa_request request = { SA_METHOD_DELETE, .components = LEAVE_COMPONENTS,
					    .timeout_ms = LEAVE_TIMEOUT_MS };

	group->asked = states;
	group->held &= (uint8_t)~states;
	if (ask(group, request, group->record, answer_leave))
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

void sa_groups_rejoin(struct sa_client *client)
{
	list_for_each(group, &client->groups, struct sa_group, link) {
		if (list_empty(&group->joins))
			continue;
		sa_query_cancel(&group->query);
		group->held = 0;
		schedule(group);
	}
}

void sa_groups_destroy(struct sa_client *client)
{
	list_for_each(group, &client->groups, struct sa_group, link)
		destroy(group);
}
