/* DEVX's channels, of events and of the results of commands. Each is a socket that keeps its
 * messages apart, so the program reads it as it would the kernel's file, with no help from us. */
#include "providers/mlx5/driver_devx.h"

#include "base/delivery.h"

#include <fcntl.h>
#include <poll.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_BACKLOG_BYTES (UINT32_C(16) << 20)
#define MAX_EVENT_TYPES 16 /* in one call */

#define EVENT_FIELDS(X)                                                                            \
	X(EVENT_TYPE, 0x1, 0, 8, HEX)                                                              \
	X(EVENT_SUBTYPE, 0x3, 0, 8, HEX)                                                           \
	X(EVENT_PORT, 0x28, 0, 4, DECIMAL)                                                         \
	X(EVENT_CQ_IN_ERROR, 0x21, 0, 24, HEX)                                                     \
	X(EVENT_CQ_SYNDROME, 0x2b, 0, 8, HEX)                                                      \
	X(EVENT_NUMBER, 0x39, 0, 24, HEX)
EVENT_FIELDS(FIELD_CONSTANT)

enum {
	EVENT_BYTES = 64,
	TYPE_COMPLETION = 0x00,
	TYPE_CQ_ERROR = 0x04,
	TYPE_PORT_CHANGE = 0x09,
	TYPE_TARGET_DRAINED = 0x1c,
	TYPE_WRONG_KEY = 0x1d,
	CQ_OVERRUN_SYNDROME = 1,
};

/* A type of 0 means that the card has no such event. */
static const struct event_code {
	uint8_t type, subtype;
} codes[] = {
	[IBV_EVENT_PATH_MIG] = { .type = 0x01 },
	[IBV_EVENT_COMM_EST] = { .type = 0x02 },
	[IBV_EVENT_SQ_DRAINED] = { .type = 0x03 },
	[IBV_EVENT_CQ_ERR] = { .type = TYPE_CQ_ERROR },
	[IBV_EVENT_QP_FATAL] = { .type = 0x05 },
	[IBV_EVENT_PATH_MIG_ERR] = { .type = 0x07 },
	[IBV_EVENT_QP_REQ_ERR] = { .type = 0x10 },
	[IBV_EVENT_QP_ACCESS_ERR] = { .type = 0x11 },
	[IBV_EVENT_SRQ_ERR] = { .type = 0x12 },
	[IBV_EVENT_QP_LAST_WQE_REACHED] = { .type = 0x13 },
	[IBV_EVENT_SRQ_LIMIT_REACHED] = { .type = 0x14 },
	[IBV_EVENT_PORT_ERR] = { TYPE_PORT_CHANGE, 1 },
	[IBV_EVENT_PORT_ACTIVE] = { TYPE_PORT_CHANGE, 4 },
	[IBV_EVENT_LID_CHANGE] = { TYPE_PORT_CHANGE, 6 },
	[IBV_EVENT_PKEY_CHANGE] = { TYPE_PORT_CHANGE, 7 },
	[IBV_EVENT_CLIENT_REREGISTER] = { TYPE_PORT_CHANGE, 9 },
};

struct devx_channel {
	struct watch watch;
	struct loop *loop;
	struct list link;
	ino_t inode; /* of the program's end */
	bool has_results, omits_data;
	struct list subscriptions;
	struct list backlog; /* what the socket has had no room for */
	size_t backlog_bytes;
};

struct message {
	struct list link;
	size_t bytes;
	uint64_t cookie;
	uint8_t data[];
};

struct subscription {
	struct list of_object, of_channel;
	struct devx_channel *channel;
	uint64_t cookie;
	uint16_t type;
	int eventfd; /* it counts the events, in place of the channel; or -1 */
};

static void unsubscribe(struct subscription *subscription)
{
	list_remove(&subscription->of_object);
	list_remove(&subscription->of_channel);
	if (subscription->eventfd >= 0)
		close(subscription->eventfd);
	free(subscription);
}

void devx_unsubscribe_all(struct list *subscriptions)
{
	list_for_each(subscription, subscriptions, struct subscription, of_object)
		unsubscribe(subscription);
}

static void close_channel(struct devx_channel *channel)
{
	list_for_each(subscription, &channel->subscriptions, struct subscription, of_channel)
		unsubscribe(subscription);
	list_for_each(message, &channel->backlog, struct message, link)
		free(message);
	loop_remove(channel->loop, &channel->watch);
	close(channel->watch.fd);
	list_remove(&channel->link);
	free(channel);
}

void devx_close_channels(struct devx *devx)
{
	list_for_each(channel, &devx->channels, struct devx_channel, link)
		close_channel(channel);
}

