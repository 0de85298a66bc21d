/* mgmt/sm/policy/partition_groups.h: the multicast groups that a partition file asks for. */
#pragma once

#include "mgmt/sm/policy/config.h"
#include "mgmt/sm/policy/source.h"

enum group_flag {
	GROUP_MTU,
	GROUP_RATE,
	GROUP_SL,
	GROUP_QKEY,
	GROUP_TRAFFIC_CLASS,
	GROUP_FLOW_LABEL,
	GROUP_SCOPE,
	GROUP_FLAGS,
};

struct group_flags {
	uint32_t values[GROUP_FLAGS];
	uint16_t scopes; /* a bit for each that was given */
};

/* 2,048 bytes at 10 Gb/s. */
#define DEFAULT_GROUP_FLAGS                                                                        \
	((struct group_flags){ .values = { [GROUP_MTU] = 4, [GROUP_RATE] = 3 } })
#define GROUP_FLAG_NAMES "mtu, rate, sl, scope, Q_Key, TClass or FlowLabel"

/* OpenSM takes the start of a keyword for the whole. */
bool abbreviates(const char *word, const char *keyword);

/* These return 0 or -errno; the first gives -ENOENT, and no text, for another kind of flag. */
int group_flag_read(struct group_flags *flags, const struct policy_source *source, const char *name,
		    const char *value);
int groups_add_broadcast(struct policy_config *config, const struct policy_source *source,
			 uint16_t pkey, const struct group_flags *flags);
/* `rest` holds the group's own flags, or is NULL. */
int groups_add_named(struct policy_config *config, const struct policy_source *source,
		     uint16_t pkey, const struct group_flags *inherited, const char *mgid,
		     char *rest);
void groups_release(struct policy_config *config);
