/* client/directory.h: where fabrics live on disk, and which of them are alive.
 *
 * A user's fabrics are the subdirectories of one home. A fabric is alive while somebody holds a
 * flock on its directory. There is no other lock, so no fabric waits for another. */
#pragma once

#include "base/error.h"

#include <limits.h>

/* Stands in for /tmp as the parent of the home. */
#define ENV_RUNTIME_DIR "VERBFAB_RUNTIME_DIR"

#define FABRIC_DEFAULT_NAME "default"
#define FABRIC_NAME_MAX 64
/* Begins the name of a private fabric. No name that a user gives can. */
#define FABRIC_PRIVATE_PREFIX "_private-"

/* Finds this user's home of fabrics, makes it if need be, and checks that it is theirs alone. */
int directory_find_home(char home[PATH_MAX], struct error *err);

/* Returns a descriptor, -ENOENT, or -EPERM unless the directory is this user's alone. */
int directory_open(const char *path, struct error *err);

/* Sweeps the home, then makes `path` in it and returns a descriptor that holds its lock.
 * -EAGAIN means that somebody else has that directory. */
int directory_claim(const char *home, const char *path, struct error *err);

/* Removes what killed services left. Unless that is little, it goes in the background. */
void directory_sweep(const char *home);

/* Removes a claimed directory, unless `path` has come to name another. Its name is free at once,
 * and what is left of it after a second goes in the background. */
void directory_remove(int directory, const char *path);

const char *directory_fabric_name(const char *path);
bool directory_is_private(const char *path);

/* Both return a non-blocking socket or -errno, however long the directory's path is. */
int directory_listen(int directory, const char *name, int type);
int directory_connect(int directory, const char *name, int type);
