/* preload/device_stream.h: a stdio stream on a device. An ordinary one would read, write and close
 * inside libc, where we do not hear of it. */
#pragma once

#include <stdio.h>

/* As fdopen. */
FILE *device_stream(int fd, const char *mode);
