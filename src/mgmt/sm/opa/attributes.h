/* mgmt/sm/opa/attributes.h: translates attributes between InfiniBand's layouts and Omni-Path's. */
#pragma once

#include "mgmt/sm/sm.h"
#include "proto/opa/smp.h"

/* After InfiniBand's SwitchInfo, in the model and in requests. */
#define WIDE_SWITCH_FIELDS(X)                                                                      \
	X(WIDE_SWITCH_LINEAR_CAP, 20, 0, 32, DECIMAL)                                              \
	X(WIDE_SWITCH_LINEAR_TOP, 24, 0, 32, DECIMAL)
DEFINE_LAYOUT(WIDE_SWITCH, 28);

/* What a port last said, whole, since a Set must repeat all that it leaves as it is. */
struct opa_port {
	uint8_t info[248];
};

struct opa_switch {
	uint8_t info[88];
};

/* Beside the model's ports and nodes, up to the last that has answered. */
struct sm_opa {
	struct opa_port *ports;
	struct opa_switch *switches;
	uint32_t port_count, node_count;
};

/* Empty if it has not answered. */
struct bytes opa_kept_port_info(const struct sm *sm, struct port_ref port);
/* How many data lanes both ends of the port's link have. */
uint32_t opa_link_lanes(const struct sm *sm, struct port_ref port);

/* In both, `out` starts as zeros, and `request` may be NULL. */
/* Returns the length. An attribute that needs no translation is copied. */
size_t opa_attribute_encode(const struct sm *sm, const struct sm_request *request,
			    uint16_t attribute, struct bytes in, struct writable_bytes out);
/* False if it is too short, or there is no memory to keep it. */
bool opa_attribute_decode(struct sm *sm, const struct sm_request *request, uint16_t attribute,
			  struct bytes in, struct writable_bytes out);
