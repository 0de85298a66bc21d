/* mgmt/builtin_sm.h: the subnet manager and SA inside the service, on the first adapter's port. */
#pragma once

#include "mgmt/sm/sm.h"
#include "net/fabric.h"

struct builtin;

/* `ready` is called whenever builtin_is_ready may have become true. */
int builtin_start(struct builtin **started, struct fabric *fabric, const struct sm_options *options,
		  void (*ready)(void *owner), void *owner, struct error *err);
/* Harmless on NULL. */
void builtin_stop(struct builtin *builtin);

const struct sm *builtin_sm(const struct builtin *builtin);
/* Whether it has dealt with every change so far, or has tried for long enough. */
bool builtin_is_ready(const struct builtin *builtin);
/* Why the last sweep failed, or NULL. */
const char *builtin_trouble(const struct builtin *builtin);

/* Looks for changes without waiting for their traps. Harmless on NULL. */
void builtin_sweep(struct builtin *builtin);
/* A program has taken a port's issm device, or let it go. Harmless on NULL. */
void builtin_note_claim(struct builtin *builtin, struct subnet_port *port, bool claimed);
