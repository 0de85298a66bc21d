#include "mgmt/sma/sma.h"

#include "core/device.h"
#include "mgmt/sma/attributes.h"
#include "proto/mad/directed.h"
#include "proto/opa/mad.h"

#include <stdlib.h>

const struct port_management PORT_MANAGEMENT_DEFAULTS = {
	.link_down_default = PORT_PHYS_POLLING,
	.physical_error_limit = 8,
	.overrun_limit = 8,
};

struct port_management *management_for_writing(struct subnet_port *port)
{
	if (!port->agent) {
		port->agent = malloc(sizeof(*port->agent));
		if (port->agent)
			*port->agent = PORT_MANAGEMENT_DEFAULTS;
	}
	return port->agent;
}

struct port *shared_port_of(const struct subnet_port *port)
{
	if (!port->node->device || !subnet_port_is_end(port))
		return NULL;
	return hca_port(port->node->device->hca, subnet_device_port(port));
}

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

static enum mad_status check_header(struct bytes smp)
{
	const uint8_t method = field_get8(smp, MAD_METHOD);

	if (field_get8(smp, MAD_CLASS_VERSION) !=
	    (mad_is_opa(smp) ? OPA_CLASS_VERSION : SMP_CLASS_VERSION))
		return MAD_STATUS_BAD_VERSION;
	return method == MAD_METHOD_GET || method == MAD_METHOD_SET ? MAD_STATUS_OK
								    : MAD_STATUS_BAD_METHOD;
}

static bool admitted(const struct mad_datagram *request)
{
	struct subnet_port *port = request->port.subnet_port;

	if (!m_key_admits(port, request))
		return false;
	return first_end_port(port->node) == last_end_port(port->node) ||
	       m_key_admits(attribute_guardian(request), request);
}

/* `status` is what is wrong with the header, if anything. */
static void answer(const struct mad_datagram *request, enum mad_status status)
{
	uint8_t response[MAD_SIZE];
	const struct writable_bytes data = smp_writable_data(response);

	memcpy(response, request->mad.data, sizeof(response));
	memset(data.data, 0, data.length);
	if (status == MAD_STATUS_OK)
		status = attribute_serve(request, data);
	mad_reply(request, (struct writable_bytes){ response, sizeof(response) }, (uint16_t)status);
}

static void answer_opa(const struct mad_datagram *request, enum mad_status status)
{
	const size_t offset = opa_smp_data_offset(request->mad);
	uint8_t response[OPA_MAD_SIZE] = { 0 };
	struct writable_bytes data = { response + offset, status ? 0 : sizeof(response) - offset };

	memcpy(response, request->mad.data, MIN(offset, request->mad.length));
	if (status == MAD_STATUS_OK)
		status = opa_attribute_serve(request, &data);
	mad_reply(request, (struct writable_bytes){ response, offset + data.length },
		  (uint16_t)status);
}

static bool receive(void *owner UNUSED, const struct mad_datagram *request)
{
	const uint8_t method = field_get8(request->mad, MAD_METHOD);

	if (method == MAD_METHOD_TRAP)
		return false;
	if (method == MAD_METHOD_TRAP_REPRESS) {
		if (admitted(request))
			trap_repress(request->port.subnet_port,
				     field_get(request->mad, MAD_TRANSACTION_ID));
		return true;
	}

	const enum mad_status status = check_header(request->mad);

	if (status == MAD_STATUS_OK && !admitted(request))
		return true;
	if (status == MAD_STATUS_OK &&
	    field_get16(request->mad, MAD_ATTRIBUTE) == SMP_ATTRIBUTE_SM_INFO)
		return false;
	if (mad_is_opa(request->mad))
		answer_opa(request, status);
	else
		answer(request, status);
	return true;
}

static void link_changed(struct subnet_port *port)
{
	struct subnet_port *end = subnet_end_port(port);

	if (port->node->kind == NODE_SWITCH)
		field_set(trap_raise(end, TRAP_LINK_STATE), NOTICE_LINK_LID, end->lid);
}

static void set_handlers(struct subnet *subnet, mad_handler *handler)
{
	mad_set_handler(subnet->fabric, MAD_CLASS_SUBNET, handler, NULL);
	mad_set_handler(subnet->fabric, MAD_CLASS_SUBNET_DIRECTED, handler, NULL);
}

int sma_start(struct subnet *subnet)
{
	struct sma *sma = calloc(1, sizeof(*sma));

	if (!sma)
		return -ENOMEM;
	sma->agent = (struct subnet_agent){ link_changed, sma_bad_key, sma_report_violation };
	sma->timers = fabric_timers(subnet->fabric);
	list_init(&sma->traps);
	subnet->agent = &sma->agent;
	set_handlers(subnet, receive);
	return 0;
}

void sma_stop(struct subnet *subnet)
{
	if (!subnet->agent)
		return;

	struct sma *sma = container_of(subnet->agent, struct sma, agent);

	set_handlers(subnet, NULL);
	traps_release(sma);
	free(sma);
	subnet->agent = NULL;
}
