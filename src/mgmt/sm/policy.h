/* mgmt/sm/policy.h: what the operator has configured, as it applies to the ports of the subnet.
 * Without a partition file, every port is a full member of the default partition. */
#pragma once

#include "mgmt/sm/sm.h"
#include "proto/mad/smp.h"

#define POLICY_FULL_MEMBER 0x8000
#define POLICY_DEFAULT_PARTITION 0x7fff

/* A multicast group that exists without members. The codes are those of MCMemberRecord. */
struct policy_group {
	uint8_t mgid[16]; /* complete, with its scope and any P_Key */
	uint32_t qkey, flow_label;
	uint16_t pkey; /* with the bit of a full member */
	uint8_t mtu, rate, sl, traffic_class, scope;
};

int policy_create(struct sm *sm, struct error *err);
void policy_destroy(struct sm *sm);

/* The groups of all partitions, IP broadcast groups included. They last as long as the manager. */
const struct policy_group *policy_groups(const struct sm *sm, size_t *count);
/* In these two, `pkey` names a partition, and its top bit does not count. */
uint8_t policy_partition_sl(const struct sm *sm, uint16_t pkey);
/* The end port's key in that partition, with the top bit if it is a full member; or 0. */
uint16_t policy_port_pkey(const struct sm *sm, struct port_ref port, uint16_t pkey);
/* The first partition in which two end ports can talk, with the top bit set; or 0. */
uint16_t policy_shared_pkey(const struct sm *sm, struct port_ref a, struct port_ref b);

/* A port's P_Key table. Entries from `count` on are 0. It lasts until the next sweep. */
const uint16_t *policy_pkey_table(const struct sm *sm, struct port_ref port, size_t *count);
/* Fills the port's SL-to-VL table, which is the same for every input. False, with nothing filled,
 * if the manager leaves it as the node has it. */
bool policy_sl_to_vl(const struct sm *sm, struct port_ref port, struct writable_bytes data);

/* Puts M_Key, partition enforcement and the lane limits into a PortInfo that is about to be set. */
void policy_port_settings(const struct sm *sm, struct port_ref port, struct writable_bytes info);

/* Before the ports are active. */
extern const struct sm_stage policy_read_pkeys_stage, policy_pkeys_stage, policy_qos_stage;
/* After routing. */
extern const struct sm_stage policy_random_tables_stage, policy_port_groups_stage;
