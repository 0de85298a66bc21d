/* mgmt/sma/opa/attributes.h: how each Omni-Path attribute is read and written.
 * A getter or setter deals with one port or one block, whose number is the call's modifier. Where
 * InfiniBand has the same facts, it translates to and from InfiniBand's attribute. */
#pragma once

#include "mgmt/sma/attributes.h"
#include "proto/opa/twins.h"

/* node.c */
smp_getter opa_node_info_get, opa_switch_info_get, opa_led_get, opa_cable_get;
smp_setter opa_switch_info_set, opa_led_set;

/* port_info.c */
smp_getter opa_port_info_get, opa_port_state_get;
smp_setter opa_port_info_set;

/* channels.c */
smp_getter opa_map_get, opa_crossing_get;
smp_setter opa_map_set, opa_crossing_set, opa_fan_set;

/* tables.c */
smp_getter opa_multicast_get, opa_arbitration_get, opa_groups_get, opa_lid_groups_get;
smp_setter opa_multicast_set, opa_arbitration_set, opa_groups_set, opa_lid_groups_set;

/* Writes the response to a Get or a Set into `data`, and cuts that to the length used. */
enum mad_status opa_attribute_serve(const struct mad_datagram *request,
				    struct writable_bytes *data);

/* `notice` is what trap_raise gave out. `opa` starts as zeros. */
void opa_notice_translate(struct bytes notice, uint32_t issuer_lid, struct writable_bytes opa);

/* An InfiniBand attribute on its way to or from Omni-Path's. */
struct image {
	uint8_t data[SMP_DATA_SIZE];
};

static inline struct bytes image_bytes(const struct image *image)
{
	return (struct bytes){ image->data, sizeof(image->data) };
}

static inline struct writable_bytes image_writable(struct image *image)
{
	return (struct writable_bytes){ image->data, sizeof(image->data) };
}
