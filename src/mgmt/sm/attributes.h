/* mgmt/sm/attributes.h: turns what agents answer into the topology's terms, and keeps it. */
#pragma once

#include "mgmt/sm/model.h"
#include "mgmt/sm/requests.h"

/* What NodeInfo says. */
struct identity {
	struct topology_node node;
	uint64_t port_guid;
	uint8_t entry_port;
};

/* False if no node can be like that. */
bool identity_decode(struct bytes node_info, struct identity *identity);

void model_keep_node_info(struct model *model, struct port_ref port, struct bytes node_info);
void model_keep_description(struct model *model, uint32_t node, struct bytes description);
/* Without PortStateChange, so that writing it back hides no change. */
void model_keep_switch_info(struct model *model, uint32_t node, struct bytes switch_info);
/* Makes the request a Set of what its switch last said, and returns that for the caller to change.
 */
struct writable_bytes model_rewrite_switch_info(const struct model *model,
						struct sm_request *request);
void model_keep_port_info(struct model *model, struct port_ref port, struct bytes port_info);
