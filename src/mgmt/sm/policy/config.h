/* mgmt/sm/policy/config.h: what the operator's options and files say, before any port is known. */
#pragma once

#include "mgmt/sm/policy.h"

#define ARBITRATION_MAX_ENTRIES (2 * SMP_ARBITRATION_ENTRIES)
#define DATA_LANES_MAX 15
#define PARTITION_NAME_BYTES 64

enum membership {
	MEMBER_NONE = 0,
	MEMBER_LIMITED = 1 << 0,
	MEMBER_FULL = 1 << 1,
	MEMBER_BOTH = MEMBER_LIMITED | MEMBER_FULL,
};

/* Of the rules that name a port, that with the highest `order` holds. */
struct member_rule {
	uint32_t order;
	enum membership membership;
	bool first_index; /* the key belongs at index 0 */
};

struct named_member {
	uint64_t guid;
	struct member_rule rule;
};

struct partition {
	char name[PARTITION_NAME_BYTES];
	uint16_t pkey; /* without its top bit */
	uint8_t sl;
	struct member_rule self, by_kind[NODE_ROUTER + 1];
	struct named_member *members; /* sorted by GUID, each once */
	size_t member_count;
};

enum qos_target {
	QOS_ADAPTER,
	QOS_SWITCH_PORT0,
	QOS_SWITCH_EXTERNAL,
	QOS_ROUTER,
	QOS_TARGETS,
};

struct lane_weight {
	uint8_t vl, weight;
};

struct qos_settings {
	uint8_t max_vls, high_limit;
	uint8_t sl_to_vl[SMP_SERVICE_LEVELS];
	struct lane_weight high[ARBITRATION_MAX_ENTRIES], low[ARBITRATION_MAX_ENTRIES];
};

struct policy_config {
	/* Empty without a file. Sorted as new keys enter a port's table. */
	struct partition *partitions;
	size_t partition_count;
	struct policy_group *groups;
	size_t group_count;
	void *groups_by_mgid; /* a tree of pointers into `groups` */
	bool allows_both_pkeys, enforces_inbound, enforces_outbound;

	bool has_qos;
	struct qos_settings qos[QOS_TARGETS];
	uint8_t max_vl_code; /* as OperationalVLs has it; 0 for no limit */

	uint64_t m_key;
	uint16_t m_key_lease_s;
	uint8_t m_key_level;
	bool adaptive_routing;
};

/* Reads the options in `manager->policy` and their files, and changes the rest of `manager` where
 * they say so. Returns 0, or -errno with nothing to release. */
int policy_config_load(struct policy_config *config, struct sm_options *manager, bool warn,
		       struct error *err);
void policy_config_release(struct policy_config *config);
