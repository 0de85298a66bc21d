#include "mgmt/sma/m_key.h"

#include "mgmt/sma/traps.h"
#include "proto/mad/directed.h"

/* What a Get with the wrong key gets. From level 2, nothing. */
enum {
	LEVEL_SHOWS_KEY,
	LEVEL_HIDES_KEY,
};

static void describe_return_path(struct writable_bytes notice, struct bytes smp)
{
	const uint8_t hops = field_get8(smp, DIRECTED_HOP_COUNT);
	const size_t room = NOTICE_M_KEY_RETURN_PATH.width / 8;
	const struct bytes path = bytes_after(field_bytes(smp, DIRECTED_RETURN_PATH), 1);

	field_set(notice, NOTICE_M_KEY_DIRECTED, true);
	field_set(notice, NOTICE_M_KEY_DR_SLID, field_get(smp, DIRECTED_SLID));
	field_set(notice, NOTICE_M_KEY_TRUNCATED, hops > room);
	field_set(notice, NOTICE_M_KEY_HOP_COUNT, MIN(hops, room));
	field_set_bytes(notice, NOTICE_M_KEY_RETURN_PATH, path.data, MIN(hops, room));
}

static RARE void refuse(struct subnet_port *port, const struct mad_datagram *request,
			uint64_t now_ns)
{
	struct port_management *state = port->agent;
	const struct writable_bytes notice = trap_raise(port, TRAP_BAD_M_KEY);

	count_violation(&state->m_key_violations);
	if (!state->lease_ends_ns && state->m_key_lease_s)
		state->lease_ends_ns = now_ns + state->m_key_lease_s * NS_PER_S;

	field_set(notice, NOTICE_M_KEY_LID, request->sender.lid);
	field_set(notice, WIDE_NOTICE_SLID, request->sender.lid);
	field_set(notice, NOTICE_M_KEY_METHOD, field_get(request->mad, MAD_METHOD));
	field_set(notice, NOTICE_M_KEY_ATTRIBUTE, field_get(request->mad, MAD_ATTRIBUTE));
	field_set(notice, NOTICE_M_KEY_MODIFIER, field_get(request->mad, MAD_MODIFIER));
	field_set(notice, NOTICE_M_KEY_KEY, field_get(request->mad, SMP_M_KEY));
	if (field_get8(request->mad, MAD_CLASS) == MAD_CLASS_SUBNET_DIRECTED)
		describe_return_path(notice, request->mad);
}

bool m_key_admits(struct subnet_port *port, const struct mad_datagram *request)
{
	struct port_management *state = port->agent;

	if (!state || !state->m_key)
		return true;

	const uint64_t now_ns = sma_of(port)->timers->now_ns;

	/* Only an SMP can tell that the lease has run out, so it needs no timer. */
	if (state->lease_ends_ns && now_ns >= state->lease_ends_ns) {
		state->lease_ends_ns = 0;
		state->m_key_level = LEVEL_SHOWS_KEY;
	}
	if (field_get(request->mad, SMP_M_KEY) == state->m_key) {
		state->lease_ends_ns = 0;
		return true;
	}
	if (field_get8(request->mad, MAD_METHOD) == MAD_METHOD_GET &&
	    state->m_key_level <= LEVEL_HIDES_KEY)
		return true;
	refuse(port, request, now_ns);
	return false;
}

uint64_t m_key_shown(const struct subnet_port *port, const struct mad_datagram *request)
{
	const struct port_management *state = management_of(port);
	const bool hidden = state->m_key_level != LEVEL_SHOWS_KEY &&
			    field_get8(request->mad, MAD_METHOD) == MAD_METHOD_GET &&
			    field_get(request->mad, SMP_M_KEY) != state->m_key;

	return hidden ? 0 : state->m_key;
}
