/* An rdma_cm file's identifiers and their unread events. */
#include "mgmt/stack.h"
#include "uapi/ucma/ucma.h"

#include <stdlib.h>

struct event {
	struct list channel_link, id_link;
	struct user_id *id;
	struct user_id *child;
	uint64_t due_ns; /* when it may be read */
	struct user_membership *membership;
	struct rdma_ucm_event_resp response;
};

static struct user_id *user_id_of(struct cma_id *id)
{
	return container_of(id, struct user_id, id);
}

static struct event *oldest(const struct channel *channel)
{
	return container_of(channel->events.next, struct event, channel_link);
}

static struct timers *timers_of(const struct channel *channel)
{
	return &channel->file.node->fabric->registry->loop->timers;
}

static void become_readable(struct timer *timer)
{
	readiness_raise(&container_of(timer, struct channel, timer)->readiness);
}

/* Under --chaos a channel is readable only once its oldest event is due. */
static void await_oldest(struct channel *channel)
{
	struct timers *timers = timers_of(channel);

	timer_cancel(timers, &channel->timer);
	if (!channel->event_count)
		return;
	if (oldest(channel)->due_ns <= timers->now_ns) {
		readiness_raise(&channel->readiness);
		return;
	}
	readiness_clear(&channel->readiness);
	timer_init(&channel->timer, become_readable);
	timer_arm(timers, &channel->timer, oldest(channel)->due_ns);
}

void channel_follow_chaos(struct channel *channel, uint32_t process)
{
	const uint64_t salt = process_chaos_salt(channel->file.node->fabric->registry, process);

	if (salt && !channel->dice.salt)
		channel->dice = dice_make(salt, DICE_CM_EVENTS, 0);
}

static void enqueue(struct channel *channel, struct event *event)
{
	list_append(&channel->events, &event->channel_link);
	channel->event_count++;
	if (channel->dice.salt)
		await_oldest(channel);
	else
		readiness_raise(&channel->readiness);
}

static void dequeue(struct channel *channel, struct event *event)
{
	list_remove(&event->channel_link);
	if (!--channel->event_count)
		readiness_clear(&channel->readiness);
	if (channel->dice.salt)
		await_oldest(channel);
}

static struct event *event_create(struct user_id *id, const struct rdma_ucm_event_resp *response)
{
	struct event *event = malloc(sizeof(*event));

	if (!event)
		return NULL;
	*event = (struct event){ .id = id, .response = *response };
	if (id->channel->dice.salt)
		event->due_ns =
			timers_of(id->channel)->now_ns + dice_roll(&id->channel->dice).delay_ns;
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

static bool report(struct cma_id *cma_id, const struct cma_event *cause)
{
	struct user_id *id = user_id_of(cma_id);
	struct rdma_ucm_event_resp response;

	/* What befalls a request before it is accepted shows when the accept fails. */
	if (!id->handle)
		return true;
	ucma_explain_event(id, cause);
	marshal_event(cause, (cause->child ?: cma_id)->qp_type, &response);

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

static struct cma_id *spawn(struct cma_id *listener)
{
	struct user_id *parent = user_id_of(listener);
	struct user_id *child = parent->backlog && parent->handle
					? user_id_create(parent->channel, listener->port_space,
							 listener->qp_type, listener->pid)
					: NULL;

	return child ? &child->id : NULL;
}

static void discard(struct cma_id *child)
{
	user_id_destroy(user_id_of(child));
}

struct user_id *user_id_create(struct channel *channel, enum rdma_ucm_port_space port_space,
			       enum ibv_qp_type qp_type, int32_t pid)
{
	static const struct cma_id_ops ops = { report, spawn, discard };
	struct user_id *id = calloc(1, sizeof(*id));

	if (!id || cma_id_init(&id->id, stack_of(channel->file.node->fabric)->cma, &ops,
			       channel->file.node, port_space, qp_type)) {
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
	cma_leave(&membership->membership);
	free(membership);
}

static void free_id(struct user_id *id)
{
	list_for_each(event, &id->events, struct event, id_link)
		event_free(event);
	list_for_each(membership, &id->id.memberships, struct user_membership, membership.link)
		user_membership_destroy(membership);
	cma_id_release(&id->id);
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

const struct rdma_ucm_event_resp *channel_peek(const struct channel *channel)
{
	return list_empty(&channel->events) || timer_armed(&channel->timer)
		       ? NULL
		       : &oldest(channel)->response;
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
