/* The causes and remedies of rdma_cm's failed commands, and of its error events. */
#include "mgmt/stack.h"
#include "proto/mad/cm.h"
#include "uapi/ucma/ucma.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

#define CALL(name) [RDMA_USER_CM_CMD_##name]

static const struct {
	const char *name;
	const char *needs; /* when it fails with EINVAL */
} calls[UCMA_COMMANDS] = {
	CALL(CREATE_ID) = { "rdma_create_id", NULL },
	CALL(DESTROY_ID) = { "rdma_destroy_id", NULL },
	CALL(BIND_IP) = { "rdma_bind_addr",
			  "an identifier that is not yet bound, and a complete address" },
	CALL(BIND) = { "rdma_bind_addr",
		       "an identifier that is not yet bound, and a complete address" },
	CALL(RESOLVE_IP) = { "rdma_resolve_addr",
			     "an idle or bound identifier, and addresses of one family" },
	CALL(RESOLVE_ADDR) = { "rdma_resolve_addr",
			       "an idle or bound identifier, and addresses of one family" },
	CALL(RESOLVE_ROUTE) = { "rdma_resolve_route", "RDMA_CM_EVENT_ADDR_RESOLVED first" },
	CALL(QUERY_ROUTE) = { "rdma_cm's route query", NULL },
	CALL(QUERY) = { "rdma_cm's address query", NULL },
	CALL(CONNECT) = { "rdma_connect", "RDMA_CM_EVENT_ROUTE_RESOLVED first, on an identifier "
					  "that was never connected" },
	CALL(LISTEN) = { "rdma_listen", "an idle or bound identifier" },
	CALL(ACCEPT) = { "rdma_accept", "the new identifier of a request that still waits" },
	CALL(REJECT) = { "rdma_reject", "the new identifier of a request that still waits" },
	CALL(DISCONNECT) = { "rdma_disconnect", "a connection" },
	CALL(INIT_QP_ATTR) = { "rdma_init_qp_attr",
			       "a resolved address, and a connection for RTR and RTS" },
	CALL(GET_EVENT) = { "rdma_get_cm_event", NULL },
	CALL(SET_OPTION) = { "rdma_set_option",
			     "a value of the option's size, and most options come before binding" },
	CALL(NOTIFY) = { "rdma_notify", "an accepted connection, and IBV_EVENT_COMM_EST" },
	CALL(JOIN_IP_MCAST) = { "rdma_join_multicast", "a UD identifier that is bound to a device, "
						       "and a multicast address" },
	CALL(JOIN_MCAST) = { "rdma_join_multicast",
			     "a UD identifier that is bound to a device, and a multicast address" },
	CALL(LEAVE_MCAST) = { "rdma_leave_multicast", "a group that it has joined" },
	CALL(MIGRATE_ID) = { "rdma_migrate_id", NULL },
};

static const char *const states[] = {
	[CMA_IDLE] = "idle",
	[CMA_ADDR_QUERY] = "still resolving its address",
	[CMA_ADDR_RESOLVED] = "resolved, with no route",
	[CMA_ROUTE_QUERY] = "still resolving its route",
	[CMA_ROUTE_RESOLVED] = "resolved, with a route",
	[CMA_CONNECT] = "connecting or connected",
	[CMA_DISCONNECT] = "disconnected",
	[CMA_ADDR_BOUND] = "bound",
	[CMA_LISTEN] = "listening",
	[CMA_DEVICE_REMOVAL] = "without its device, which was removed",
};

struct address_text show_address(const union cma_address *address)
{
	const union ibv_gid gid = cma_address_gid(address);
	char host[INET6_ADDRSTRLEN];
	struct address_text shown;

	if (address->family == AF_INET)
		inet_ntop(AF_INET, &address->in.sin_addr, host, sizeof(host));
	else
		inet_ntop(AF_INET6, gid.raw, host, sizeof(host));
	(void)snprintf(shown.text, sizeof(shown.text), "%s port %u", host,
		       cma_address_port(address));
	return shown;
}

/* The address that the command binds to. */
static union cma_address local_address(const struct ucma_command *command, uint32_t number)
{
	union cma_address address = { 0 };

