/* core/users.h: says what still uses a resource, and what a program has left behind. */
#pragma once

#include "core/resource.h"

/* Names the users of a resource that has some. Returns -EBUSY. */
int decline_busy(const struct resource *resource);
/* For a context that is about to close. */
void warn_of_leftovers(const struct ucontext *context);
