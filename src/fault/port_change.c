#include "fault/port_change.h"

#include "fault/faults.h"
#include "net/gid_table.h"
#include "net/subnet/port_tables.h"

/* One event adds an entry and the next takes it away, so no table fills up. */
#define EXTRA_PREFIX UINT64_C(0xfd00fab0e0000000)
#define EXTRA_GUID_MARK (UINT64_C(0xe0) << 56)
#define EXTRA_PKEY 0xfab0

static bool toggle_address(struct device *device, struct port *port)
{
	const struct gid_entry extra = { gid_from_guid(EXTRA_PREFIX, port->guid),
					 IBV_GID_TYPE_ROCE_V2, 0 };
	const int index = port_gid_find(port, &extra.gid);

	if (index < 0)
		return gid_table_add(device, port, &extra) >= 0;
	gid_table_delete(device, port, (uint32_t)index);
	return true;
}

static bool toggle_alias(struct subnet_port *port)
{
	uint64_t guids[GUID_BLOCK];

	port_read_guids(port, 0, guids);
	guids[GUID_BLOCK - 1] = guids[GUID_BLOCK - 1] ? 0 : guids[0] ^ EXTRA_GUID_MARK;
	return port_write_guids(port, 0, guids) == 0;
}

static bool toggle_partition(struct subnet_port *port)
{
	uint16_t pkeys[PKEY_BLOCK];

	port_read_pkeys(port, 0, pkeys);
	pkeys[PKEY_BLOCK - 1] = pkeys[PKEY_BLOCK - 1] ? 0 : EXTRA_PKEY;
	return port_write_pkeys(port, 0, pkeys) == 0;
}

bool port_change(struct device *device, uint8_t number, enum ibv_event_type type)
{
	const struct fault_events *events = &device->node->fabric->faults->events;
	struct subnet_port *port = subnet_port_of(device, number);

	if (!port)
		return type == IBV_EVENT_GID_CHANGE && !node_has_wire(device->node) &&
		       toggle_address(device, hca_port(device->hca, number));
	switch (type) {
	case IBV_EVENT_GID_CHANGE:
		return toggle_alias(port);
	case IBV_EVENT_PKEY_CHANGE:
		return toggle_partition(port);
	case IBV_EVENT_LID_CHANGE:
		return events->move_lid && events->move_lid(port);
	case IBV_EVENT_SM_CHANGE:
		port->sm_sl = !port->sm_sl;
		subnet_port_changed(port);
		return true;
	default:
		return false;
	}
}
