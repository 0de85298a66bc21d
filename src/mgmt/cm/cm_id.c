/* mgmt/cm/cm_id.c: makes and destroys a cm_id, runs its timer, and reports its events to its
 * handler. */
#include "core/qp.h"
#include "mgmt/cm/internal.h"

#include <errno.h>
#include <stdlib.h>

#define DREQ_HOLD_STEP_NS (1 * NS_PER_MS)

void cm_report(struct cm_connection *connection, const struct cm_event *event)
{
	if (connection->handler)
		connection->handler(connection->owner, connection, event);
	else
		cm_connection_destroy(connection);
}

/* A program that has a core to itself sees a connection's last message before its end. One that
 * waits for a core would often find both at once, and middleware crashes on that: libfabric's rxm
 * frees the endpoint and then handles the message. */
bool cm_hold_dreq(struct cm_connection *connection)
{
	struct timers *timers = connection->cm->timers;
	const struct qp_record *record = qp_record_find(connection->device, connection->local.qpn);

	if (connection->state != CM_ESTABLISHED || !connection->handler || !record ||
	    qp_state(record->qp) != IBV_QPS_RTS || !record->recv_cq ||
	    !cq_has_unpolled(record->recv_cq))
		return false;
	if (!connection->dreq_held_until_ns) {
		/* The timer is about to report that the connection is established. */
		if (timer_armed(&connection->timer))
			return false;
		connection->dreq_held_until_ns = timers->now_ns + CM_PATIENCE_NS;
	}
	if (timers->now_ns >= connection->dreq_held_until_ns)
		return false;
	timer_arm_after(timers, &connection->timer, DREQ_HOLD_STEP_NS);
	return true;
}

static void review_held_dreq(struct cm_connection *connection)
{
	if (cm_hold_dreq(connection))
		return;
	cm_move(connection, CM_GOT_DREQ);
	cm_report(connection, &(struct cm_event){ .type = CM_EVENT_DREQ_RECEIVED });
}

static void expire(struct timer *timer)
{
	static const enum cm_event_type events[CM_STATES] = {
		[CM_REQ_SENT] = CM_EVENT_REQ_TIMED_OUT,
		[CM_MRA_REQ_RECEIVED] = CM_EVENT_REQ_TIMED_OUT,
		[CM_REP_SENT] = CM_EVENT_REP_TIMED_OUT,
		[CM_MRA_REP_RECEIVED] = CM_EVENT_REP_TIMED_OUT,
		[CM_ESTABLISHED] = CM_EVENT_USER_ESTABLISHED,
		[CM_DREQ_SENT] = CM_EVENT_DREQ_TIMED_OUT,
		[CM_TIMEWAIT] = CM_EVENT_TIMEWAIT_EXIT,
		[CM_SIDR_REQ_SENT] = CM_EVENT_SIDR_REQ_TIMED_OUT,
	};
	struct cm_connection *connection = container_of(timer, struct cm_connection, timer);
	const struct cm_event event = { .type = events[connection->state] };

	if (connection->dreq_held_until_ns) {
		review_held_dreq(connection);
		return;
	}
	if (connection->retries_left) {
		connection->retries_left--;
		cm_send_again(connection);
		timer_arm_after(connection->cm->timers, timer, connection->wait_ns);
		return;
	}
	if (cm_allows(connection, CM_TIME_OUT))
		cm_move(connection, CM_TIME_OUT);
	cm_report(connection, &event);
}

int cm_establish(struct cm_connection *connection)
{
	if (!cm_allows(connection, CM_GOT_DATA))
		return connection->state == CM_ESTABLISHED ? -EISCONN : -EINVAL;
	cm_move(connection, CM_GOT_DATA);
	timer_arm_after(connection->cm->timers, &connection->timer, 0);
	return 0;
}

struct cm_connection *cm_connection_create(struct cm *cm, cm_handler *handler, void *owner)
{
	struct cm_connection *connection = malloc(sizeof(*connection));

	if (!connection)
		return NULL;
	*connection = (struct cm_connection){
		.cm = cm, .handler = handler, .owner = owner, .state = CM_IDLE
	};
	timer_init(&connection->timer, expire);
	list_append(&cm->connections, &connection->link);
	return connection;
}

void cm_connection_set_handler(struct cm_connection *connection, cm_handler *handler, void *owner)
{
	connection->handler = handler;
	connection->owner = owner;
}

void cm_connection_destroy(struct cm_connection *connection)
{
	const struct cm_lookup_reply refusal = { .status = CM_SIDR_REJECT };

	connection->handler = NULL;
	if (cm_allows(connection, CM_GOT_REP))
		cm_send_rej(connection, CM_REJECT_TIMEOUT, CM_NO_DATA);
	else if (cm_allows(connection, CM_SEND_REJ))
		cm_send_rej(connection, CM_REJECT_CONSUMER, CM_NO_DATA);
	/* An XRC target is shared, and outlives the connection that made it. */
	else if (cm_allows(connection, CM_SEND_DREQ) && connection->qp_type != IBV_QPT_XRC_RECV)
		cm_send_dreq(connection, CM_NO_DATA);
	else if (cm_allows(connection, CM_SEND_DREP))
		cm_send_drep(connection, CM_NO_DATA);
	else if (cm_allows(connection, CM_SEND_SIDR_REP))
		cm_send_sidr_rep(connection, &refusal, CM_NO_DATA);

	if (connection->state != CM_DREQ_SENT && connection->state != CM_TIMEWAIT)
		cm_connection_ignore(connection);
}