/* False if some must wait. */
static bool send_backlog(struct devx_channel *channel)
{
	list_for_each(message, &channel->backlog, struct message, link) {
		if (message_send(channel->watch.fd,
				 &(struct iovec){ &message->cookie, message->bytes }, 1,
				 NULL) == -EAGAIN)
			return false;
		channel->backlog_bytes -= sizeof(*message) + message->bytes;
		list_remove(&message->link);
		free(message);
	}
	return true;
}

static void attend(struct watch *watch, uint32_t events)
{
	struct devx_channel *channel = container_of(watch, struct devx_channel, watch);

	if (events & (EPOLLHUP | EPOLLERR))
		close_channel(channel);
	else if (send_backlog(channel))
		loop_change(channel->loop, watch, 0);
}

static int send_message(struct devx_channel *channel, uint64_t cookie, struct bytes data)
{
	struct message *message = channel->backlog_bytes < MAX_BACKLOG_BYTES
					  ? malloc(sizeof(*message) + data.length)
					  : NULL;

	if (!message)
		return -EAGAIN;
	*message = (struct message){ .bytes = sizeof(cookie) + data.length, .cookie = cookie };
	memcpy(message->data, data.data, data.length);
	list_append(&channel->backlog, &message->link);
	channel->backlog_bytes += sizeof(*message) + message->bytes;
	return send_backlog(channel) ? 0 : loop_change(channel->loop, &channel->watch, EPOLLOUT);
}

