#include "packet/directed.h"

static const struct directed_move DISCARD = { DIRECTED_DISCARD, 0 };
static const struct directed_move DELIVER = { DIRECTED_DELIVER, 0 };

/* An adapter relays nothing, and sends only from the port that was asked to. */
static struct directed_move leave_by(struct directed_place place, uint8_t port, bool is_first_hop)
{
	const bool may_leave = place.is_switch ? port != 0
					       : place.entry == DIRECTED_SENT_HERE &&
							 is_first_hop && port == place.port;

	return may_leave ? (struct directed_move){ DIRECTED_LEAVE_BY_PORT, port } : DISCARD;
}

static struct directed_move finish(uint32_t lid, bool may_go_on)
{
	if (lid == DIRECTED_PERMISSIVE_LID)
		return DELIVER;
	return may_go_on ? (struct directed_move){ DIRECTED_LEAVE_FOR_LID, lid } : DISCARD;
}

/* C14-9 */
static struct directed_move step_out(struct writable_bytes smp, struct directed_place place,
				     uint8_t pointer, uint8_t count)
{
	const struct bytes fields = { smp.data, smp.length };

	if (pointer > count)
		return DELIVER;
	if (place.entry == DIRECTED_CAME_BY_CABLE)
		field_writable(smp, DIRECTED_RETURN_PATH).data[pointer] = place.port;
	field_set(smp, DIRECTED_HOP_POINTER, pointer + 1U);
	if (pointer == count)
		return finish(field_get16(fields, DIRECTED_DLID), place.is_switch);
	return leave_by(place, field_bytes(fields, DIRECTED_INITIAL_PATH).data[pointer + 1],
			pointer == 0);
}

/* C14-13 */
static struct directed_move step_back(struct writable_bytes smp, struct directed_place place,
				      uint8_t pointer, uint8_t count)
{
	const struct bytes fields = { smp.data, smp.length };

	if (pointer == 0)
		return DELIVER;
	field_set(smp, DIRECTED_HOP_POINTER, pointer - 1U);
	if (pointer == 1)
		return finish(field_get16(fields, DIRECTED_SLID),
			      place.is_switch || place.entry == DIRECTED_SENT_HERE);
	return leave_by(place, field_bytes(fields, DIRECTED_RETURN_PATH).data[pointer - 1],
			pointer > count);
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
	const uint16_t lid = field_get(smp, DIRECTED_RETURNING) ? field_get16(smp, DIRECTED_DLID)
								: field_get16(smp, DIRECTED_SLID);

	return lid == DIRECTED_PERMISSIVE_LID;
}
