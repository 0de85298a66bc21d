/* mgmt/sm/policy/internal.h: what the operator's options and files say, and what the stages that
 * apply them keep between sweeps. */
#pragma once

#include "base/text.h"
#include "core/congestion/cct.h"
#include "mgmt/sm/internal.h"

#define ARBITRATION_MAX_ENTRIES (2 * SMP_ARBITRATION_ENTRIES)
#define DATA_LANES_MAX 15
#define UNSET_TEXT "(null)" /* as `opensm -c` writes it */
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

/* The Sets that configure congestion control, ready to be sent. */
struct congestion_policy {
	bool is_on;
	uint8_t to_switches[MAD_SIZE];
	/* The setting, and then the table's blocks. */
	uint8_t to_adapters[1 + CCT_BLOCKS][MAD_SIZE];
	uint64_t key;
	uint32_t table_limit;
};

struct policy_config {
	/* The partitions are sorted as new keys enter a port's table. There are none without a
	 * file. */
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

	struct congestion_policy congestion;
};

/* Reads the options in `manager->policy` and their files, and changes the rest of `manager` where
 * they say so. Returns 0, or -errno with nothing to release. */
int policy_config_load(struct policy_config *config, struct sm_options *manager, bool warn,
		       struct error *err);
void policy_config_release(struct policy_config *config);

/* opensm_conf.c */

/* Where a setting comes from, so that a complaint can point at it. */
struct policy_source {
	const char *path; /* NULL for the command line */
	struct text text;
	bool warn;
	uint32_t warning_count;
	struct error *err;
};

/* Reads the file into `text`, which the caller releases. Returns 0 or -errno. */
int source_load(struct policy_source *source);
int source_fail(const struct policy_source *source, const char *format, ...) PRINTF_LIKE(2, 3);
void source_warn(struct policy_source *source, const char *format, ...) PRINTF_LIKE(2, 3);
/* Reads a number as C writes it. `what` names it in the complaint. */
int source_number(const struct policy_source *source, const char *what, const char *text,
		  uint64_t min, uint64_t max, uint64_t *value);

/* Returns the next line without its comment, or NULL after the last. */
char *source_next_line(struct policy_source *source);
/* Cuts off a piece as strsep does, but without the white space around it. */
char *source_cut(char **rest, const char *delimiters);

/* Reads opensm.conf. Returns 0 or -errno. */
int settings_read(struct policy_config *config, struct sm_options *manager,
		  struct policy_source *source);
/* Sets one key that holds a number, and ignores other keys. `what` names it in a complaint. */
int settings_set_number(struct policy_config *config, struct sm_options *manager,
			const struct policy_source *source, const char *key, const char *what,
			const char *text);

/* congestion.c */

/* Takes a key of opensm.conf that begins with `cc_`. Returns 0 or -errno. */
int congestion_read_setting(struct congestion_policy *policy, const struct policy_source *source,
			    const char *key, char *text);

/* partitions_conf.c */

/* Adds the partitions and their groups. `has_qos` must be settled. Returns 0 or -errno. */
int partition_file_read(struct policy_config *config, struct policy_source *source);
/* What holds without a file: the default partition's broadcast group. */
int partition_file_assume(struct policy_config *config, struct error *err);
void partition_groups_release(struct policy_config *config);

/* random_tables.c */

/* A digest of each block that a switch has taken, so that a stage can make all of its blocks again
 * and send only those that differ. */
struct written_blocks {
	struct switch_digests *switches; /* by node */
	uint32_t node_count;
	uint64_t generation; /* of the model, when all blocks were last in place */
};

void written_release(struct written_blocks *written);

/* Whether there are routes, and the blocks that follow from them may be out of date. */
bool written_may_differ(const struct written_blocks *written, const struct sm *sm);
/* For the next two, the request's `context` numbers the block within its switch. */
bool written_must_send(struct written_blocks *written, const struct sm *sm,
		       const struct sm_request *request);
void written_confirm(struct written_blocks *written, const struct sm_request *request);
/* Notes, at a stage's end, whether all blocks are in place. */
void written_settle(struct written_blocks *written, const struct sm *sm);

/* Moves the cursor to the first routed switch within reach, at or after its node. */
bool seek_routed_switch(const struct sm *sm, struct sm_cursor *cursor);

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

/* The next two write the policy's parts of a PortInfo. */
void pkeys_port_settings(const struct sm *sm, struct port_ref port, struct writable_bytes info);
void qos_port_settings(const struct sm *sm, struct port_ref port, struct writable_bytes info);
