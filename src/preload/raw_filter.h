/* preload/raw_filter.h: puts a Go program, whose system calls pass libc by, behind a seccomp filter
 * that hands them to the helper in src/raw. A dynamically linked one gets there as it loads. */
#pragma once

#include "preload/children/children.h"

/* Filters this thread and all that it starts, or else warns that `program` is out of reach. */
void raw_filter_enter(const char *helper, const char *program);

/* Calls `child->start`, after a warning if the child is out of reach. A static Go program loads no
 * library, so it gets its filter first. */
int raw_filter_start_child(const struct child *child);

/* After a fork, becomes the helper in `mode`, with `fds` as its only descriptors, from 0 on. */
_Noreturn void raw_helper_become(const char *helper, const char *mode, const int fds[3],
				 char *const environment[]);
