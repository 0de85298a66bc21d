/* mgmt/sm/policy/settings.h: the keys of OpenSM's options file, opensm.conf, that count here. */
#pragma once

#include "mgmt/sm/policy/config.h"
#include "mgmt/sm/policy/source.h"

/* These return 0 or -errno. */
int settings_read(struct policy_config *config, struct sm_options *manager,
		  struct policy_source *source);
/* One key that holds a number; `what` names it in a complaint. Other keys are ignored. */
int settings_set_number(struct policy_config *config, struct sm_options *manager,
			const struct policy_source *source, const char *key, const char *what,
			const char *text);
