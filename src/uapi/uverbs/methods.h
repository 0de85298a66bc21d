/* uapi/uverbs/methods.h: the ioctl methods that say more than a `write` command can. */
#pragma once

#include "uapi/uverbs/command.h"

/* The call is as uapi/uverbs/extra.h describes. Returns 0 or -errno. */
int methods_execute(struct uverbs_file *file, struct call *call, const char **name);
