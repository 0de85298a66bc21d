/* uapi/sysfs/settings.h: takes what programs write to the files of the tree that can be set.
 * Whoever opens such a file for writing gets a pipe to the service, which carries the writes that
 * the preloaded library does not see, as after an exec. */
#pragma once

#include "net/fabric.h"

/* `open_settings` is a list that the caller keeps. `path` is as for sysfs_refresh. Returns the
 * program's descriptor, or -errno. */
int sysfs_setting_open(struct list *open_settings, const struct node *node, const char *path);
/* Takes a write that the library has seen. Returns 0 or -errno. */
int sysfs_setting_write(const struct node *node, const char *path, const char *text);
/* Takes all that has been written so far, so that a reader finds it. */
void sysfs_settings_catch_up(struct list *open_settings);
void sysfs_settings_close(struct list *open_settings);
