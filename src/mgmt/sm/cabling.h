/* mgmt/sm/cabling.h: changes the model's cables, and keeps a directed route to all that is in
 * reach. */
#pragma once

#include "mgmt/sm/sm.h"

/* `near` is within reach, and both ports are free. */
void cabling_connect(struct model *model, struct port_ref near, struct port_ref far);
/* What only this cable led to stops being present. Harmless without a cable. */
void cabling_cut(struct sm *sm, struct port_ref port);
