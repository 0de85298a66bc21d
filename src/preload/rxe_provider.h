/* preload/rxe_provider.h: mends known bugs of rdma-core's rxe provider, by wrapping
 * operations of its objects. The wrappers are right on mended versions too. */
#pragma once

#include "preload/fd/descriptors.h"

/* For a command that has made a queue pair. The provider sets a CQ's operations only after that
 * CQ's own command, but no completion can come before a queue pair uses it. */
void rxe_provider_mend(const struct file *file, const void *command, size_t length);