	if (number == RDMA_USER_CM_CMD_BIND)
		memcpy(&address, &command->in.bind.addr, sizeof(address));
	else if (number == RDMA_USER_CM_CMD_BIND_IP)
		address.in6 = command->in.bind_ip.addr;
	else if (number == RDMA_USER_CM_CMD_RESOLVE_ADDR)
		memcpy(&address, &command->in.resolve_addr.src_addr, sizeof(address));
	else if (number == RDMA_USER_CM_CMD_RESOLVE_IP)
		address.in6 = command->in.resolve_ip.src_addr;
	else if (command->id)
		address = command->id->id.source;
	return address;
}

/* Returns whether the command has more private data than its message holds. */
static bool overfills(const struct ucma_command *command, uint32_t number, struct error *reason)
{
	const struct cma_id *id = &command->id->id;
	const bool is_lookup = id->qp_type == IBV_QPT_UD;
	uint32_t given = 0, room = is_lookup ? CM_SIDR_REP_PRIVATE_SIZE : CM_REP_PRIVATE_SIZE;

	if (number == RDMA_USER_CM_CMD_CONNECT) {
		given = command->in.connect.conn_param.private_data_len;
		room = cma_request_room(id);
	} else if (number == RDMA_USER_CM_CMD_ACCEPT) {
		given = command->in.accept.conn_param.private_data_len;
	} else if (number == RDMA_USER_CM_CMD_REJECT) {
		given = command->in.reject.private_data_len;
		room = is_lookup ? room : CM_REJ_PRIVATE_SIZE;
	}
	return given > room &&
	       fail(reason, EINVAL,
		    "private_data_len is %u, but the message holds %u bytes; send the rest once "
		    "the connection is established",
		    given, room);
}

/* The identifier of a request has no handle, and gets no events, until it is accepted. */
static bool is_withdrawn(const struct user_id *id, uint32_t number, struct error *reason)
{
	return !id->handle && id->id.state == CMA_CONNECT &&
	       (number == RDMA_USER_CM_CMD_INIT_QP_ATTR || number == RDMA_USER_CM_CMD_ACCEPT) &&
	       fail(reason, EINVAL,
		    "the connection request no longer waits, because the peer gave up or it was "
		    "rejected; destroy its identifier, and go on listening");
}

/* The peer may give up at any moment, and the program wanted no more than that. */
static bool rejects_withdrawn(const struct ucma_command *command, uint32_t number)
{
	return number == RDMA_USER_CM_CMD_REJECT && command->id && !command->id->handle &&
	       command->id->id.state == CMA_CONNECT;
}

static void find_reason(const struct ucma_command *command, uint32_t number, int code,
			struct error *reason)
{
	const union cma_address local = local_address(command, number);
	const struct address_text shown = show_address(&local);
	/* Libraries try each of the host's addresses, with no port, to find those with a device. */
	const bool scans = !cma_address_port(&local) &&
			   (number == RDMA_USER_CM_CMD_BIND || number == RDMA_USER_CM_CMD_BIND_IP);

	if (code == EINVAL && command->id &&
	    (overfills(command, number, reason) || is_withdrawn(command->id, number, reason)))
		return;
	if (code == EISCONN || (code == EINVAL && rejects_withdrawn(command, number)) ||
	    (scans && (code == ENODEV || code == EADDRNOTAVAIL)))
		*reason = (struct error){ .code = code };
	else if (code == EADDRINUSE)
		fail(reason, code,
		     "another identifier on this node holds %s; choose another port, or destroy "
		     "that one",
		     shown.text);
	else if (code == EADDRNOTAVAIL || code == ENODEV)
		fail(reason, code,
		     "%s is not an address of this node, or another identifier holds that port; "
		     "choose another port, or an address from `verbfab status`",
		     shown.text);
	else if (code == ENOBUFS)
		fail(reason, code,
		     "the channel has %u unread events, which is the limit; read them with "
		     "rdma_get_cm_event",
		     command->channel->event_count);
	else if (code == ENOMEM &&
		 stack_of(command->channel->file.node->fabric)->cma->ids.numbers.used ==
			 CMA_MAX_OBJECTS)
		fail(reason, code,
		     "the fabric has %u identifiers, which is the limit; destroy those that are "
		     "done",
		     CMA_MAX_OBJECTS);
	else if (code == EACCES)
		fail(reason, code, "%s is reserved for root; choose a port from 1024 up",
		     shown.text);
	else if (code == EINVAL && number == RDMA_USER_CM_CMD_CREATE_ID)
		fail(reason, code,
		     "the port space is unknown; give RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB or "
		     "RDMA_PS_IPOIB");
	else if (code == EINVAL && calls[number].needs)
		fail(reason, code,
		     "the identifier is %s, and the call needs %s; check the order of calls and "
		     "their arguments",
		     command->id ? states[command->id->id.state] : "new or on another channel",
		     calls[number].needs);
}

