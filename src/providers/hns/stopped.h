/* providers/hns/stopped.h: the service looks at the doorbells of a program that a signal or a
 * debugger has stopped, together with the thread that watches them. */
#pragma once

#include "core/resource.h"

/* It lasts as long as the context. Returns 0 or -ENOMEM. */
int hns_watch_for_stops(struct ucontext *context);
