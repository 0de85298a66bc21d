/* preload/verbs_mmap.h: mmap of a uverbs device, which gives only what its driver has offered. */
#pragma once

#include "preload/descriptors.h"

void *verbs_mmap(struct file *file, const struct map_request *request);
