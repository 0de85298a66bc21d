#include "mgmt/sma/speeds.h"

#include "net/subnet/link_state.h"
#include "proto/mad/smp_port.h"

#define FEC_MODES_SUPPORTED 0x1 /* in the capabilities of PortInfoExtended */
#define FEC_MODE_NONE 0x1	/* no link here corrects errors */

/* Speeds that share fields, where each has a bit. */
struct speed_family {
	enum link_speed first, last;
};

static const struct speed_family BASE = { SPEED_SDR, SPEED_QDR };
static const struct speed_family MELLANOX = { SPEED_FDR10, SPEED_FDR10 };
static const struct speed_family EXTENDED = { SPEED_FDR, SPEED_NDR };
static const struct speed_family EXTENDED2 = { SPEED_XDR, SPEED_XDR };

static uint32_t family_bits(struct speed_family family, uint32_t speeds)
{
	return (speeds & ((2U << family.last) - 1)) >> family.first;
}

/* A faster link shows as the family's best, for the sake of managers that know no better. */
static uint32_t active_bit(struct speed_family family, const struct subnet_port *port)
{
	return port->speed < family.first ? 0
					  : 1U << (MIN(port->speed, family.last) - family.first);
}

/* Reads an "enabled" field: 0 keeps, all ones takes all, and else a supported bit is needed. */
static bool choose_bits(uint32_t asked, struct field field, uint32_t supported, uint32_t *enabled)
{
	if (asked == (UINT64_C(1) << field.width) - 1)
		*enabled = supported;
	else if (asked & supported)
		*enabled = asked & supported;
	else if (asked)
		return false;
	return true;
}

/* `off` is the code that disables the whole family, or 0 if there is none. */
static bool choose_speeds(const struct subnet_port *port, struct speed_family family,
			  struct field field, uint32_t off, struct bytes data, uint16_t *speeds)
{
	const uint32_t asked = field_get32(data, field);
	const uint32_t before = family_bits(family, *speeds);
	uint32_t after = before;

	if (off && asked == off)
		after = 0;
	else if (!choose_bits(asked, field, family_bits(family, subnet_port_speeds_supported(port)),
			      &after))
		return false;
	*speeds ^= (uint16_t)((before ^ after) << family.first);
	return true;
}

bool link_choose(const struct smp_call *call, struct bytes port_info, struct link_choice *choice)
{
	const struct subnet_port *port = call->port;
	uint32_t widths = port->widths_enabled;

	if (!choose_bits(field_get32(port_info, PORT_INFO_WIDTH_ENABLED), PORT_INFO_WIDTH_ENABLED,
			 subnet_port_widths_supported(port), &widths))
		return false;
	*choice = (struct link_choice){ port->speeds_enabled, (uint8_t)widths };
	if (!choose_speeds(port, BASE, PORT_INFO_SPEED_ENABLED, 0, port_info, &choice->speeds))
		return false;
	if (!(call->modifier & PORT_MODIFIER_EXTENDED_SPEEDS))
		return true;
	return choose_speeds(port, EXTENDED, PORT_INFO_SPEED_EXT_ENABLED, EXTENDED_SPEEDS_OFF,
			     port_info, &choice->speeds) &&
	       choose_speeds(port, EXTENDED2, PORT_INFO_SPEED_EXT2_ENABLED, EXTENDED_SPEEDS2_OFF,
			     port_info, &choice->speeds);
}

void link_describe(const struct subnet_port *port, struct writable_bytes port_info)
{
	const uint16_t supported = subnet_port_speeds_supported(port);

	field_set(port_info, PORT_INFO_WIDTH_SUPPORTED, subnet_port_widths_supported(port));
	field_set(port_info, PORT_INFO_WIDTH_ENABLED, port->widths_enabled);
	field_set(port_info, PORT_INFO_WIDTH_ACTIVE, link_width_of(port->lanes));
	field_set(port_info, PORT_INFO_SPEED_SUPPORTED, family_bits(BASE, supported));
	field_set(port_info, PORT_INFO_SPEED_ENABLED, family_bits(BASE, port->speeds_enabled));
	field_set(port_info, PORT_INFO_SPEED_ACTIVE, active_bit(BASE, port));
	field_set(port_info, PORT_INFO_SPEED_EXT_SUPPORTED, family_bits(EXTENDED, supported));
	field_set(port_info, PORT_INFO_SPEED_EXT_ENABLED,
		  family_bits(EXTENDED, port->speeds_enabled));
	field_set(port_info, PORT_INFO_SPEED_EXT_ACTIVE, active_bit(EXTENDED, port));
	field_set(port_info, PORT_INFO_SPEED_EXT2_SUPPORTED, family_bits(EXTENDED2, supported));
	field_set(port_info, PORT_INFO_SPEED_EXT2_ENABLED,
		  family_bits(EXTENDED2, port->speeds_enabled));
	field_set(port_info, PORT_INFO_SPEED_EXT2_ACTIVE, active_bit(EXTENDED2, port));
}

