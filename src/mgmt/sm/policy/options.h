/* mgmt/sm/policy/options.h: the options that configure a manager, built in or standing alone. */
#pragma once

#include "base/error.h"

#define POLICY_FILE_ARGUMENT "FILE"

/* X(ID, name, argument in the help or NULL for a flag, key in JSON and opensm.conf, help) */
#define POLICY_OPTION_ROWS(X)                                                                      \
	X(POLICY_SM_CONFIG, "sm-config", POLICY_FILE_ARGUMENT, "sm_config",                        \
	  "QoS, keys and more, from OpenSM's opensm.conf")                                         \
	X(POLICY_PARTITIONS, "partitions", POLICY_FILE_ARGUMENT, "partitions",                     \
	  "partitions, from OpenSM's partitions.conf")                                             \
	X(POLICY_LMC, "lmc", "N", "lmc", "give each adapter's port 2^N LIDs")                      \
	X(POLICY_M_KEY, "m-key", "KEY", "m_key", "let only holders of this M_Key configure ports") \
	X(POLICY_SM_KEY, "sm-key", "KEY", "sm_key",                                                \
	  "the key by which subnet managers know each other")                                      \
	X(POLICY_PRIORITY, "priority", "N", "sm_priority",                                         \
	  "0 to 15; of several managers, the highest is the master")                               \
	X(POLICY_ADAPTIVE_ROUTING, "adaptive-routing", NULL, "adaptive_routing",                   \
	  "let switches spread flows over equally good ports")

#define POLICY_OPTION_ID(id, ...) id,
enum policy_option_id {
	POLICY_OPTION_ROWS(POLICY_OPTION_ID) POLICY_OPTIONS
};

/* Each as the user gave it; NULL if it was not given, and any text for a flag that was. */
struct policy_options {
	const char *given[POLICY_OPTIONS];
};

/* POLICY_OPTIONS if there is none of that name. */
enum policy_option_id policy_option_find(const char *name);
bool policy_option_is_file(enum policy_option_id id);
/* Reads the values and files as a manager would, and prints their warnings. Returns 0 or -errno. */
int policy_options_check(const struct policy_options *options, struct error *err);
