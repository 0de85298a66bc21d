/* preload/verbs.h: the program's side of a uverbs device. Doorbells and arming are done here; the
 * other commands go to the service. */
#pragma once

#include "preload/descriptors.h"

extern const struct file_ops verbs_file_ops;

/* `body` is a struct ib_uverbs_req_notify_cq. Returns 0 or -errno. */
int verbs_arm(const struct file *file, const void *body);
