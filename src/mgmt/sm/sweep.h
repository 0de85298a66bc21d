/* mgmt/sm/sweep.h: runs the stages of a sweep in order, and again until nothing fails. */
#pragma once

#include "mgmt/sm/sm.h"

int sweep_create(struct sm *sm, struct error *err);
void sweep_destroy(struct sm *sm);

/* A request has failed, and its stage does not call that harmless. */
void sweep_note_failure(struct sm *sm, const struct sm_stage *stage,
			const struct sm_request *request, int status);
