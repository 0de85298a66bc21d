/* mgmt/sm/policy/partition_file.h: reads OpenSM's partitions.conf. */
#pragma once

#include "mgmt/sm/policy/config.h"
#include "mgmt/sm/policy/source.h"

/* Adds the partitions and their groups. `has_qos` must be settled. Returns 0 or -errno. */
int partition_file_read(struct policy_config *config, struct policy_source *source);
/* What holds without a file: the default partition's broadcast group. */
int partition_file_assume(struct policy_config *config, struct error *err);
