/* preload/own_proc.h: opens this thread's files in /proc, also after chroot or setuid. */
#pragma once

/* In a section of preload/hidden.h. `path` is like "thread-self/mem". Returns as open does. */
int own_proc_open(const char *path, int flags);

/* In a section. The process's `maps`, hidden and opened once for all users, or -1 with errno set.
 */
int own_proc_maps(void);
