#include "uapi/ucma/channel.h"

#include "mgmt/cma/cma.h"
#include "uapi/ucma/marshal.h"
#include "uapi/ucma/reasons.h"

#include <stdlib.h>

struct event {
	struct list channel_link, id_link;
	struct user_id *id;
	struct user_id *child;
	struct user_membership *membership;
	struct rdma_ucm_event_resp response;
};

static struct user_id *user_id_of(struct cm_id *id)
{
	return container_of(id, struct user_id, id);
}

static void enqueue(struct channel *channel, struct event *event)
{
	list_append(&channel->events, &event->channel_link);
	channel->event_count++;
	readiness_raise(&channel->readiness);
}

static void dequeue(struct channel *channel, struct event *event)
{
	list_remove(&event->channel_link);
	if (!--channel->event_count)
		readiness_clear(&channel->readiness);
}

static struct event *event_create(struct user_id *id, const struct rdma_ucm_event_resp *response)
{
	struct event *event = malloc(sizeof(*event));

	if (!event)
		return NULL;
	*event = (struct event){ .id = id, .response = *response };
	event->response.uid = id->handle;
	event->response.id = id->id.number;
	list_append(&id->events, &event->id_link);
	enqueue(id->channel, event);
	return event;
}

static void event_free(struct event *event)
{
	dequeue(event->id->channel, event);
	list_remove(&event->id_link);
	free(event);
}

bool user_id_post(struct user_id *id, const struct rdma_ucm_event_resp *response)
{
	return event_create(id, response);
}

static bool report(struct cm_id *cm_id, const struct cm_id_event *cause)
{
	struct user_id *id = user_id_of(cm_id);
	struct rdma_ucm_event_resp response;

	/* What befalls a request before it is accepted shows when the accept fails. */
	if (!id->handle)
		return true;
	ucma_explain_event(id, cause);
	marshal_event(cause, (cause->child ?: cm_id)->qp_type, &response);

	struct event *event = event_create(id, &response);

	if (event && cause->child) {
		event->child = user_id_of(cause->child);
		event->response.id = cause->child->number;
		list_remove(&event->child->link);
		id->backlog--;
	} else if (event && cause->membership) {
		event->membership =
			container_of(cause->membership, struct user_membership, membership);
		event->response.uid = event->membership->handle;
		event->response.id = cause->membership->number;
	}
	return event;
}

static struct cm_id *spawn(struct cm_id *listener)
{
	struct user_id *parent = user_id_of(listener);
	struct user_id *child = parent->backlog && parent->handle
					? user_id_create(parent->channel, listener->port_space,
							 listener->qp_type, listener->pid)
					: NULL;

	return child ? &child->id : NULL;
}

static void discard(struct cm_id *child)
{
	user_id_destroy(user_id_of(child));
}

struct user_id *user_id_create(struct channel *channel, enum rdma_ucm_port_space port_space,
			       enum ibv_qp_type qp_type, int32_t pid)
{
	static const struct cm_id_ops ops = { report, spawn, discard };
	struct user_id *id = calloc(1, sizeof(*id));

	if (!id || cm_id_init(&id->id, &ops, channel->file.node, port_space, qp_type)) {
		free(id);
		return NULL;
	}
	id->id.pid = pid;
	id->channel = channel;
	list_init(&id->events);
	list_append(&channel->ids, &id->link);
	return id;
}

void user_membership_destroy(struct user_membership *membership)
{
	list_for_each(event, &user_id_of(membership->membership.id)->events, struct event, id_link)
		if (event->membership == membership)
			event_free(event);
	cm_id_leave(&membership->membership);
	free(membership);
}

static void free_id(struct user_id *id)
{
	list_for_each(event, &id->events, struct event, id_link)
		event_free(event);
	list_for_each(membership, &id->id.memberships, struct user_membership, membership.link)
		user_membership_destroy(membership);
	cm_id_release(&id->id);
	list_remove(&id->link);
	free(id);
}

void user_id_destroy(struct user_id *id)
{
	list_for_each(event, &id->events, struct event, id_link)
		if (event->child)
			free_id(event->child);
	free_id(id);
}

void user_id_migrate(struct user_id *id, struct channel *to)
{
	list_for_each(event, &id->events, struct event, id_link) {
		dequeue(id->channel, event);
		enqueue(to, event);
		if (event->child)
			event->child->channel = to;
	}
	list_remove(&id->link);
	list_append(&to->ids, &id->link);
	id->channel = to;
}

static struct event *oldest(const struct channel *channel)
{
	return container_of(channel->events.next, struct event, channel_link);
}

const struct rdma_ucm_event_resp *channel_peek(const struct channel *channel)
{
	return list_empty(&channel->events) ? NULL : &oldest(channel)->response;
}

void channel_consume(struct channel *channel)
{
	struct event *event = oldest(channel);

	event->id->events_reported++;
	if (event->membership)
		event->membership->events_reported++;
	if (event->child) {
		event->id->backlog++;
		list_append(&channel->ids, &event->child->link);
	}
	event_free(event);
}
