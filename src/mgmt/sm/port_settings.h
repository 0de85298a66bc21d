/* mgmt/sm/port_settings.h: writes each port's PortInfo, and takes its link from Init to Active. */
#pragma once

#include "mgmt/sm/sm.h"

/* Gives ports their addresses and link settings, and arms them in the same Set. */
extern const struct sm_stage port_settings_stage;
/* Activates armed links, and asks the clients of fresh ports to register again. */
extern const struct sm_stage activation_stage;
