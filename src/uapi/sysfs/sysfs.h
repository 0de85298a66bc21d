/* uapi/sysfs/sysfs.h: a node's part of /sys and /dev, kept as real files under a root directory.
 * proto/service/sysfs_names.h says how nodes share them. */
#pragma once

#include "net/fabric.h"

/* Makes the tree, and `root` itself, or brings them up to date. A reader never sees half a file.
 * The directories of a port's tables stay empty until they are refreshed. Returns 0 or -errno. */
int sysfs_publish(const struct node *node, const char *root, struct error *err);

/* Brings one file up to date for a reader, or fills a table if `path` names its directory. `path`
 * is untrusted. It is as programs know it, with no link in it; any other is ignored. */
void sysfs_refresh(const struct node *node, const char *root, const char *path);
