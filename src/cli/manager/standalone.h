/* cli/manager/standalone.h: runs a subnet manager in this process, on a port of libibumad's. */
#pragma once

#include "mgmt/sm/sm.h"

#include <jansson.h>

struct standalone {
	const char *adapter; /* these two as for umad_sm_port_open */
	int port;
	bool once; /* end when the subnet is up */
	/* Takes over a description of the manager, after each change of state and each sweep that
	 * brings the subnet up or changes it. */
	void (*report)(json_t *description);
};

/* Returns 0 after SIGINT or SIGTERM, or with `once`; otherwise -errno. */
int standalone_run(const struct standalone *standalone, struct sm_options options,
		   struct error *err);
