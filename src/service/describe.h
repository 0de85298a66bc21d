/* service/describe.h: a fabric's state as the JSON that `status` and `nodes` print. */
#pragma once

#include "service/service.h"

json_t *describe_service(const struct service *service);
json_t *describe_nodes(const struct fabric *fabric);
const char *describe_port_state(enum ibv_port_state state);
const char *describe_node_kind(enum node_kind kind);
/* For a name, path or message, which may be any bytes or be cut inside a character. */
json_t *describe_text(const char *text);