uint16_t port_capabilities2(const struct subnet_port *port)
{
	const struct subnet_node *node = port->node;
	uint32_t speeds = subnet_port_speeds_supported(port);
	uint16_t capabilities = PORT_CAP2_INFO_EXTENDED | PORT_CAP2_WIDTH_2X;

	/* Port 0 speaks for the whole switch. */
	for (uint32_t number = 1; node->kind == NODE_SWITCH && number <= node->port_count; number++)
		speeds |= subnet_port_speeds_supported(&node->ports[number]);
	if (speeds & 1U << SPEED_HDR)
		capabilities |= PORT_CAP2_HDR;
	if (speeds & 1U << SPEED_NDR)
		capabilities |= PORT_CAP2_NDR;
	if (speeds & 1U << SPEED_XDR)
		capabilities |= PORT_CAP2_EXTENDED_SPEEDS2 | PORT_CAP2_XDR;
	return capabilities;
}

static const struct {
	enum link_speed speed;
	const struct field *supported, *enabled;
} FEC_FIELDS[] = {
	{ SPEED_FDR, &PORT_EXTENDED_FDR_FEC_SUPPORTED, &PORT_EXTENDED_FDR_FEC_ENABLED },
	{ SPEED_EDR, &PORT_EXTENDED_EDR_FEC_SUPPORTED, &PORT_EXTENDED_EDR_FEC_ENABLED },
	{ SPEED_HDR, &PORT_EXTENDED_HDR_FEC_SUPPORTED, &PORT_EXTENDED_HDR_FEC_ENABLED },
	{ SPEED_NDR, &PORT_EXTENDED_NDR_FEC_SUPPORTED, &PORT_EXTENDED_NDR_FEC_ENABLED },
};

static uint32_t fec_modes(const struct subnet_port *port, enum link_speed speed)
{
	return subnet_port_speeds_supported(port) & 1U << speed ? FEC_MODE_NONE : 0;
}

enum mad_status port_extended_get(const struct smp_call *call, struct writable_bytes data)
{
	field_set(data, PORT_EXTENDED_CAPABILITIES, FEC_MODES_SUPPORTED);
	for (size_t row = 0; row < ARRAY_SIZE(FEC_FIELDS); row++) {
		const uint32_t modes = fec_modes(call->port, FEC_FIELDS[row].speed);

		field_set(data, *FEC_FIELDS[row].supported, modes);
		field_set(data, *FEC_FIELDS[row].enabled, modes);
	}
	return MAD_STATUS_OK;
}

/* With one mode, a valid Set changes nothing. */
enum mad_status port_extended_set(const struct smp_call *call, struct bytes data)
{
	for (size_t row = 0; row < ARRAY_SIZE(FEC_FIELDS); row++) {
		const struct field field = *FEC_FIELDS[row].enabled;
		uint32_t enabled = 0;

		if (!choose_bits(field_get32(data, field), field,
				 fec_modes(call->port, FEC_FIELDS[row].speed), &enabled))
			return MAD_STATUS_BAD_VALUE;
	}
	return MAD_STATUS_OK;
}

enum mad_status mellanox_port_get(const struct smp_call *call, struct writable_bytes data)
{
	const struct subnet_port *port = call->port;

	field_set(data, MELLANOX_PORT_STATE_CHANGE_ENABLE,
		  management_of(port)->state_change_enable);
	field_set(data, MELLANOX_PORT_SPEED_SUPPORTED,
		  family_bits(MELLANOX, subnet_port_speeds_supported(port)));
	field_set(data, MELLANOX_PORT_SPEED_ENABLED, family_bits(MELLANOX, port->speeds_enabled));
	field_set(data, MELLANOX_PORT_SPEED_ACTIVE, port->speed == SPEED_FDR10);
	return MAD_STATUS_OK;
}

/* Here 0 disables. Like the other speeds, it holds from the link's next training. */
enum mad_status mellanox_port_set(const struct smp_call *call, struct bytes data)
{
	struct subnet_port *port = call->port;
	const uint32_t asked = field_get32(data, MELLANOX_PORT_SPEED_ENABLED);

	if (asked & ~family_bits(MELLANOX, subnet_port_speeds_supported(port)))
		return MAD_STATUS_BAD_VALUE;
	if (!management_for_writing(port))
		return MAD_STATUS_BUSY;
	port->agent->state_change_enable = field_get8(data, MELLANOX_PORT_STATE_CHANGE_ENABLE);
	port->speeds_enabled =
		(uint16_t)((port->speeds_enabled & ~(1U << SPEED_FDR10)) | asked << SPEED_FDR10);
	return MAD_STATUS_OK;
}
