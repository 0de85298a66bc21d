/* preload/verbs.h: the program's side of a uverbs device. Doorbells and arming are done here; the
 * other commands go to the service. */
#pragma once

#include "preload/descriptors.h"

extern const struct file_ops verbs_file_ops;
