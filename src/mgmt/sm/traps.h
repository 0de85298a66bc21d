/* mgmt/sm/traps.h: silences each trap, and has what it points at read again. */
#pragma once

#include "mgmt/sm/sm.h"

/* `smp` is as it came, and `notice` is decoded. */
void traps_receive(struct sm *sm, const struct sm_address *from, struct bytes smp,
		   struct bytes notice);
