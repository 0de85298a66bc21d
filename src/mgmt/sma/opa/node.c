/* NodeInfo, SwitchInfo, and what can be seen of a port from outside: its LED and its cable. */
#include "mgmt/sma/opa/attributes.h"
#include "net/subnet/switch_tables.h"
#include "proto/mad/smp_node.h"
#include "proto/opa/mad.h"
#include "proto/opa/smp_node.h"

#include <inttypes.h>
#include <stdio.h>

static const struct field_pair SWITCH_PAIRS[] = {
	TWIN(SWITCH_INFO_MULTICAST_CAP),     TWIN(SWITCH_INFO_LIFE_TIME),
	TWIN(SWITCH_INFO_PORT_STATE_CHANGE), TWIN(SWITCH_INFO_PARTITION_CAP),
	TWIN(SWITCH_INFO_ENHANCED_PORT0),    { 0 },
};

enum mad_status opa_node_info_get(const struct smp_call *call, struct writable_bytes data)
{
	struct image image = { 0 };
	const enum mad_status status = node_info_get(call, image_writable(&image));

	fields_to_opa(NODE_INFO_TWINS, image_bytes(&image), data);

	field_set(data, OPA_NODE_INFO_CLASS_VERSION, OPA_CLASS_VERSION);
	return status;
}

enum mad_status opa_switch_info_get(const struct smp_call *call, struct writable_bytes data)
{
	const struct switch_tables *tables = call->node->tables;
	struct image image = { 0 };
	const enum mad_status status = switch_info_get(call, image_writable(&image));

	fields_to_opa(SWITCH_PAIRS, image_bytes(&image), data);
	field_set(data, OPA_SWITCH_INFO_LINEAR_CAP, WIDE_LINEAR_CAPACITY);
	field_set(data, OPA_SWITCH_INFO_LINEAR_TOP, tables->linear_top);
	field_set(data, OPA_SWITCH_INFO_MULTICAST_TOP, multicast_top_to_opa(tables->multicast_top));
	field_set(data, OPA_SWITCH_INFO_PORT_GROUP_FORWARDING_CAP, LINEAR_CAPACITY);
	field_set(data, OPA_SWITCH_INFO_PORT_GROUP_CAP, PORT_SETS);
	field_set(data, OPA_SWITCH_INFO_PORT_GROUP_TOP, tables->port_set_top);
	field_set(data, OPA_SWITCH_INFO_ADAPTIVE_SUPPORTED, true);
	field_set(data, OPA_SWITCH_INFO_ADAPTIVE_ENABLED, tables->adaptive_routing);
	field_set(data, OPA_SWITCH_INFO_ROUTING_SUPPORTED, OPA_ROUTING_LINEAR);
	field_set(data, OPA_SWITCH_INFO_ROUTING_ENABLED, OPA_ROUTING_LINEAR);
	field_set(data, OPA_SWITCH_INFO_MULTICAST_MASK, OPA_MULTICAST_MASK_BITS);
	return status;
}

enum mad_status opa_switch_info_set(const struct smp_call *call, struct bytes data)
{
	const uint32_t linear_top = field_get32(data, OPA_SWITCH_INFO_LINEAR_TOP);
	const uint32_t top =
		multicast_top_from_opa(field_get32(data, OPA_SWITCH_INFO_MULTICAST_TOP));
	struct image image = { 0 };

	if (linear_top >= WIDE_LINEAR_CAPACITY || top > UINT16_MAX ||
	    field_get(data, OPA_SWITCH_INFO_ROUTING_ENABLED) > OPA_ROUTING_LINEAR)
		return MAD_STATUS_BAD_VALUE;
	switch_info_get(call, image_writable(&image));
	fields_from_opa(SWITCH_PAIRS, data, image_writable(&image));
	field_set(image_writable(&image), SWITCH_INFO_MULTICAST_TOP, top);

