#include "proto/mad/directed.h"

static const struct directed_move DISCARD = { DIRECTED_DISCARD, 0 };
static const struct directed_move DELIVER = { DIRECTED_DELIVER, 0 };

/* The part of the route whose place depends on the base version. */
struct route {
	uint32_t slid, dlid, permissive;
	const uint8_t *initial_path;
	uint8_t *return_path;
};

static inline struct route route_of(struct writable_bytes smp)
{
	const struct bytes fields = { smp.data, smp.length };

	if (mad_is_opa(fields))
		return (struct route){ field_get32(fields, OPA_DIRECTED_SLID),
				       field_get32(fields, OPA_DIRECTED_DLID),
				       OPA_DIRECTED_PERMISSIVE_LID,
				       field_bytes(fields, OPA_DIRECTED_INITIAL_PATH).data,
				       field_writable(smp, OPA_DIRECTED_RETURN_PATH).data };
	return (struct route){ field_get32(fields, DIRECTED_SLID),
			       field_get32(fields, DIRECTED_DLID), DIRECTED_PERMISSIVE_LID,
			       field_bytes(fields, DIRECTED_INITIAL_PATH).data,
			       field_writable(smp, DIRECTED_RETURN_PATH).data };
}

/* An adapter relays nothing, and sends only from the port that was asked to. */
static struct directed_move leave_by(struct directed_place place, uint8_t port, bool is_first_hop)
{
	const bool may_leave = place.is_switch ? port != 0
					       : place.entry == DIRECTED_SENT_HERE &&
							 is_first_hop && port == place.port;

	return may_leave ? (struct directed_move){ DIRECTED_LEAVE_BY_PORT, port } : DISCARD;
}

static struct directed_move finish(const struct route *route, uint32_t lid, bool may_go_on)
{
	if (lid == route->permissive)
		return DELIVER;
	return may_go_on ? (struct directed_move){ DIRECTED_LEAVE_FOR_LID, lid } : DISCARD;
}

/* C14-9 */
static struct directed_move step_out(struct writable_bytes smp, struct directed_place place,
				     uint8_t pointer, uint8_t count)
{
	const struct route route = route_of(smp);

	if (pointer > count)
		return DELIVER;
	if (place.entry == DIRECTED_CAME_BY_CABLE)
		route.return_path[pointer] = place.port;
	field_set(smp, DIRECTED_HOP_POINTER, pointer + 1U);
	if (pointer == count)
		return finish(&route, route.dlid, place.is_switch);
	return leave_by(place, route.initial_path[pointer + 1], pointer == 0);
}

/* C14-13 */
static struct directed_move step_back(struct writable_bytes smp, struct directed_place place,
				      uint8_t pointer, uint8_t count)
{
	const struct route route = route_of(smp);

	if (pointer == 0)
		return DELIVER;
	field_set(smp, DIRECTED_HOP_POINTER, pointer - 1U);
	if (pointer == 1)
		return finish(&route, route.slid,
			      place.is_switch || place.entry == DIRECTED_SENT_HERE);
	return leave_by(place, route.return_path[pointer - 1], pointer > count);
}

struct directed_move directed_step(struct writable_bytes smp, struct directed_place place)
{
	const struct bytes fields = { smp.data, smp.length };
	const uint8_t pointer = field_get8(fields, DIRECTED_HOP_POINTER);
	const uint8_t count = field_get8(fields, DIRECTED_HOP_COUNT);

	if (count > DIRECTED_HOPS_MAX || pointer > count + 1)
		return DISCARD;
	if (place.entry == DIRECTED_CAME_BY_CABLE && (pointer == 0 || pointer > count))
		return DISCARD;
	return field_get(fields, DIRECTED_RETURNING) ? step_back(smp, place, pointer, count)
						     : step_out(smp, place, pointer, count);
}

bool directed_starts_at_sender(struct bytes smp)
{
	const bool is_returning = field_get(smp, DIRECTED_RETURNING);

	if (mad_is_opa(smp))
		return (is_returning ? field_get32(smp, OPA_DIRECTED_DLID)
				     : field_get32(smp, OPA_DIRECTED_SLID)) ==
		       OPA_DIRECTED_PERMISSIVE_LID;
	return (is_returning ? field_get16(smp, DIRECTED_DLID) : field_get16(smp, DIRECTED_SLID)) ==
	       DIRECTED_PERMISSIVE_LID;
}
