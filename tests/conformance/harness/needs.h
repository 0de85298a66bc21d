/* harness/needs.h: skip the case if the device lacks a capability, else prepare to use it. */
#pragma once

#include "harness/fixture.h"

void need_atomics(struct fixture *f);
void need_windows(struct fixture *f, enum ibv_mw_type type);
void need_inline(struct fixture *f, uint32_t length);
void need_sges(struct fixture *f, uint32_t count);
/* Takes IBV_ODP_SUPPORT and its kin. */
void need_on_demand(struct fixture *f, uint64_t capabilities);
/* For a call that a device may not offer: skips on EOPNOTSUPP, and passes other results on. */
int unless_unsupported(int error, const char *reason);
