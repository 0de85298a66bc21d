/* The attributes that every node has once. */
#include "mgmt/sma/attributes.h"
#include "net/subnet/port_tables.h"
#include "proto/mad/smp_node.h"
#include "proto/opa/mad.h"

#include <stdio.h>

enum mad_status node_description_get(const struct smp_call *call, struct writable_bytes data)
{
	const char *text = subnet_node_facts(call->node)->description;

	field_set_bytes(data, NODE_DESCRIPTION_TEXT, text, strlen(text));
	return status_of_check(call->modifier == 0);
}

enum mad_status node_info_get(const struct smp_call *call, struct writable_bytes data)
{
	const struct topology_node *facts = subnet_node_facts(call->node);

	/* This is how Omni-Path's tools recognize their adapters. */
	field_set(data, NODE_INFO_BASE_VERSION,
		  subnet_is_opa(call->node->subnet) ? MAD_BASE_VERSION_OPA : MAD_BASE_VERSION_IB);
	field_set(data, NODE_INFO_CLASS_VERSION, SMP_CLASS_VERSION);
	field_set(data, NODE_INFO_TYPE, facts->kind);
	field_set(data, NODE_INFO_PORT_COUNT, facts->port_count);
	field_set(data, NODE_INFO_SYSTEM_GUID, facts->system_guid);
	field_set(data, NODE_INFO_GUID, facts->guid);
	field_set(data, NODE_INFO_PORT_GUID, subnet_port_facts(call->port)->guid);
	field_set(data, NODE_INFO_PARTITION_CAP, END_PORT_PKEYS);
	field_set(data, NODE_INFO_DEVICE_ID, facts->device_id);
	field_set(data, NODE_INFO_LOCAL_PORT, call->request->entry_port);
	field_set(data, NODE_INFO_VENDOR_ID, facts->vendor_id);
	return status_of_check(call->modifier == 0);
}

/* The modifier is an index. There is one record for each port, so the chain ends at the last. */
enum mad_status vendor_diag_get(const struct smp_call *call, struct writable_bytes data)
{
	if (call->modifier > call->node->port_count)
		return MAD_STATUS_BAD_VALUE;

	const struct subnet_port *port = &call->node->ports[call->modifier];
	const struct writable_bytes text = field_writable(data, VENDOR_DIAG_DATA);
	const char *cable = port->peer ? "cable in place" : "no cable";

	field_set(data, VENDOR_DIAG_NEXT_INDEX,
		  call->modifier < call->node->port_count ? call->modifier + 1 : 0);
	if (call->modifier == 0)
		snprintf((char *)text.data, text.length, "ready");
	else
		snprintf((char *)text.data, text.length, "port %u: %s", call->modifier,
			 port->unplugged ? "cable pulled" : cable);
	return MAD_STATUS_OK;
}

enum mad_status led_info_get(const struct smp_call *call, struct writable_bytes data)
{
	field_set(data, LED_INFO_ON, management_of(first_end_port(call->node))->led_on);
	return status_of_check(call->modifier == 0);
}

enum mad_status led_info_set(const struct smp_call *call, struct bytes data)
{
	if (call->modifier)
		return MAD_STATUS_BAD_VALUE;

	struct port_management *state = management_for_writing(first_end_port(call->node));

	if (!state)
		return MAD_STATUS_BUSY;
	state->led_on = field_get(data, LED_INFO_ON);
	return MAD_STATUS_OK;
}
