/* mgmt/sm/lids.h: gives each end port its LIDs, and changes none that it can keep. */
#pragma once

#include "mgmt/sm/sm.h"

extern const struct sm_stage lids_stage;
