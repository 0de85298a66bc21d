#include "datapath/clearance.h"

#include "datapath/segment.h"

static void outline_response(struct packet_series *series, enum opcode_transport transport,
			     uint32_t count)
{
	series->count = count;
	series->first = (uint8_t)(transport | response_opcode(true, count == 1));
	series->middle = (uint8_t)(transport | response_opcode(count <= 2, count == 1));
	series->last = (uint8_t)(transport | response_opcode(count == 1, true));
}

static void outline_acknowledgement(struct packet_series *series, enum opcode_transport transport,
				    uint8_t operation)
{
	series->count = 1;
	series->first = series->middle = series->last = (uint8_t)(transport | operation);
}

void outline_request(struct outline *outline, const struct qp *qp,
		     const struct send_request *request)
{
	const enum opcode_transport transport = qp->service.transport;
	const enum operation operation = request->remote.operation;
	const struct operation_rules *rules = &operation_rules[operation];
	const uint32_t length = (uint32_t)request->length, psns = request_psn_count(qp, request);
	const uint32_t count = rules->rd_atomic ? 1 : psns;
	const uint16_t payload = (uint16_t)(psns > 1 ? mtu_bytes(qp->attr.path_mtu) : length);
	struct packet_series *out = &outline->sides[USE_REQUESTS];
	struct packet_series *back = &outline->sides[USE_RESPONSES];

	*outline = (struct outline){ .wr_id = request->wr_id, .length = length };
	out->count = count;
	out->first = operation_opcode(transport, operation, true, count == 1);
	out->middle = operation_opcode(transport, operation, count <= 2, count == 1);
	out->last = operation_opcode(transport, operation, count == 1, true);
	if (operation == OP_READ) {
		outline_response(back, transport, psns);
		back->most_payload_bytes = payload;
		return;
	}
	out->most_payload_bytes = (uint16_t)(rules->is_masked ? 2 * payload : payload);
	if (rules->rd_atomic)
		outline_acknowledgement(back, transport, OPCODE_ATOMIC_ACK);
	else if (operation == OP_ATOMIC_WRITE)
		outline_response(back, transport, 1);
	else if (qp->service.is_reliable)
		outline_acknowledgement(back, transport, OPCODE_ACK);
}

struct clearance *clearance_find(struct view *view, const struct passage *passage)
{
	const shm_ref peer = arena_ref(&view->arena, passage->peer);
	shm_ref next = passage->qp->sender.clearances;

	/* To a fenced poster, the list may seem to have no end. */
	for (uint32_t left = CLEARANCES_OF_A_QP; next && left; left--) {
		struct clearance *clearance = arena_at(&view->arena, next);

		if (clearance->peer == peer)
			return clearance;
		next = clearance->next;
	}
	return NULL;
}

bool clearance_fits(const struct view *view, const struct clearance *clearance,
		    const struct passage *passage)
{
	const struct ah *ah = passage->ah;

	for (enum use side = 0; side < OUTLINE_SIDES; side++)
		if (passage->outline.sides[side].most_payload_bytes >
		    clearance->most_payload_bytes[side])
			return false;
	return clearance->generation == atomic_load(&view->root->generation) &&
	       clearance->revision == passage->qp->revision &&
	       clearance->peer_revision == passage->peer->revision &&
	       (!ah || (clearance->ah == arena_ref(&view->arena, ah) &&
			clearance->ah_revision == ah->revision));
}

static bool is_within(const struct clearance *clearance, const struct guard *guard, enum use use,
		      uint64_t more)
{
	return clearance->used[use] + more <=
	       atomic_load_explicit(&guard->limits[use], memory_order_relaxed);
}

static bool passes(const struct clearance *clearance, const struct guard *guard,
		   const struct outline *outline, uint64_t slack)
{
	if (!range_has(guard->size, outline->length) || !range_has(guard->wr_id, outline->wr_id))
		return true;
	for (enum use side = 0; side < OUTLINE_SIDES; side++) {
		const struct packet_series *series = &outline->sides[side];
		const uint32_t operations = operation_bit(series->first) |
					    operation_bit(series->middle) |
					    operation_bit(series->last);

		if (series->count && operations & guard->operations &&
		    !(is_within(clearance, guard, side, series->count + slack) &&
		      is_within(clearance, guard, USE_MESSAGES, 1 + slack)))
			return false;
	}
	return true;
}

bool clearance_covers(const struct clearance *clearance, const struct outline *outline,
		      uint32_t slack)
{
	for (uint32_t i = 0; i < MIN(clearance->guard_count, CLEARANCE_GUARDS); i++)
		if (!passes(clearance, &clearance->guards[i], outline, slack))
			return false;
	return true;
}
