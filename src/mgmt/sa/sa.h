/* mgmt/sa/sa.h: the subnet administrator (SA), which serves the records of a manager's subnet. */
#pragma once

#include "mgmt/sm/sm.h"

/* sm_create takes these, and the manager then makes, feeds and destroys its SA. */
extern const struct sm_sa_ops sa_ops;
