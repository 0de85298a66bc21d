/* preload/mistakes.h: explains what only the program's own process can see go wrong. */
#pragma once

#include "datapath/qp.h"
#include "preload/descriptors.h"

/* Whether this process runs under --check. It must be attached. */
bool mistakes_are_checked(void);

/* For an arming that failed with EINVAL. */
RARE void explain_refused_arming(const struct file *file);
/* For a write that failed with EACCES. */
RARE void explain_inherited_write(const struct file *file);

/* Passes on the destruction of a CQ, queue pair or SRQ, and warns if libibverbs is then going to
 * wait for events that the program has not acknowledged. */
int destroy_event_source(struct file *file, enum resource_kind kind, const void *command,
			 size_t length);
