/* mgmt/sm/opa/mappings.h: gives fresh Omni-Path ports their maps between service levels, service
 * channels and lanes, and both management keys. Lanes are mapped before a link is armed. */
#pragma once

#include "mgmt/sm/sm.h"

extern const struct sm_stage opa_mappings_stage;