static int open_channel(struct method_call *method, struct devx_channel model)
{
	struct ucontext *context = method->udata->context;
	/* Both kinds of channel come back in their first attribute. */
	const uint16_t id = MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE;
	struct stat identity;
	int ends[2];
	int status = method_put_handle(method, id, 0);

	if (status || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return status ?: -errno;

	struct devx_channel *channel = malloc(sizeof(*channel));

	status = channel && !fstat(ends[1], &identity) ? 0 : -ENOMEM;
	if (!status) {
		*channel = model;
		channel->watch = (struct watch){ ends[0], attend };
		channel->loop = context->device->registry->loop;
		channel->inode = identity.st_ino;
		status = loop_add(channel->loop, &channel->watch, 0);
	}
	if (status) {
		free(channel);
		close(ends[0]);
		close(ends[1]);
		return status;
	}
	event_socket_mark(ends[0]);
	list_init(&channel->subscriptions);
	list_init(&channel->backlog);
	list_append(&devx_of(context)->channels, &channel->link);
	call_give_fd(method->udata->call, ends[1], FD_PLAIN, 0,
		     method_address(method, &attribute_find(method->header, id)->data));
	return 0;
}

int devx_open_event_channel(struct method_call *method)
{
	const uint64_t flags =
		attribute_number(method->header, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS);

	if (flags & ~(uint64_t)MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA)
		return -EINVAL;
	return open_channel(method, (struct devx_channel){ .omits_data = flags });
}

int devx_open_result_channel(struct method_call *method)
{
	return open_channel(method, (struct devx_channel){ .has_results = true });
}

/* The channel is the first descriptor that the call has lent. */
static struct devx_channel *find_channel(const struct method_call *method, bool has_results)
{
	const struct message_fds *lent = &method->udata->call->lent;
	struct stat identity;

	if (!lent->count || fstat(lent->fd[0], &identity) || !S_ISSOCK(identity.st_mode))
		return NULL;
	list_for_each(channel, &devx_of(method->udata->context)->channels, struct devx_channel,
		      link)
		if (channel->inode == identity.st_ino && channel->has_results == has_results)
			return channel;
	return NULL;
}

int devx_send_result(struct method_call *method, uint64_t wr_id, struct bytes output)
{
	struct devx_channel *channel = find_channel(method, true);

	return channel ? send_message(channel, wr_id, output) : -EBADF;
}

static bool has_event(bool is_of_object, uint16_t type)
{
	for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
		if (codes[i].type == type)
			return is_of_object != (type == TYPE_PORT_CHANGE);
	return is_of_object && (type == TYPE_TARGET_DRAINED || type == TYPE_WRONG_KEY);
}

/* Only an eventfd will do, since a write to anything else could block the service. */
static int keep_eventfd(const struct message_fds *lent)
{
	static const char wanted[] = "anon_inode:[eventfd]";
	char path[32], name[sizeof(wanted)];

	if (lent->count < 2)
		return -EINVAL;
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", lent->fd[1]);
	if (readlink(path, name, sizeof(name)) != sizeof(wanted) - 1 ||
	    memcmp(name, wanted, sizeof(wanted) - 1) != 0)
		return -EINVAL;

	const int fd = fcntl(lent->fd[1], F_DUPFD_CLOEXEC, 0);

	return fd < 0 ? -errno : fd;
}

int devx_subscribe(struct method_call *method)
{
	const struct ib_uverbs_ioctl_hdr *header = method->header;
	struct ucontext *context = method->udata->context;
	const struct ib_uverbs_attr *handle =
		attribute_find(header, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE);
	struct devx_object *object = devx_object_find(context, handle->data);
	struct devx_channel *channel = find_channel(method, false);
	const struct bytes list =
		method_input(method->udata->call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST);
	const bool redirects =
		attribute_find(header, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM)->len;
	uint16_t types[MAX_EVENT_TYPES];
	const size_t count = list.length / sizeof(*types);

	if (!channel || (handle->attr_id && !object))
		return channel ? -ENOENT : -EBADF;
	if (list.length % sizeof(*types) || check_range(context->device, "the number of events",
							count, 1, redirects ? 1 : MAX_EVENT_TYPES))
		return -EINVAL;
	memcpy(types, list.data, list.length);
	for (size_t i = 0; i < count; i++)
		if (!has_event(object, types[i]))
			return decline(context->device, EINVAL,
				       "%s has no event of type %#x; a port's events take no "
				       "object, and the others need one",
				       object ? "an object" : "the device", types[i]);
	for (size_t i = 0; i < count; i++) {
		struct subscription *subscription = malloc(sizeof(*subscription));

		if (!subscription)
			return -ENOMEM;

		const int eventfd = redirects ? keep_eventfd(&method->udata->call->lent) : -1;

		if (redirects && eventfd < 0) {
			free(subscription);
			return eventfd;
		}
		*subscription = (struct subscription){
			.channel = channel,
			.cookie =
				attribute_number(header, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE),
			.type = types[i],
			.eventfd = eventfd
		};
		list_append(&channel->subscriptions, &subscription->of_channel);
		list_append(object ? &object->subscriptions : &devx_of(context)->subscriptions,
			    &subscription->of_object);
	}
	return 0;
}

/* An eventfd that the program has filled would block a write. */
static void count_event(int eventfd)
{
	delivered_by_kernel();
	if (poll(&(struct pollfd){ .fd = eventfd, .events = POLLOUT }, 1, 0) == 1)
		eventfd_write(eventfd, 1);
}

/* `number` is that of the object or of the port. */
static void publish(struct list *subscriptions, struct event_code code, uint32_t number)
{
	uint8_t bytes[EVENT_BYTES] = { 0 };
	const struct writable_bytes event = { bytes, sizeof(bytes) };

	field_set(event, EVENT_TYPE, code.type);
	field_set(event, EVENT_SUBTYPE, code.subtype);
	field_set(event,
		  code.type == TYPE_PORT_CHANGE ? EVENT_PORT
		  : code.type == TYPE_CQ_ERROR	? EVENT_CQ_IN_ERROR
						: EVENT_NUMBER,
		  number);
	if (code.type == TYPE_CQ_ERROR)
		field_set(event, EVENT_CQ_SYNDROME, CQ_OVERRUN_SYNDROME);
	list_for_each(subscription, subscriptions, struct subscription, of_object) {
		if (subscription->type != code.type)
			continue;
		if (subscription->eventfd >= 0)
			count_event(subscription->eventfd);
		else
			send_message(subscription->channel, subscription->cookie,
				     (struct bytes){ bytes, subscription->channel->omits_data
								    ? 0
								    : sizeof(bytes) });
	}
}

static void publish_for(struct resource_owner *owner, uint8_t type)
{
	struct devx_object *object = container_of(owner, struct devx_object, owner);

	publish(&object->subscriptions, (struct event_code){ .type = type },
		devx_number_of(object->resource));
}

void devx_notice(struct resource_owner *owner, enum ibv_event_type type)
{
	if (type < ARRAY_SIZE(codes) && codes[type].type)
		publish_for(owner, codes[type].type);
}

void devx_notice_completion(struct resource_owner *owner)
{
	publish_for(owner, TYPE_COMPLETION);
}

void devx_notice_wrong_key(struct resource_owner *owner)
{
	struct devx_object *object = container_of(owner, struct devx_object, owner);

	if (object->awaits_wrong_key)
		publish_for(owner, TYPE_WRONG_KEY);
	object->awaits_wrong_key = false;
}

void devx_notice_drained(struct resource_owner *owner)
{
	publish_for(owner, TYPE_TARGET_DRAINED);
}

void devx_notice_device(struct device_watcher *watcher, enum ibv_event_type type, uint8_t port)
{
	if (type < ARRAY_SIZE(codes) && codes[type].type == TYPE_PORT_CHANGE)
		publish(&container_of(watcher, struct devx, watcher)->subscriptions, codes[type],
			port);
}
