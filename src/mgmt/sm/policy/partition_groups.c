#include "mgmt/sm/policy/partition_groups.h"

#include "mgmt/sa/groups.h"

#include <arpa/inet.h>
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <strings.h>

enum {
	LINK_LOCAL_SCOPE = 2,
	LAST_SCOPE = 15,
	IPOIB_QKEY = 0x0b1b,
	IPV4_SIGNATURE = 0x401b,
	IPV6_SIGNATURE = 0x601b,
};

/* RFC 4391, section 4. */
static const struct field MGID_SCOPE = { "scope", 12, 4, FIELD_DECIMAL };
static const struct field MGID_SIGNATURE = { "signature", 16, 16, FIELD_HEX };
static const struct field MGID_PKEY = { "pkey", 32, 16, FIELD_HEX };

static const struct {
	const char *name;
	uint32_t min, max;
} flag_table[GROUP_FLAGS] = {
	[GROUP_MTU] = { "mtu", 1, 5 },
	[GROUP_RATE] = { "rate", 2, 63 },
	[GROUP_SL] = { "sl", 0, 15 },
	[GROUP_QKEY] = { "Q_Key", 0, UINT32_MAX },
	[GROUP_TRAFFIC_CLASS] = { "TClass", 0, UINT8_MAX },
	[GROUP_FLOW_LABEL] = { "FlowLabel", 0, 0xfffff },
	[GROUP_SCOPE] = { "scope", 1, LAST_SCOPE },
};

bool abbreviates(const char *word, const char *keyword)
{
	return *word && strncasecmp(word, keyword, strlen(word)) == 0;
}

int group_flag_read(struct group_flags *flags, const struct policy_source *source, const char *name,
		    const char *value)
{
	for (enum group_flag flag = 0; flag < GROUP_FLAGS; flag++) {
		uint64_t number;

		if (!abbreviates(name, flag_table[flag].name))
			continue;
		if (source_number(source, flag == GROUP_MTU ? "mtu (4 means 2048 bytes)" : name,
				  value, flag_table[flag].min, flag_table[flag].max, &number))
			return -EINVAL;
		flags->values[flag] = (uint32_t)number;
		if (flag == GROUP_SCOPE)
			flags->scopes |= (uint16_t)(1U << number);
		return 0;
	}
	return -ENOENT;
}

static bool is_for_ip(const uint8_t mgid[16])
{
	const uint16_t signature = field_get16((struct bytes){ mgid, 16 }, MGID_SIGNATURE);

	return signature == IPV4_SIGNATURE || signature == IPV6_SIGNATURE;
}

static int compare_mgids(const void *left, const void *right)
{
	const struct policy_group *a = left, *b = right;

	return memcmp(a->mgid, b->mgid, sizeof(a->mgid));
}

/* The first definition of a group holds. */
static int append(struct policy_config *config, const struct policy_source *source,
		  const struct policy_group *group)
{
	if (tfind(group, &config->groups_by_mgid, compare_mgids))
		return 0;
	if (config->group_count == MLID_COUNT)
		return source_fail(source,
				   "there are more groups than the %u multicast LIDs; define fewer",
				   MLID_COUNT);
	/* It never moves, and only the pages that are used take memory. */
	if (!config->groups)
		config->groups = calloc(MLID_COUNT, sizeof(*group));
	if (config->groups) {
		config->groups[config->group_count] = *group;
		if (tsearch(&config->groups[config->group_count++], &config->groups_by_mgid,
			    compare_mgids))
			return 0;
	}
	return fail(source->err, ENOMEM, "no memory is left for a multicast group");
}

void groups_release(struct policy_config *config)
{
	for (size_t i = 0; i < config->group_count; i++)
		tdelete(&config->groups[i], &config->groups_by_mgid, compare_mgids);
	free(config->groups);
}

static int add_in_each_scope(struct policy_config *config, const struct policy_source *source,
			     const uint8_t mgid[16], uint16_t pkey, const struct group_flags *flags)
{
	const uint32_t scopes = flags->scopes ? flags->scopes : 1U << LINK_LOCAL_SCOPE;
	struct policy_group group = {
		.pkey = pkey | POLICY_FULL_MEMBER,
		.qkey = flags->values[GROUP_QKEY],
		.flow_label = flags->values[GROUP_FLOW_LABEL],
		.mtu = (uint8_t)flags->values[GROUP_MTU],
		.rate = (uint8_t)flags->values[GROUP_RATE],
		.sl = (uint8_t)flags->values[GROUP_SL],
		.traffic_class = (uint8_t)flags->values[GROUP_TRAFFIC_CLASS],
	};
	const struct writable_bytes address = { group.mgid, sizeof(group.mgid) };

	memcpy(group.mgid, mgid, sizeof(group.mgid));
	if (is_for_ip(mgid)) {
		field_set(address, MGID_PKEY, group.pkey);
		group.qkey = group.qkey ? group.qkey : IPOIB_QKEY;
	}
	for (group.scope = 1; group.scope <= LAST_SCOPE; group.scope++) {
		field_set(address, MGID_SCOPE, group.scope);

		const int status = scopes >> group.scope & 1 ? append(config, source, &group) : 0;

		if (status)
			return status;
	}
	return 0;
}

int groups_add_broadcast(struct policy_config *config, const struct policy_source *source,
			 uint16_t pkey, const struct group_flags *flags)
{
	static const uint8_t broadcast[16] = {
		0xff, 0x12, 0x40, 0x1b, [12] = 0xff, 0xff, 0xff, 0xff
	};

	return add_in_each_scope(config, source, broadcast, pkey, flags);
}

static int check_ip_group(const struct policy_source *source, const uint8_t mgid[16], uint16_t pkey,
			  const struct group_flags *own, const struct group_flags *inherited)
{
	const uint16_t named = field_get16((struct bytes){ mgid, 16 }, MGID_PKEY);

	if (named && (named & ~POLICY_FULL_MEMBER) != pkey)
		return source_fail(
			source,
			"this IP group holds P_Key %#x, but its partition has %#x; write "
			"0 in the third part of the MGID",
			named, pkey);
	if (own->values[GROUP_MTU] != inherited->values[GROUP_MTU] ||
	    own->values[GROUP_RATE] != inherited->values[GROUP_RATE])
		return source_fail(source, "an IP group must have its partition's mtu and rate; "
					   "give them before the colon instead");
	return 0;
}

int groups_add_named(struct policy_config *config, const struct policy_source *source,
		     uint16_t pkey, const struct group_flags *inherited, const char *mgid,
		     char *rest)
{
	struct group_flags flags = *inherited;
	uint8_t address[16];

	if (inet_pton(AF_INET6, mgid, address) != 1 || address[0] != 0xff)
		return source_fail(source,
				   "\"%.60s\" is no multicast GID; give one such as ff12::1", mgid);
	flags.values[GROUP_TRAFFIC_CLASS] = 0; /* the one flag that OpenSM does not hand down */
	for (char *value; (value = source_cut(&rest, ","));) {
		const char *name = source_cut(&value, "=");
		const int status =
			*name ? group_flag_read(&flags, source, name, source_cut(&value, "")) : 0;

		if (status == -ENOENT)
			return source_fail(source,
					   "a group has no flag \"%.60s\"; give " GROUP_FLAG_NAMES
					   ", and put ports on the next line",
					   name);
		if (status)
			return status;
	}
	if (is_for_ip(address) && check_ip_group(source, address, pkey, &flags, inherited))
		return -EINVAL;
	return add_in_each_scope(config, source, address, pkey, &flags);
}
