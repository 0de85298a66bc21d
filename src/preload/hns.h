/* preload/hns.h: keeps the polling thread in step with the commands on an hns device. */
#pragma once

#include "preload/fd/descriptors.h"

/* Takes a whole `write` command that succeeded. Returns 0, or -errno once it has been undone. */
int hns_after_command(struct file *file, const void *command, size_t length);