void ucma_explain_failure(const struct ucma_command *command, uint32_t number, int status)
{
	const struct ufile *file = &command->channel->file;
	const bool is_removed = command->id && command->id->id.state == CMA_DEVICE_REMOVAL;

	find_reason(command, number, -status, failure_reason(file));
	failure_explain(file, &(struct failed_call){
				      calls[number].name ?: "an rdma_cm call", command->call->pid,
				      command->id ? command->id->id.qpn : 0, status, is_removed });
}

static const char *rejection_reason(int status)
{
	switch (status) {
	case CM_REJECT_INVALID_SERVICE_ID:
		return "nobody listens there; start the server first, and check its address, port "
		       "and port space";
	case CM_REJECT_CONSUMER:
		return "the peer called rdma_reject or destroyed its identifier; look at the peer";
	case CM_REJECT_TIMEOUT:
		return "the peer gave up before the connection was made; answer requests sooner";
	case CM_REJECT_STALE_CONNECTION:
		return "the peer still has a connection with this queue pair number; use a new "
		       "queue pair";
	default:
		return "the peer's connection manager refused; the status is the reason in its REJ "
		       "message";
	}
}

void ucma_explain_event(const struct user_id *user, const struct cma_event *event)
{
	static const struct {
		enum finding finding;
		const char *name, *reason;
	} errors[] = {
		[CMA_EVENT_ADDR_ERROR] = { FINDING_CM_NO_ADDRESS, "ADDR_ERROR",
					   "no active port leads to that address; "
					   "use one from `verbfab status`" },
		[CMA_EVENT_ROUTE_ERROR] = { FINDING_CM_NO_ROUTE, "ROUTE_ERROR",
					    "the subnet administrator gave no path; check the "
					    "manager, the links and the partitions" },
		[CMA_EVENT_CONNECT_ERROR] = { FINDING_CM_BROKEN_OFF, "CONNECT_ERROR",
					      "the exchange with the peer broke "
					      "off; check that it still runs" },
		[CMA_EVENT_UNREACHABLE] = { FINDING_CM_UNREACHABLE, "UNREACHABLE",
					    "the peer did not answer or has no such service; "
					    "check the links, and that it listens and accepts in "
					    "time" },
		[CMA_EVENT_REJECTED] = { FINDING_CM_REJECTED, "REJECTED", NULL },
		[CMA_EVENT_MULTICAST_ERROR] = { FINDING_CM_MULTICAST, "MULTICAST_ERROR",
						"the group could not be joined or was lost; "
						"check the subnet manager, and join again" },
	};
	const struct cma_id *id = &user->id;

	/* A rule has explained its own event. */
	if (event->type >= ARRAY_SIZE(errors) || !errors[event->type].name || event->is_injected)
		return;

	const struct device *device = id->place.device ?: id->node->devices[0];
	/* To refuse a connection is a listener's right, as when both ends connect at once. */
	const bool is_declined =
		event->type == CMA_EVENT_REJECTED && event->status == CM_REJECT_CONSUMER;
	const bool has_no_listener =
		event->type == CMA_EVENT_REJECTED && event->status == CM_REJECT_INVALID_SERVICE_ID;

	explain_as(&device->registry->view, is_declined ? EXPLAIN_NOTE : EXPLAIN_ERROR,
		   has_no_listener ? FINDING_CM_NO_LISTENER : errors[event->type].finding,
		   &(struct stacks){ .of[STACK_CALLED] = user->latest_call },
		   (struct explain_subject){ device->hca, id->pid, id->qpn },
		   "RDMA_CM_EVENT_%s with status %d, for %s: %s", errors[event->type].name,
		   event->status, show_address(&id->destination).text,
		   errors[event->type].reason ?: rejection_reason(event->status));
}
