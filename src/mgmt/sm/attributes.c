#include "mgmt/sm/attributes.h"

bool identity_decode(struct bytes node_info, struct identity *identity)
{
	const struct topology_node node = {
		.guid = field_get(node_info, NODE_INFO_GUID),
		.system_guid = field_get(node_info, NODE_INFO_SYSTEM_GUID),
		.vendor_id = field_get32(node_info, NODE_INFO_VENDOR_ID),
		.device_id = field_get16(node_info, NODE_INFO_DEVICE_ID),
		.kind = field_get8(node_info, NODE_INFO_TYPE),
		.port_count = field_get8(node_info, NODE_INFO_PORT_COUNT),
	};

	*identity = (struct identity){ node, field_get(node_info, NODE_INFO_PORT_GUID),
				       field_get8(node_info, NODE_INFO_LOCAL_PORT) };
	return node.kind >= NODE_ADAPTER && node.kind <= NODE_ROUTER &&
	       node.port_count <= TOPOLOGY_MAX_PORTS && identity->entry_port <= node.port_count &&
	       (identity->entry_port || node.kind == NODE_SWITCH);
}

void model_keep_node_info(struct model *model, struct port_ref port, struct bytes node_info)
{
	struct topology_node *facts = &model->topology.nodes[port.node];
	const bool is_switch = model_is_switch(model, port.node);
	const uint64_t guid = field_get(node_info, NODE_INFO_PORT_GUID);

	memcpy(model->nodes[port.node].info, node_info.data, sizeof(model->nodes->info));
	facts->system_guid = field_get(node_info, NODE_INFO_SYSTEM_GUID);
	if (!is_switch)
		model_port_facts(model, port)->guid = guid;
	else if (topology_port(&model->topology, port.node, 0)->guid != guid)
		for (uint32_t number = 0; number <= facts->port_count; number++)
			topology_port(&model->topology, port.node, number)->guid = guid;
}

void model_keep_description(struct model *model, uint32_t node, struct bytes description)
{
	memcpy(model->topology.nodes[node].description, description.data, DESCRIPTION_BYTES);
}

void model_keep_switch_info(struct model *model, uint32_t node, struct bytes switch_info)
{
	const struct writable_bytes kept = { model->nodes[node].switch_info,
					     sizeof(model->nodes->switch_info) };

	memcpy(kept.data, switch_info.data, kept.length);
	field_set(kept, SWITCH_INFO_PORT_STATE_CHANGE, false);
	model->topology.nodes[node].enhanced_port0 =
		field_get(switch_info, SWITCH_INFO_ENHANCED_PORT0);
}

struct writable_bytes model_rewrite_switch_info(const struct model *model,
						struct sm_request *request)
{
	request->method = MAD_METHOD_SET;
	request->attribute = SMP_ATTRIBUTE_SWITCH_INFO;
	memcpy(request->data, model->nodes[request->to.node].switch_info,
	       sizeof(model->nodes->switch_info));
	return sm_request_data(request);
}

/* Each field has a bit for each speed from its first on, and a later field overrules. */
static enum link_speed decode_speed(struct bytes port_info)
{
	const uint8_t base = field_get8(port_info, PORT_INFO_SPEED_ACTIVE);
	const uint8_t extended = field_get8(port_info, PORT_INFO_SPEED_EXT_ACTIVE);

	if (field_get(port_info, PORT_INFO_SPEED_EXT2_ACTIVE))
		return SPEED_XDR;
	if (extended)
		return (enum link_speed)(SPEED_FDR + __builtin_ctz(extended));
	return base ? (enum link_speed)MIN(__builtin_ctz(base), SPEED_QDR) : SPEED_SDR;
}

void model_keep_port_info(struct model *model, struct port_ref port, struct bytes port_info)
{
	struct topology_port *facts = model_port_facts(model, port);

	memcpy(model_port(model, port)->info, port_info.data, SMP_DATA_SIZE);
	facts->lanes = link_widest(field_get8(port_info, PORT_INFO_WIDTH_ACTIVE)) ?: DEFAULT_LANES;
	facts->speed = (uint8_t)decode_speed(port_info);
}
