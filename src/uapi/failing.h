/* uapi/failing.h: tells which call a command stands for, and lets `fail` rules refuse it. */
#pragma once

#include "uapi/file.h"

/* The file's `write` operation, unless a rule makes the call fail. */
int failing_write(struct ufile *file, struct call *call);
