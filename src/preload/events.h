/* preload/events.h: the program's ends of the pipes of asynchronous and completion events. */
#pragma once

#include "preload/descriptors.h"
#include "uapi/call.h"

const struct file_ops *event_file_ops(enum fd_role role);