	const enum mad_status status = switch_info_write(call, image_bytes(&image), linear_top);

	if (status)
		return status;
	call->node->tables->port_set_top = field_get8(data, OPA_SWITCH_INFO_PORT_GROUP_TOP);
	call->node->tables->adaptive_routing = field_get(data, OPA_SWITCH_INFO_ADAPTIVE_ENABLED);
	switch_changed(call->node);
	return MAD_STATUS_OK;
}

enum mad_status opa_led_get(const struct smp_call *call, struct writable_bytes data)
{
	field_set(data, LED_INFO_ON, management_of(call->port)->led_on);
	return MAD_STATUS_OK;
}

enum mad_status opa_led_set(const struct smp_call *call, struct bytes data)
{
	if (!management_for_writing(call->port))
		return MAD_STATUS_BUSY;
	call->port->agent->led_on = field_get(data, LED_INFO_ON);
	return MAD_STATUS_OK;
}

/* The memory of a passive copper QSFP28 cable, one metre long (SFF-8636). */
enum {
	CABLE_MEMORY = 256,
	CABLE_PAGE = 128,
	CABLE_TEXT = 16,
	CABLE_VENDOR = 148,
	CABLE_PART = 168,
	CABLE_REVISION = 184,
	CABLE_BASE_SUM = 191,
	CABLE_SERIAL = 196,
	CABLE_DATE = 212,
	CABLE_EXTENDED_SUM = 223,
};

static const uint8_t CABLE_FACTS[CABLE_MEMORY] = {
	[0] = 0x11,   /* QSFP28 */
	[2] = 0x04,   /* the memory has no further pages */
	[128] = 0x11, /* QSFP28 */
	[130] = 0x23, /* no separable connector */
	[140] = 0xff, /* the rate is in byte 222 */
	[146] = 1,    /* metres */
	[147] = 0xa0, /* copper, unequalized */
	[222] = 103,  /* in 250 Mb/s */
	[250] = 0xab, /* made for Omni-Path, */
	[252] = 0x02, /* at four times 25 Gb/s */
};

static void put_text(uint8_t *to, size_t size, const char *text)
{
	memset(to, ' ', size);
	memcpy(to, text, strnlen(text, size));
}

static void put_sum(uint8_t *memory, size_t first, size_t place)
{
	for (size_t address = first; address < place; address++)
		memory[place] = (uint8_t)(memory[place] + memory[address]);
}

enum mad_status opa_cable_get(const struct smp_call *call, struct writable_bytes data)
{
	const struct subnet_port *port = call->port;
	const uint32_t first = call->modifier;
	const uint32_t last = first + call->selector;
	uint8_t memory[CABLE_MEMORY];
	char serial[CABLE_TEXT + 1];

	if (!port->peer || port->unplugged || last >= CABLE_MEMORY ||
	    first / CABLE_PAGE != last / CABLE_PAGE)
		return MAD_STATUS_BAD_VALUE;

	/* Both ends show the same serial number. */
	const struct subnet_port *end = port < port->peer ? port : port->peer;

	snprintf(serial, sizeof(serial), "VF%08" PRIX32 "%02X", end->node->index, end->number);
	memcpy(memory, CABLE_FACTS, sizeof(memory));
	put_text(memory + CABLE_VENDOR, CABLE_TEXT, "verbfab");
	put_text(memory + CABLE_PART, CABLE_TEXT, "virtual cable");
	put_text(memory + CABLE_REVISION, 2, "1");
	put_text(memory + CABLE_SERIAL, CABLE_TEXT, serial);
	put_text(memory + CABLE_DATE, 8, "000101");
	put_sum(memory, CABLE_PAGE, CABLE_BASE_SUM);
	put_sum(memory, CABLE_BASE_SUM + 1, CABLE_EXTENDED_SUM);
	memcpy(data.data, memory + first, last - first + 1);
	return MAD_STATUS_OK;
}
