/* mgmt/sma/attributes.h: how each attribute is read and written. */
#pragma once

#include "mgmt/mad/port.h"
#include "mgmt/sma/state.h"
#include "net/subnet/port_tables.h"

#include <errno.h>

struct smp_call {
	const struct mad_datagram *request;
	struct subnet_node *node;
	struct subnet_port *end_port; /* that took the request */
	struct subnet_port *port;     /* that the modifier names, or else the end port */
	uint32_t modifier;
	uint32_t selector; /* on Omni-Path: the position, section or other part of the modifier */
};

/* `data` starts as zeros. The response to a Set is what the getter then gives. */
typedef enum mad_status smp_getter(const struct smp_call *call, struct writable_bytes data);
typedef enum mad_status smp_setter(const struct smp_call *call, struct bytes data);

/* node.c */
smp_getter node_description_get, node_info_get, vendor_diag_get, led_info_get;
smp_setter led_info_set;

/* port_info.c */
smp_getter port_info_get;
smp_setter port_info_set;
/* A Set with LIDs that the caller has checked, in place of those in `data`. */
enum mad_status port_info_write(const struct smp_call *call, struct bytes data, uint32_t lid,
				uint32_t sm_lid);

/* speeds.c */
smp_getter port_extended_get, mellanox_port_get;
smp_setter port_extended_set, mellanox_port_set;

/* port_tables.c */
smp_getter guid_info_get, pkey_table_get, sl_to_vl_get, arbitration_get;
smp_setter guid_info_set, pkey_table_set, sl_to_vl_set, arbitration_set;
void arbitration_read(const struct subnet_port *port, enum arbitration_priority priority,
		      struct writable_bytes data);
enum mad_status arbitration_write(struct subnet_port *port, enum arbitration_priority priority,
				  struct bytes data);

/* switch.c */
smp_getter switch_info_get, linear_get, random_get, multicast_get, port_groups_get, lid_mask_get;
smp_setter switch_info_set, linear_set, random_set, multicast_set, port_groups_set, lid_mask_set;
/* A Set with a top that the caller has checked, in place of that in `data`. */
enum mad_status switch_info_write(const struct smp_call *call, struct bytes data,
				  uint32_t linear_top);

/* traps.c */
smp_getter notice_get;
smp_setter notice_set;

/* The end port whose M_Key guards what a request names: on an adapter, maybe another than its own.
 */
struct subnet_port *attribute_guardian(const struct mad_datagram *request);
/* Writes the response to a Get or a Set of any attribute into `data`. */
enum mad_status attribute_serve(const struct mad_datagram *request, struct writable_bytes data);

static inline enum mad_status status_of_check(bool valid)
{
	return valid ? MAD_STATUS_OK : MAD_STATUS_BAD_VALUE;
}

/* For what a table's writer returns. */
static inline enum mad_status status_of_write(int result)
{
	return result == -ENOMEM ? MAD_STATUS_BUSY : status_of_check(result == 0);
}
