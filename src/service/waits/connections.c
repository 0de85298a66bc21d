/* service/waits/connections.c: what an id of rdma_cm waits for, and which end owes the next step.
 */
#include "mgmt/stack.h"
#include "service/waits/survey.h"
#include "uapi/ucma/ucma.h"

/* Listeners are found by node and port, and the others by the communication ID of their peer. */
static uint64_t listener_key(const struct node *node, const union cma_address *address)
{
	return (node->index + UINT64_C(1)) << 32 | cma_address_port(address);
}

static const struct user_id *user_of(const struct cma_id *id)
{
	return container_of(id, struct user_id, id);
}

static struct cm_standing standing_of(const struct cma_id *id)
{
	return id->cm_id ? cm_id_standing(id->cm_id) : (struct cm_standing){ .turn = CM_TURN_NONE };
}

static uint64_t key_of(const struct cma_id *id)
{
	return id->state == CMA_LISTEN ? listener_key(id->node, &id->source)
				       : standing_of(id).remote_id;
}

static int compare_with_key(const void *key, const void *entry)
{
	const uint64_t a = *(const uint64_t *)key, b = key_of(*(struct cma_id *const *)entry);

	return (a > b) - (a < b);
}

static int compare_ids(const void *left, const void *right)
{
	return compare_with_key(&(uint64_t){ key_of(*(struct cma_id *const *)left) }, right);
}

static const struct cma_id *find_id(struct survey *survey, uint64_t key)
{
	const struct cma *cma = stack_of(survey->waits->fabric)->cma;

	if (!survey->ids) {
		survey->ids = calloc(cma->ids.numbers.used, sizeof(struct cma_id *));
		if (!survey->ids)
			return NULL;
		for (struct cma_id *id = cma_next_id(cma, 0); id;
		     id = cma_next_id(cma, id->number + 1))
			survey->ids[survey->id_count++] = id;
		qsort(survey->ids, survey->id_count, sizeof(struct cma_id *), compare_ids);
	}

	struct cma_id **found = bsearch(&key, survey->ids, survey->id_count,
					sizeof(struct cma_id *), compare_with_key);

	return found ? *found : NULL;
}

/* Another machine may use the same communication IDs. */
static const struct cma_id *find_peer(struct survey *survey, const struct cma_id *id)
{
	const uint32_t own = standing_of(id).local_id;
	const struct cma_id *peer = own ? find_id(survey, own) : NULL;

	return peer && gid_equal(&peer->path.dgid, &id->path.sgid) ? peer : NULL;
}

static const struct cma_id *find_listener(struct survey *survey, const union cma_address *address)
{
	struct cma_place place;

	return cma_place_of_address(survey->waits->fabric, address, &place)
		       ? find_id(survey, listener_key(place.device->node, address))
		       : NULL;
}

static struct party party_of(const struct cma_id *id)
{
	return (struct party){ id->place.device ?: id->node->devices[0], id->pid, id->qpn };
}

static uint64_t progress(void *object)
{
	const struct cma_id *id = object;
	const enum cm_turn turn = standing_of(id).turn;

	if (id->state == CMA_ADDR_QUERY || id->state == CMA_ROUTE_QUERY)
		return id->state;
	return turn == CM_TURN_NONE || turn == CM_TURN_ESTABLISHED ? 0 : (uint64_t)turn << 8;
}

/* What the program that has this id must do next. */
static const char *omission(const struct cma_id *id)
{
	const bool has_unread = !list_empty(&user_of(id)->events);

	switch (standing_of(id).turn) {
	case CM_TURN_OWES_REP:
		return list_empty(&user_of(id)->link)
			       ? "has not fetched RDMA_CM_EVENT_CONNECT_REQUEST; call "
				 "rdma_get_cm_event on the listener's channel, and then "
				 "rdma_accept or rdma_reject"
			       : "has fetched RDMA_CM_EVENT_CONNECT_REQUEST and left it; call "
				 "rdma_accept or rdma_reject on the event's id";
	case CM_TURN_OWES_RTU:
		return has_unread ? "has not fetched the reply; call rdma_get_cm_event, which "
				    "confirms it"
				  : "has fetched RDMA_CM_EVENT_CONNECT_RESPONSE and left it; call "
				    "rdma_establish, since the id has no queue pair";
	case CM_TURN_OWES_DREP:
		return has_unread ? "has not fetched RDMA_CM_EVENT_DISCONNECTED; call "
				    "rdma_get_cm_event, and then rdma_disconnect"
				  : "has fetched RDMA_CM_EVENT_DISCONNECTED and left it; call "
				    "rdma_disconnect at that end too";
	default:
		return NULL;
	}
}

/* A slow peer is no fault of this end's, and the connection manager gives up in the end. */
static void describe_awaited(struct survey *survey, const struct cma_id *id,
			     const struct cma_id *peer, const char *call, const char *message,
			     struct wait *wait)
{
	const struct address_text address = show_address(&id->destination);
	const char *omitted = peer ? omission(peer) : NULL;
	const enum cm_turn turn = standing_of(id).turn;
	const struct cma_id *listener =
		turn == CM_TURN_AWAITS_REP ? find_listener(survey, &id->destination) : NULL;

