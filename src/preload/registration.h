/* preload/registration.h: the commands that register memory, which need this process's help. */
#pragma once

#include "preload/descriptors.h"

/* Each takes a whole command, and returns 0 or -errno. */
int registration_add(struct file *file, const void *command, size_t length);
int registration_change(struct file *file, const void *command, size_t length);
int registration_remove(struct file *file, const void *command, size_t length);

/* The device has been closed. */
void registrations_release(struct file *file);
