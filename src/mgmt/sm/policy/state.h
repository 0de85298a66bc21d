/* mgmt/sm/policy/state.h: what the policy's stages keep between sweeps. */
#pragma once

#include "mgmt/sm/policy/config.h"
#include "mgmt/sm/policy/written.h"

/* A port's table as it was read, and then as it should be. */
struct pkey_table {
	uint16_t *keys; /* whole blocks; NULL for a port whose table is left alone */
	uint16_t capacity, blocks_unread;
	uint64_t unwritten; /* a bit for each block */
};

struct sm_policy {
	struct policy_config config;
	struct pkey_table *pkeys; /* beside the topology's ports */
	uint32_t pkey_table_count;
	struct written_blocks random_blocks, group_blocks;
	struct port_group_plan *plan; /* one allocation, needed only while its stage runs */
};

/* The policy's parts of a PortInfo. */
void pkeys_port_settings(const struct sm *sm, struct port_ref port, struct writable_bytes info);
void qos_port_settings(const struct sm *sm, struct port_ref port, struct writable_bytes info);