	if (omitted) {
		wait_set_blocked(wait,
				 turn == CM_TURN_AWAITS_REP ? FINDING_UNACCEPTED_REQUEST
							    : FINDING_CM_TIMEOUT,
				 BLAME_NEVER,
				 "%s waits for the %s from %s until it times out: the peer, %s, %s",
				 call, message, address.text, party_show(wait->peer).text, omitted);
		wait->is_echo = turn == CM_TURN_AWAITS_REP && peer->pid == id->pid;
	} else if (listener && !peer && !user_of(listener)->backlog) {
		wait->peer = party_of(listener);
		wait_set_blocked(
			wait, FINDING_UNACCEPTED_REQUEST, BLAME_NEVER,
			"%s waits for the %s from %s until it times out: the backlog of "
			"the listener, %s, is full; fetch and accept its requests, or give "
			"rdma_listen a larger backlog",
			call, message, address.text, party_show(wait->peer).text);
	} else {
		wait_set_blocked(
			wait, FINDING_CM_TIMEOUT, BLAME_NEVER,
			"%s gets no %s from %s, and retries until it times out; check that "
			"the peer runs, and look for a link that is down or a fault rule "
			"that drops packets",
			call, message, address.text);
	}
}

static void describe_unconnected(const struct cma_id *id, struct wait *wait)
{
	const struct address_text address =
		show_address(id->state == CMA_LISTEN ? &id->source : &id->destination);

	if (id->state == CMA_ADDR_QUERY)
		wait_set_blocked(
			wait, FINDING_CM_TIMEOUT, BLAME_NEVER,
			"rdma_resolve_addr gets no answer for %s, and waits until it times "
			"out; use the address of an active port, from `verbfab status`",
			address.text);
	else if (id->state == CMA_ROUTE_QUERY)
		wait_set_blocked(wait, FINDING_CM_TIMEOUT, BLAME_NEVER,
				 "rdma_resolve_route gets no path to %s, and waits until it times "
				 "out; check that a subnet manager runs and can be reached",
				 address.text);
	else if (id->state == CMA_LISTEN)
		wait_set(wait, "listening", "listens on %s for connection requests", address.text);
	else if (!list_empty(&user_of(id)->events))
		wait_set(wait, "event", "has an event that waits for rdma_get_cm_event");
	else if (id->state == CMA_ADDR_RESOLVED || id->state == CMA_ROUTE_RESOLVED)
		wait_set(wait, "resolved", "has resolved %s, and waits for the program to call %s",
			 address.text,
			 id->state == CMA_ADDR_RESOLVED ? "rdma_resolve_route" : "rdma_connect");
	else
		wait_set(wait, "unconnected", "has no connection");
}

static void describe(struct survey *survey, const struct subject *subject, struct wait *wait)
{
	const struct cma_id *id = subject->object, *peer = find_peer(survey, id);
	const struct address_text address = show_address(&id->destination);
	const enum cm_turn turn = standing_of(id).turn;

	wait->own = party_of(id);
	wait->number = id->number;
	if (peer)
		wait->peer = party_of(peer);
	switch (turn) {
	case CM_TURN_AWAITS_REP:
		describe_awaited(survey, id, peer, "rdma_connect", "reply to its request", wait);
		break;
	case CM_TURN_AWAITS_RTU:
		describe_awaited(survey, id, peer, "rdma_accept", "confirmation (RTU)", wait);
		break;
	case CM_TURN_AWAITS_DREP:
		describe_awaited(survey, id, peer, "rdma_disconnect", "reply (DREP)", wait);
		break;
	case CM_TURN_OWES_REP:
		wait_set_blocked(wait, FINDING_UNACCEPTED_REQUEST, BLAME_IF_ENDLESS,
				 "nobody accepts the connection request from %s for port %u: this "
				 "program %s",
				 address.text, cma_address_port(&id->source), omission(id));
		break;
	case CM_TURN_OWES_RTU:
	case CM_TURN_OWES_DREP:
		wait_set(wait, "program", "keeps %s waiting: this program %s", address.text,
			 omission(id));
		break;
	case CM_TURN_ESTABLISHED:
		wait_set(wait, "connected", "is connected to %s%s", address.text,
			 list_empty(&user_of(id)->events) ? "" : ", and has an unread event");
		break;
	default:
		describe_unconnected(id, wait);
	}
}

static void visit_all(struct survey *survey, subject_visitor *visit, void *argument)
{
	const struct cma *cma = stack_of(survey->waits->fabric)->cma;

	for (struct cma_id *id = cma_next_id(cma, 0); id; id = cma_next_id(cma, id->number + 1)) {
		struct program *program = survey_find_program(survey, id->pid);

		if (program)
			visit(survey,
			      &(struct subject){ SUBJECT_CONNECTION, id, &id->observer, program },
			      argument);
	}
}

const struct subject_kind connection_kind = { "cm_id", visit_all, progress, describe };
