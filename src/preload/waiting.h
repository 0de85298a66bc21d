/* preload/waiting.h: blocks on a descriptor of uapi/readiness.h as a driver's call would. */
#pragma once

#include "preload/descriptors.h"

/* Calls `take` whenever something waits, until it gives anything but -EAGAIN, and returns that.
 * The wait is a cancellation point, and honours O_NONBLOCK and SA_RESTART. It goes on
 * when another thread closes the file, and gives -EIO once the service has gone. */
ssize_t take_when_ready(struct file *file, int fd, ssize_t (*take)(struct file *, void *),
			void *argument);
